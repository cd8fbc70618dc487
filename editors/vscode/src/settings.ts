import * as vscode from "vscode";

const OWN_KEYS = ["serverPath", "trace.server", "views.followCursor"];

/** Only what the user has set: a default would override the project's warplens.toml. */
export function chosenSettings(context: vscode.ExtensionContext): Record<string, unknown> {
  const configuration = vscode.workspace.getConfiguration("warplens");
  const chosen = knownKeys(context)
    .filter((key) => {
      const layers = configuration.inspect(key);
      return !OWN_KEYS.includes(key) && (layers?.workspaceValue ?? layers?.globalValue) !== undefined;
    })
    .map((key) => [key, configuration.get(key)]);
  return { ...Object.fromEntries(chosen), ...(vscode.workspace.isTrusted ? {} : { runOnSave: "never" }) };
}

/**
 * Gives a function that names each unknown key once. They can't be left to the server: it would take
 * `command_prefix`, which VS Code does not keep a workspace from setting.
 */
export function slipReporter(context: vscode.ExtensionContext): () => void {
  let named: string[] = [];
  return () => {
    const known = knownKeys(context).map((key) => key.split(".")[0]);
    const layers = vscode.workspace.getConfiguration().inspect<object>("warplens");
    const written = Object.keys({ ...layers?.globalValue, ...layers?.workspaceValue });
    const slips = written.filter((key) => !known.includes(key));
    for (const key of slips.filter((slip) => !named.includes(slip))) {
      // VS Code turns `[text](command:...)` in a message into a link that runs the command.
      const name = key.replaceAll("](", "] (");
      void vscode.window.showWarningMessage(`Warplens has no setting warplens.${name}, so it is ignored.`);
    }
    named = slips;
  };
}

function knownKeys(context: vscode.ExtensionContext): string[] {
  const groups: { properties: object }[] = context.extension.packageJSON.contributes.configuration;
  return groups
    .flatMap((group) => Object.keys(group.properties))
    .map((name) => name.slice("warplens.".length));
}
