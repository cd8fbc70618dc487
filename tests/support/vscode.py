"""VS Code in a browser: code-server on loopback, driven through Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_QUIET = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "telemetry.telemetryLevel": "off",
    "terminal.integrated.gpuAcceleration": "off",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "security.workspace.trust.startupPrompt": "never",
}
PATIENCE_MS = 90_000


class Workbench:
    def __init__(self, page):
        self.page = page

    def group(self, index):
        """An editor group, counted from the left."""
        return self.page.locator(".editor-group-container").nth(index)

    def open(self, name):
        self.page.locator(".explorer-item", has_text=name).dblclick()
        expect(self.page.locator(".tab.active")).to_contain_text(name)

    def _quick_open(self, text):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(text)

    def command(self, title):
        self._quick_open(f">{title}")
        self.page.locator(f'.quick-input-list .monaco-list-row[aria-label^="{title}"]').first.click()

    def go_to(self, file, text):
        """Puts the cursor at the start of `text`, which stands where it does in the saved file."""
        before = Path(file).read_text().partition(text)[0].split("\n")
        line, column = len(before), len(before[-1]) + 1
        self._quick_open(f":{line}:{column}")
        expect(self.page.locator(".quick-input-list")).to_contain_text(f"line {line}")
        self.page.keyboard.press("Enter")
        expect(self.page.locator(".statusbar")).to_contain_text(f"Ln {line}, Col {column}")


@contextmanager
def workbench(code_server, extension, folder, environment, *, settings=None, trusted=True, **page_options):
    data = Path(environment["HOME"], "code-server")
    (data / "User").mkdir(parents=True)
    (data / "User" / "settings.json").write_text(json.dumps(_QUIET | (settings or {})))
    # code-server needs its own Node first on PATH.
    path = os.pathsep.join([str(code_server.parent), environment["PATH"]])
    environment = environment | {"PATH": path, "EXTENSIONS_GALLERY": "{}"}
    command = [code_server, "--user-data-dir", data, "--extensions-dir", data / "extensions"]
    subprocess.run([*command, "--install-extension", extension], env=environment, check=True)
    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-proxy"]
    command += ["--disable-telemetry", "--disable-update-check", *["--disable-workspace-trust"] * trusted]
    expect.set_options(timeout=PATIENCE_MS)
    with (
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
        ) as server,
        sync_playwright() as playwright,
    ):
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://127\S+", line)))
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=_CHROMIUM_FLAGS
            )
            page = browser.new_page(**{"viewport": {"width": 1400, "height": 1000}} | page_options)
            page.set_default_timeout(PATIENCE_MS)
            # Nothing that the workbench asks for may leave this machine.
            page.context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.goto(f"{address}?{urlencode({'folder': folder})}")
            try:
                yield Workbench(page)
            finally:
                page.screenshot(path=data / "last.png")
        finally:
            os.killpg(server.pid, signal.SIGKILL)
