import * as vscode from "vscode";
import type { LanguageClient, ShowDocumentParams, ShowDocumentResult } from "vscode-languageclient/node";
import { isCuda, LISTINGS } from "./languages";

export interface Diff {
  before: string;
  after: string;
  title: string;
}

interface ViewLines {
  uri: string;
  lines: number[];
}

/** Opens the files that the server writes beside the source, and has PTX and SASS follow the cursor. */
export class Views implements vscode.Disposable {
  private readonly highlight = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("warplens.followBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.rangeHighlightForeground"),
  });
  private readonly listeners = [
    vscode.window.onDidChangeActiveTextEditor(() => this.followSoon()),
    vscode.window.onDidChangeTextEditorSelection(
      ({ textEditor }) => isSource(textEditor) && this.followSoon(),
    ),
    vscode.workspace.onDidChangeTextDocument(({ document }) => isListing(document) && this.followSoon()),
  ];
  private lastSource: vscode.TextEditor | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly client: () => LanguageClient | undefined) {}

  /** The CUDA editor that the user works in, also while a view has the focus. */
  get source(): vscode.TextEditor | undefined {
    const visible = vscode.window.visibleTextEditors.filter(isSource);
    const preferred = [vscode.window.activeTextEditor, this.lastSource, ...visible];
    this.lastSource = preferred.find((editor) => editor && visible.includes(editor));
    return this.lastSource;
  }

  async show(params: ShowDocumentParams): Promise<ShowDocumentResult> {
    const uri = vscode.Uri.parse(params.uri);
    const placement = this.beside(params.takeFocus ?? false);
    if (uri.path.endsWith(".md")) {
      await vscode.commands.executeCommand(
        "vscode.openWith",
        uri,
        "vscode.markdown.preview.editor",
        placement,
      );
    } else {
      const selection = params.selection && this.client()?.protocol2CodeConverter.asRange(params.selection);
      await vscode.window.showTextDocument(uri, { ...placement, selection });
      this.followSoon();
    }
    return { success: true };
  }

  async showDiff({ before, after, title }: Diff): Promise<void> {
    const sides = [before, after].map((uri) => vscode.Uri.parse(uri));
    await vscode.commands.executeCommand("vscode.diff", ...sides, title, this.beside(false));
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(this.highlight, ...this.listeners).dispose();
  }

  private beside(takeFocus: boolean): vscode.TextDocumentShowOptions {
    const column = this.source?.viewColumn;
    return { viewColumn: column ? column + 1 : vscode.ViewColumn.Beside, preserveFocus: !takeFocus };
  }

  private followSoon(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.follow(), 60);
  }

  private async follow(): Promise<void> {
    const [client, source] = [this.client(), this.source];
    const listings = vscode.window.visibleTextEditors.filter((editor) => isListing(editor.document));
    if (!client?.isRunning() || !source || listings.length === 0) {
      return;
    }
    const place = client.code2ProtocolConverter.asTextDocumentPositionParams(
      source.document,
      source.selection.active,
    );
    const views = vscode.workspace.getConfiguration("warplens").get("views.followCursor")
      ? await client.sendRequest<ViewLines[] | null>("warplens/viewLines", place)
      : [];
    for (const editor of listings) {
      const view = views?.find(({ uri }) => vscode.Uri.parse(uri).fsPath === editor.document.uri.fsPath);
      const ranges = (view?.lines ?? []).map((line) => new vscode.Range(line, 0, line, 0));
      editor.setDecorations(this.highlight, ranges);
      if (ranges[0] && editor !== vscode.window.activeTextEditor) {
        editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenterIfOutsideViewport);
      }
    }
  }
}

function isSource(editor: vscode.TextEditor): boolean {
  return editor.document.uri.scheme === "file" && isCuda(editor.document);
}

function isListing(document: vscode.TextDocument): boolean {
  return LISTINGS.includes(document.languageId);
}
