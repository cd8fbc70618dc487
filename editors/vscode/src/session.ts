import { homedir } from "node:os";
import * as vscode from "vscode";
import { LanguageClient, type LanguageClientOptions, State } from "vscode-languageclient/node";
import { startDebugging } from "./debugging";
import { installServer, runTask } from "./install";
import { HOST_LANGUAGES, LISTINGS } from "./languages";
import { findServer, ServerMissing } from "./locate";
import { type Recipe, Revival } from "./revival";
import { chosenSettings, slipReporter } from "./settings";
import { type Status, StatusItem } from "./status";
import { type Diff, Views } from "./views";

const RUNS_CODE = /^warplens\.(run|debug|compareGpuWithCpu|saveBuffers|showRunReport)/;
// The server polls too, but a large project only now and then.
const WATCHED = "**/{*.cu,*.cuh,*.h,*.hh,*.hpp,*.hxx,*.c,*.cc,*.cpp,*.cxx,compile_commands.json}";

type Send = (command: string, args: unknown[]) => unknown;

/** The server's process, from finding the program to stopping it. */
export class Session {
  readonly log = vscode.window.createOutputChannel("Warplens", { log: true });
  private readonly status = new StatusItem();
  private readonly views = new Views(() => this.client);
  private client: LanguageClient | undefined;
  private restarting = Promise.resolve();
  private watcher: vscode.FileSystemWatcher | undefined;
  /** Whether a server has been asked for. A project of plain C++ needs none. */
  isWanted = false;

  constructor(private readonly context: vscode.ExtensionContext) {
    context.subscriptions.push(this.log, this.status, this.views);
  }

  restart(): Promise<void> {
    this.isWanted = true;
    this.restarting = this.restarting.then(async () => {
      try {
        await this.stop();
        await this.start();
      } catch (error) {
        void this.report(error);
      }
    });
    return this.restarting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    this.watcher?.dispose();
    await client?.dispose().catch((error) => this.log.warn(`The server did not stop in time: ${error}`));
  }

  async install(): Promise<void> {
    await this.stop();
    if (!(await installServer(this.context))) {
      void vscode.window.showErrorMessage(
        "The Warplens server was not installed. It needs Python 3.11 or later, with venv. " +
          "The terminal shows what failed.",
      );
    }
    await this.restart();
  }

  async doctor(): Promise<void> {
    try {
      const folder = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
      // VS Code would expand `${...}` in a task's arguments, and a workspace's settings may hold one.
      const settings = JSON.stringify(chosenSettings(this.context)).replaceAll("$", "\\u0024");
      await runTask(
        "Check set-up",
        findServer(this.context),
        ["doctor", "--editor-settings", settings],
        folder,
      );
    } catch (error) {
      void this.report(error);
    }
  }

  private async start(): Promise<void> {
    // Not in the workspace, whose files must not stand in for a module or a program.
    const server = { command: findServer(this.context), args: ["serve"], options: { cwd: homedir() } };
    this.log.info(`Starting ${server.command}`);
    this.watcher = vscode.workspace.createFileSystemWatcher(WATCHED);
    const client = new LanguageClient("warplens", "Warplens", server, this.clientOptions());
    const revival = new Revival(this.context.workspaceState);
    client.onNotification("warplens/view", (view: { uri: string; command: Recipe }) =>
      revival.remember(view.uri, view.command),
    );
    client.registerFeature({
      fillClientCapabilities: (capabilities) => {
        capabilities.experimental = { warplensShowDiff: true, warplensDebug: true };
      },
      initialize: () => {},
      getState: () => ({ kind: "static" }),
      clear: () => {},
    });
    client.onNotification("warplens/status", (status: Status) => this.status.update(status));
    client.onNotification("warplens/showDiff", (diff: Diff) => this.views.showDiff(diff));
    client.onNotification("warplens/debug", startDebugging);
    client.onDidChangeState(({ newState }) => {
      this.status.setRunning(newState === State.Running || newState === State.Starting);
      void vscode.commands.executeCommand("setContext", "warplens.running", newState === State.Running);
      if (newState === State.Running) {
        // The state changes before the commands are registered; `start` resolves after.
        client
          .start()
          .then(() => revival.revive())
          .catch((error) => this.log.warn(`A view was not restored: ${error}`));
      }
    });
    this.client = client;
    await client.start();
  }

  private clientOptions(): LanguageClientOptions {
    const reportSlips = slipReporter(this.context);
    return {
      documentSelector: ["cuda-cpp", ...HOST_LANGUAGES, ...LISTINGS].map((language) => ({
        scheme: "file",
        language,
      })),
      outputChannel: this.log,
      synchronize: { configurationSection: "warplens", fileEvents: this.watcher },
      middleware: {
        executeCommand: (command, args, next) => this.execute(command, args, next),
        window: { showDocument: (params) => this.views.show(params) },
        workspace: {
          configuration: (params) => {
            reportSlips();
            return params.items.map(() => chosenSettings(this.context));
          },
          // With no settings in it, the server asks for them.
          didChangeConfiguration: async () =>
            this.client?.sendNotification("workspace/didChangeConfiguration", { settings: null }),
        },
      },
    };
  }

  /** Lenses and actions bring their target. The palette, menus and keys mean the cursor. */
  private async execute(command: string, args: unknown[], send: Send) {
    if (RUNS_CODE.test(command) && !vscode.workspace.isTrusted) {
      void vscode.window.showWarningMessage("Warplens runs code only in a workspace that you trust.");
      return undefined;
    }
    if (command.startsWith("warplens.debug")) {
      // As VS Code does before any debugging.
      await vscode.workspace.saveAll(false);
    }
    const [given] = args;
    if (typeof given === "object" && given !== null && "uri" in given) {
      return send(command, args);
    }
    const editor = this.views.source;
    if (!editor) {
      void vscode.window.showWarningMessage("Open a CUDA file first.");
      return undefined;
    }
    return send(command, [{ uri: editor.document.uri.toString(), line: editor.selection.active.line }]);
  }

  private async report(error: unknown): Promise<void> {
    this.status.setRunning(false);
    const [install, setPath, showLog] = ["Install", "Set Path", "Show Log"];
    const choice = await (error instanceof ServerMissing
      ? vscode.window.showWarningMessage(error.message, ...(error.installable ? [install] : []), setPath)
      : vscode.window.showErrorMessage(`The Warplens server did not start: ${error}`, showLog, setPath));
    if (choice === install) {
      await this.install();
    } else if (choice === setPath) {
      await vscode.commands.executeCommand("workbench.action.openSettings", "warplens.serverPath");
    } else if (choice === showLog) {
      this.log.show();
    }
  }
}
