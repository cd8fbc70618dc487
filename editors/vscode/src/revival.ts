import * as vscode from "vscode";

const KEY = "warplens.views";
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
    void this.memory.update(KEY, { ...this.recipes, [vscode.Uri.parse(view).path]: recipe });
  }

  async revive(): Promise<void> {
    const recipes = this.recipes;
    const tabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter((tab) => VIEW.test(pathOf(tab)))
      .sort((one, other) => Number(one.isActive) - Number(other.isActive));
    const wanted = tabs.flatMap((tab) => recipes[pathOf(tab)] ?? []);
    await this.memory.update(KEY, {});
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

function pathOf({ input }: vscode.Tab): string {
  if (input instanceof vscode.TabInputTextDiff) {
    return input.modified.path;
  }
  return input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom ? input.uri.path : "";
}
