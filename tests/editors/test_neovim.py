import re
from pathlib import Path

import pytest

from tests.support.editors import REPOSITORY, run_editor

PLUGIN = REPOSITORY / "editors" / "neovim"


@pytest.fixture(params=["0.11", "0.12"])
def nvim(request, installed):
    program = installed(f"nvim-{request.param}/bin/nvim")
    return [program, "--clean", "--headless", "-n", "--cmd", f"lua vim.opt.rtp:append([[{PLUGIN}]])"]


def test_a_working_day(nvim, project, environment):
    script = Path(__file__).with_name("neovim_session.lua")
    assert "all steps passed" in run_editor([*nvim, "-l", script], project, environment)


def test_health_says_how_to_get_a_missing_server(nvim, project, environment):
    configure = "lua vim.lsp.config('warplens', { cmd = { 'no-such-warplens', 'serve' } })"
    commands = ["-c", configure, "-c", "checkhealth warplens", "-c", "w! health.txt", "-c", "qa!"]
    run_editor([*nvim, *commands], project, environment)
    assert re.search(
        r"Can't find `no-such-warplens`.*pipx install", (project / "health.txt").read_text(), re.S
    )


def test_debugging_with_nvim_dap(nvim, debug_client, project, environment):
    plugin = ["--cmd", f"lua vim.opt.rtp:append([[{debug_client('nvim-dap')}]])"]
    script = Path(__file__).with_name("neovim_debugging.lua")
    assert "all steps passed" in run_editor([*nvim, *plugin, "-l", script], project, environment)
