import * as vscode from "vscode";
import { askOfVariable, chooseThread, registerDebugger, tellDebugger } from "./debugging";
import { isCuda, LISTINGS } from "./languages";
import { explainRule, registerManuals } from "./manuals";
import { Session } from "./session";

let session: Session | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const own = new Session(context);
  session = own;
  const startFor = (document: vscode.TextDocument) => {
    if (!own.isWanted && (isCuda(document) || LISTINGS.includes(document.languageId))) {
      void own.restart();
    }
  };
  context.subscriptions.push(
    vscode.commands.registerCommand("warplens.restartServer", () => own.restart()),
    vscode.commands.registerCommand("warplens.installServer", () => own.install()),
    vscode.commands.registerCommand("warplens.checkSetup", () => own.doctor()),
    registerManuals(context),
    vscode.commands.registerCommand("warplens.explainRule", explainRule),
    vscode.commands.registerCommand("warplens.showLog", () => own.log.show()),
    vscode.commands.registerCommand("warplens.showCommands", () =>
      vscode.commands.executeCommand("workbench.action.quickOpen", ">Warplens: "),
    ),
    vscode.commands.registerCommand("warplens.applySafeFixes", () =>
      vscode.commands.executeCommand("editor.action.codeAction", {
        kind: "source.fixAll.warplens",
        apply: "first",
      }),
    ),
    ...registerDebugger(context),
    vscode.commands.registerCommand("warplens.chooseThread", chooseThread),
    vscode.commands.registerCommand("warplens.runToBarrier", () => tellDebugger("barrier")),
    vscode.commands.registerCommand("warplens.whoWrote", (clicked) => askOfVariable("who", clicked)),
    vscode.commands.registerCommand("warplens.goToWrite", (clicked) => askOfVariable("origin", clicked)),
    vscode.workspace.onDidOpenTextDocument(startFor),
    vscode.workspace.onDidSaveTextDocument(startFor),
    vscode.workspace.onDidGrantWorkspaceTrust(() => own.isWanted && own.restart()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (own.isWanted && change.affectsConfiguration("warplens.serverPath")) {
        void own.restart();
      }
    }),
  );
  vscode.workspace.textDocuments.forEach(startFor);
}

export async function deactivate(): Promise<void> {
  await session?.stop();
}
