import * as vscode from "vscode";
import { isCuda } from "./languages";

export interface Status {
  uri: string;
  arch?: string | null;
  archSource?: string;
  gpu?: string | null;
  compiler?: string | null;
  flags?: string;
}

/** The target architecture and the GPU, while a CUDA file is active. */
export class StatusItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("warplens", vscode.StatusBarAlignment.Right, 101);
  private readonly known = new Map<string, Status>();
  private readonly listener = vscode.window.onDidChangeActiveTextEditor(() => this.render());
  private running = true;

  constructor() {
    this.item.name = "Warplens";
  }

  update(status: Status): void {
    this.known.set(vscode.Uri.parse(status.uri).toString(), status);
    this.render();
  }

  setRunning(running: boolean): void {
    this.running = running;
    if (!running) {
      this.known.clear();
    }
    this.render();
  }

  dispose(): void {
    this.listener.dispose();
    this.item.dispose();
  }

  private render(): void {
    const document = vscode.window.activeTextEditor?.document;
    if (!document || !isCuda(document)) {
      this.item.hide();
      return;
    }
    const status = this.known.get(document.uri.toString());
    this.item.command = this.running ? "warplens.showCommands" : "warplens.restartServer";
    if (!this.running) {
      this.item.text = "$(warning) Warplens";
      this.item.tooltip = "The Warplens server is not running. Click to start it.";
    } else if (!status?.arch) {
      this.item.text = "$(chip) Warplens";
      this.item.tooltip = "Click for Warplens' commands.";
    } else {
      this.item.text = `$(chip) ${status.arch} · ${status.gpu?.replace(/^NVIDIA /, "") ?? "no GPU"}`;
      this.item.tooltip = [
        `Warplens compiles for ${status.arch}${status.archSource ? ` (${status.archSource})` : ""}`,
        status.compiler && `Compiler: ${status.compiler}`,
        status.flags && `Flags: ${status.flags}`,
        status.gpu ? `GPU: ${status.gpu}` : "No GPU was found, so kernels run in a simulation",
      ]
        .filter(Boolean)
        .join("\n");
    }
    this.item.show();
  }
}
