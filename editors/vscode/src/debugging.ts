import { homedir } from "node:os";
import * as vscode from "vscode";
import { findServer } from "./locate";
import { chosenSettings } from "./settings";

const TYPE = "warplens";

export function registerDebugger(context: vscode.ExtensionContext): vscode.Disposable[] {
  return [
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, {
      // Not in the workspace, whose files must not stand in for a module or a program.
      createDebugAdapterDescriptor: () =>
        new vscode.DebugAdapterExecutable(findServer(context), ["debug"], { cwd: homedir() }),
    }),
    vscode.debug.registerDebugConfigurationProvider(TYPE, {
      // With no launch.json, F5 comes with nothing.
      resolveDebugConfiguration: (_, given) => (given.type ? given : { ...atCursor(), ...given }),
      // What is added here is not searched for `${...}`, which a path or a workspace's setting may hold.
      resolveDebugConfigurationWithSubstitutedVariables: (folder, given) => ({
        cwd: folder?.uri.fsPath,
        settings: chosenSettings(context),
        ...given,
        ...(given.chosen ? JSON.parse(given.chosen) : {}),
      }),
    }),
  ];
}

function atCursor(): vscode.DebugConfiguration {
  const editor = vscode.window.activeTextEditor;
  const line = editor && editor.selection.active.line + 1;
  return literally({ program: editor?.document.uri.fsPath, line, stopOnEntry: "auto" });
}

/** VS Code would run a `${command:...}` in any of the launch's text. */
function literally(launch: object): vscode.DebugConfiguration {
  const chosen = JSON.stringify(launch).replaceAll("$", "\\u0024");
  return { type: TYPE, request: "launch", name: "Warplens", chosen };
}

export async function startDebugging(launch: { program: string }): Promise<void> {
  const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(launch.program));
  if (vscode.debug.activeDebugSession?.type === TYPE) {
    await vscode.debug.stopDebugging(vscode.debug.activeDebugSession);
  }
  await vscode.debug.startDebugging(folder, literally(launch));
}

/** Runs a command of the debug console for the selected frame. */
export async function tellDebugger(command: string): Promise<void> {
  const selected = vscode.debug.activeStackItem;
  const frameId = selected instanceof vscode.DebugStackFrame ? selected.frameId : undefined;
  try {
    const request = { expression: command, context: "repl", frameId };
    const answer = await vscode.debug.activeDebugSession?.customRequest("evaluate", request);
    if (answer?.result) {
      vscode.debug.activeDebugConsole.appendLine(answer.result);
      await vscode.commands.executeCommand("workbench.panel.repl.view.focus", { preserveFocus: true });
    }
  } catch (error) {
    void vscode.window.showWarningMessage(error instanceof Error ? error.message : String(error));
  }
}

export async function chooseThread(): Promise<void> {
  const text = await vscode.window.showInputBox({
    prompt: "The thread to look at",
    placeHolder: "5, or 5,2 block 3,1, or block 3",
  });
  if (text?.trim()) {
    await tellDebugger(/^\s*[a-z]/.test(text) ? text : `thread ${text}`);
  }
}

/** Of the variable that was clicked, else of the selected text, else of what the user types. */
export async function askOfVariable(
  command: "who" | "origin",
  clicked?: { variable?: { evaluateName?: string } },
): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const name =
    clicked?.variable?.evaluateName ||
    editor?.document.getText(editor.selection) ||
    (await vscode.window.showInputBox({ prompt: "A variable or an element", placeHolder: "y[3]" }));
  if (name) {
    await tellDebugger(`${command} ${name}`);
  }
}
