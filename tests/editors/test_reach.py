"""Every command and setting of the server is within reach in each editor."""

import json
import re

import pytest

from tests.support.editors import REPOSITORY
from warplens.settings.settings import KEYS, Layer, combine

EDITORS = REPOSITORY / "editors"
MANIFEST = json.loads((EDITORS / "vscode" / "package.json").read_text())["contributes"]
SETTINGS = {
    name.removeprefix("warplens."): schema
    for group in MANIFEST["configuration"]
    for name, schema in group["properties"].items()
    if "." not in name.removeprefix("warplens.") and name != "warplens.serverPath"
}


@pytest.mark.parametrize(
    "client", ["neovim/lua/warplens/commands.lua", "emacs/warplens.el", "vscode/package.json"]
)
async def test_the_client_offers_the_commands_of_the_server(editor, client):
    served = set(editor.initialized.capabilities.execute_command_provider.commands)
    if client.startswith("vscode"):
        own = re.findall(r'registerCommand\("(.*?)"', (EDITORS / "vscode/src/extension.ts").read_text())
        offered = {command["command"] for command in MANIFEST["commands"]} - set(own)
    else:
        offered = set(
            re.findall(r"""(?:on_server\('|-command \S+ ")(warplens\.\w+)""", (EDITORS / client).read_text())
        )
    assert offered == served


def test_neovim_has_help_for_each_subcommand():
    table = (EDITORS / "neovim/lua/warplens/commands.lua").read_text()
    documented = re.findall(r"^:Warplens ([\w-]+)", (EDITORS / "neovim/doc/warplens.txt").read_text(), re.M)
    assert documented == re.findall(
        r"^  (?:\[')?([\w-]+)(?:'\])? = (?:on_server|function|explain)", table, re.M
    )


def test_vs_code_keeps_from_a_workspace_what_a_repository_must_not_choose():
    scopes = {
        re.sub("(?=[A-Z])", "-", name).lower(): schema.get("scope") for name, schema in SETTINGS.items()
    }
    in_editors = {key: entry for key, entry in KEYS.items() if key != "fail-on"}
    assert scopes == {
        key: "machine" if entry.metadata["user_only"] else None for key, entry in in_editors.items()
    }


def test_vs_code_shows_the_defaults_of_the_server():
    shown = combine(
        [Layer("VS Code", {name: schema["default"] for name, schema in SETTINGS.items()}, True)], "/"
    )
    assert (shown.settings, shown.problems) == (combine([], "/").settings, ())
