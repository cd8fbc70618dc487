"""A failed test leaves a screenshot, last.png, in its temporary folder."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.editors import REPOSITORY

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def start(installed, project, environment):
    parts = (
        installed("code-server-4.114/bin/code-server"),
        installed(REPOSITORY / "editors/vscode/warplens.vsix"),
    )
    from tests.support.vscode import workbench

    return lambda **options: workbench(*parts, project, environment, **options)


@pytest.fixture
def expect(start):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def server_only_in_workspace(project, environment):
    folders = environment["PATH"].split(os.pathsep)
    environment["PATH"] = os.pathsep.join(each for each in folders if not shutil.which("warplens", path=each))
    (project / ".vscode").mkdir()
    (project / ".vscode" / "settings.json").write_text("{}")
    (project / ".venv" / "bin").mkdir(parents=True)
    (project / ".venv" / "bin" / "warplens").symlink_to(Path(sys.executable).with_name("warplens"))


@pytest.mark.usefixtures("server_only_in_workspace")
def test_a_working_day(start, expect, project):
    source = project / "saxpy.cu"
    with start() as code:
        page, text, beside = code.page, code.group(0), code.group(1)
        code.open("saxpy.cu")
        expect(text.locator(".squiggly-info").first).to_be_visible()
        expect(page.locator(".statusbar")).to_contain_text("sm_80")
        expect(text).to_contain_text("1,048,576 threads")
        expect(text).to_contain_text("registers")

        code.go_to(source, "saxpy<<<")
        code.command("Auto Fix")
        expect(text).to_contain_text("cudaPeekAtLastError()")
        expect(text.locator(".squiggly-info")).to_have_count(0)

        code.open("stripes.cu")
        expect(text).to_contain_text("1,024 threads")
        for place, result in (("i % 8", "unsigned i ="), ("* 256", "blockIdx.x * blockDim.x")):
            code.go_to(project / "stripes.cu", place)
            # VS Code drops a request for actions when the diagnostics change meanwhile.
            for _ in range(5):
                code.command("Auto Fix")
                with suppress(AssertionError):
                    expect(text).to_contain_text(result, timeout=10_000)
                    break
            expect(text).to_contain_text(result)

        code.open("saxpy.cu")
        code.go_to(source, "* x[i]")
        code.command("Show or Focus Hover")
        expect(page.locator(".monaco-hover", has_text="fma.rn.f32")).to_be_visible()
        page.keyboard.press("Escape")

        text.locator(".codelens-decoration a", has_text=re.compile(r"^\W*Run$")).first.click()
        expect(page.locator(".notifications-toasts")).to_contain_text(re.compile("saxpy.*CPU"))

        code.go_to(source, "* x[i]")
        code.command("Warplens: Show PTX")
        expect(beside).to_contain_text("fma.rn.f32")
        expect(page.locator('[data-mode-id="ptx"]')).to_be_visible()
        expect(beside.locator('.view-overlays [class*="TextEditorDecorationType"]').first).to_be_visible()
        page.keyboard.press("Delete")
        page.keyboard.type("/")
        expect(beside).to_contain_text("div.rn.f32")

        code.command("Warplens: Compare PTX")
        expect(beside.locator(".monaco-diff-editor")).to_contain_text("div.rn.f32")
        code.command("Warplens: Show SASS")
        expect(page.locator('[data-mode-id="cuda-sass"]')).to_be_visible()

        # The workspace's settings reach the running server, but for those that name a program.
        chosen = {
            "warplens.arch": "sm_90",
            "warplens.commandPrefix": ["false"],
            "warplens.compileRemotely": True,
        }
        (project / ".vscode" / "settings.json").write_text(json.dumps(chosen))
        expect(page.locator(".statusbar")).to_contain_text("sm_90")
        expect(text.locator(".codelens-decoration", has_text=re.compile("sm_90.*registers"))).to_be_visible()


@pytest.mark.usefixtures("server_only_in_workspace")
def test_nothing_old_is_shown_as_current(start, expect, project):
    with start(settings={"warplens.arch": "sm_90", "warplens.ignroe": ["all"]}) as code:
        page, text, beside = code.page, code.group(0), code.group(1)
        code.open("size.h")
        code.go_to(project / "size.h", "64")
        page.keyboard.press("Delete")
        code.open("stage.h")
        expect(page.locator(".notifications-toasts")).to_contain_text("no setting warplens.ignroe")
        expect(text.locator(".squiggly-error")).to_have_count(1)
        (project / "launch.cu").rename(project / ".launch")
        expect(text.locator(".squiggly-error")).to_have_count(0)
        (project / ".launch").rename(project / "moved.cu")
        expect(text.locator(".squiggly-error")).to_have_count(1)

        source = project / "saxpy.cu"
        code.open("saxpy.cu")
        code.go_to(source, "* x[i]")
        code.command("Warplens: Run Kernel on CPU")
        expect(text).to_contain_text("run: ok, simulated")
        code.command("Warplens: Show PTX")
        expect(beside).to_contain_text("fma.rn.f32")
        code.go_to(source, "* x[i]")
        page.keyboard.press("Delete")
        page.keyboard.type("/")
        expect(text).to_contain_text("run: ok, simulated (stale)")

        code.command("Warplens: Restart")
        expect(text).not_to_contain_text("run: ok")
        expect(text.locator(".codelens-decoration", has_text="registers")).to_be_visible()
        code.go_to(source, "* x[i]")
        page.keyboard.press("Delete")
        page.keyboard.type("-")
        expect(beside).to_contain_text("sub.f32")
        page.keyboard.press("Control+s")
        expect(page.locator(".tab.dirty", has_text="saxpy.cu")).to_have_count(0)
        with page.expect_event("load"):
            code.command("Developer: Reload Window")
        expect(text.locator(".codelens-decoration", has_text="registers")).to_be_visible()
        code.go_to(source, "- x[i]")
        page.keyboard.press("Delete")
        page.keyboard.type("/")
        expect(beside).to_contain_text("div.rn.f32")

        code.command("Warplens: Compare PTX")
        expect(beside.locator(".tab.active")).to_contain_text(re.compile(r"SASS instructions \d+ to"))
        text.locator(".tab.active").click()
        code.go_to(source, "- x[i]")
        page.keyboard.press("Delete")
        page.keyboard.type("-")
        code.command("Warplens: Compare PTX")
        expect(beside.locator(".tab.active")).to_contain_text(
            re.compile(r"SASS instructions \d+ \(no change")
        )

        code.command("Warplens: Check Set-up")
        expect(page.locator(".part.panel")).to_contain_text("sm_90 (setting)")


@pytest.mark.usefixtures("server_only_in_workspace")
def test_an_untrusted_workspace_chooses_no_program(start, expect, project):
    (project / ".vscode" / "settings.json").write_text(
        f'{{"warplens.serverPath": "{project}/.venv/bin/warplens"}}'
    )
    with start(trusted=False) as code:
        code.open("saxpy.cu")
        notice = code.page.locator(".notification-list-item", has_text="Warplens needs its server")
        expect(notice.locator(".monaco-button", has_text="Install")).to_be_visible()


@pytest.mark.usefixtures("server_only_in_workspace", "debug_client")
def test_debugging_with_no_launch_file(start, expect, project):
    source = project / "halves.cu"
    with start() as code:
        page = code.page
        stack, variables = page.locator(".debug-call-stack"), page.locator(".debug-variables")
        code.open("halves.cu")
        expect(code.group(0).locator(".squiggly-error")).to_have_count(1)
        code.go_to(source, "tile[threadIdx.x] =")
        page.keyboard.press("F9")
        page.keyboard.press("F5")
        expect(stack).to_contain_text("6:5")
        expect(variables).to_contain_text(re.compile(r"i =\s*0"))

        code.command("Warplens: Choose Block and Thread")
        expect(page.locator(".quick-input-message")).to_contain_text("The thread to look at")
        page.keyboard.type("5 block 1\n")
        expect(variables).to_contain_text(re.compile(r"i =\s*37"))
        code.command("Warplens: Run to Next Barrier")
        expect(stack).to_contain_text("7:5")
        variables.locator(".monaco-list-row", has_text=re.compile(r"^i =")).click(button="right")
        page.get_by_role("menuitem", name="Who Last Wrote This").click(delay=200)
        expect(page.locator(".repl")).to_contain_text("by thread (5,0,0) of block (1,0,0), on line 5")
        page.locator('.debug-toolbar [aria-label^="Step Back"]').click()
        expect(stack).to_contain_text("6:5")

        code.group(0).locator(".tab.active").click()
        code.go_to(source, "y[i + 1]")
        code.command("Warplens: Debug This Finding")
        expect(page.locator(".exception-widget")).to_contain_text("`y[64]`")
        expect(variables).to_contain_text(re.compile(r"i =\s*63"))
