import * as vscode from "vscode";

const KEY = "warplens.views";
const MOST_KEPT = 50;
// A reproducer is the user's to edit, and stays.
const VIEW = /\/warplens-views-[^/]+\/[^/]+\/[^/]+\.(ptx|sass|diff|md)$/;

export interface Recipe {
  command: string;
  arguments: [{ uri: string }];
}

/** A view's file ends with the server that wrote it. The next one shows PTX and SASS anew, and the rest closes. */
export class Revival {
  constructor(private readonly memory: vscode.Memento) {}

  remember(view: string, recipe: Recipe): void {
    const name = nameOf(vscode.Uri.parse(view).path);
    const others = Object.entries(this.recipes).filter(([other]) => other !== name);
    void this.memory.update(KEY, Object.fromEntries([...others.slice(-MOST_KEPT), [name, recipe]]));
  }

  async revive(): Promise<void> {
    const recipes = this.recipes;
    const tabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter((tab) => VIEW.test(pathOf(tab)))
      .sort((one, other) => Number(one.isActive) - Number(other.isActive));
    const wanted = tabs.flatMap((tab) => recipes[nameOf(pathOf(tab))] ?? []);
    await vscode.window.tabGroups.close(tabs, true);
    for (const { command, arguments: args } of wanted) {
      await vscode.workspace.openTextDocument(vscode.Uri.parse(args[0].uri)).then(
        () => vscode.commands.executeCommand(command, ...args),
        () => {}, // The source is gone too.
      );
    }
  }

  private get recipes(): Record<string, Recipe> {
    return this.memory.get(KEY, {});
  }
}

/** Without the server's own folder: VS Code may restore a tab from any earlier server. */
function nameOf(path: string): string {
  return path.split("/").slice(-2).join("/");
}

function pathOf({ input }: vscode.Tab): string {
  if (input instanceof vscode.TabInputTextDiff) {
    return input.modified.path;
  }
  return input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom ? input.uri.path : "";
}
