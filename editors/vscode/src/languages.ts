import type * as vscode from "vscode";

export const LISTINGS = ["ptx", "cuda-sass"];
/** These may hold kernels, or be included by files that do. The server leaves plain C++ alone. */
export const HOST_LANGUAGES = ["c", "cpp"];

export function isCuda(document: vscode.TextDocument): boolean {
  return (
    document.languageId === "cuda-cpp" ||
    (HOST_LANGUAGES.includes(document.languageId) &&
      /__global__|__device__|<<<|\bcuda[A-Z]/.test(document.getText()))
  );
}
