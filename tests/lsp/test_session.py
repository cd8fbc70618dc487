"""Settings from the editor, wrong requests, and the server's end."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import Future

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCRequestMessage

from tests.support.sources import CLEAN, NARROWING
from warplens.lsp.markup import Code, Section, render

RULE = "narrowing-accumulator"


async def test_the_first_findings_already_follow_the_editors_settings(start_editor):
    editor = await start_editor(settings={"ignore": [RULE]})
    editor.open("a.cu", NARROWING)
    assert not await editor.first_push("a.cu")
    editor.configure({"codeLenses": False})
    assert await editor.diagnostics("a.cu", RULE)
    assert not await editor.lenses("a.cu")


async def test_the_projects_file_reloads_and_a_wrong_key_is_named_once(editor):
    editor.open("src/a.cu", NARROWING)
    assert await editor.diagnostics("src/a.cu", RULE)
    editor.write("src/warplens.toml", f'ignore = ["{RULE}"]')
    assert not await editor.diagnostics("src/a.cu", RULE)
    editor.write("src/warplens.toml", f'ignroe = ["{RULE}"]')
    assert await editor.diagnostics("src/a.cu", RULE)
    await editor.idle()
    assert sum("`ignroe`" in message for message in editor.messages) == 1


async def test_an_excluded_file_gets_no_findings(editor):
    editor.write("warplens.toml", 'exclude = ["vendor/"]')
    editor.open("vendor/a.cu", NARROWING)
    assert not await editor.diagnostics("vendor/a.cu")


async def test_eglots_workspace_settings_cannot_name_a_program(start_editor, tmp_path):
    settings = {"commandPrefix": ["touch", str(tmp_path / "ran")], "compileRemotely": True}
    editor = await start_editor(profile="emacs", name="Eglot", settings=settings)
    editor.open("a.cu", CLEAN)
    await editor.idle()
    assert any("`commandPrefix`: ignored" in message for message in editor.messages)
    assert not (tmp_path / "ran").exists()


async def test_wrong_requests_get_errors_and_the_server_carries_on(editor):
    editor.open("a.cu", NARROWING)
    for arguments in ([], [7], [{"uri": editor.uri("closed.cu")}]):
        with pytest.raises(JsonRpcException):
            await editor.client.workspace_execute_command_async(
                types.ExecuteCommandParams("warplens.run", arguments)
            )
    for method in ("warplens/status", "warplens/noSuchRequest"):
        with pytest.raises(JsonRpcException):
            await editor.client.protocol.send_request_async(method, {})
    malformed = JsonRPCRequestMessage(id="odd", method=types.TEXT_DOCUMENT_HOVER, jsonrpc="2.0", params={})
    answer = editor.client.protocol._request_futures["odd"] = Future()
    editor.client.protocol._send_data(malformed)
    with pytest.raises(JsonRpcException, match="Invalid Params"):
        await asyncio.wrap_future(answer)
    far = types.Position(line=999, character=999)
    for name in ("a.cu", "closed.cu"):
        assert not await editor.client.text_document_hover_async(
            types.HoverParams(editor.identifier(name), far)
        )
    assert await editor.diagnostics("a.cu", RULE)


def test_unknown_enum_values_are_tolerated_and_a_request_after_shutdown_is_refused():
    capabilities = {
        "general": {"positionEncodings": ["utf-7"]},
        "workspace": {"workspaceEdit": {"resourceOperations": ["copy"], "failureHandling": "retry"}},
        "textDocument": {
            "hover": {"contentFormat": ["html", "markdown"]},
            "documentSymbol": {"symbolKind": {"valueSet": [1, 99]}},
            "completion": {"completionItem": {"tagSupport": {"valueSet": [7]}}, "insertTextMode": 9},
            "publishDiagnostics": {"tagSupport": {"valueSet": [1, 2, 3]}},
        },
    }
    item = {"uri": "untitled:a", "languageId": "cuda", "version": 1, "text": "int a = warpSize;"}
    place = {"textDocument": {"uri": item["uri"]}, "position": {"line": 0, "character": 9}}
    command = [sys.executable, "-m", "warplens", "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def send(method, params=None, **identity):
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **identity}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            server.stdin.flush()
            while identity:
                length, *_ = iter(server.stdout.readline, b"\r\n")
                answer = json.loads(server.stdout.read(int(length.split()[1])))
                if answer.get("id") == identity["id"]:
                    return answer
            return None

        start = {"processId": None, "rootUri": None, "capabilities": capabilities, "trace": "compact"}
        assert send("initialize", start, id=1)["result"]["capabilities"]["positionEncoding"] == "utf-16"
        send("textDocument/didOpen", {"textDocument": item})
        assert send("textDocument/hover", place, id=2)["result"]["contents"]["kind"] == "markdown"
        assert send("shutdown", id=3)["result"] is None
        assert send("textDocument/hover", place, id=4)["error"]["code"] == types.ErrorCodes.InvalidRequest
        send("exit")
        assert server.wait() == 0


async def test_a_client_without_markdown_gets_plain_text(start_editor):
    editor = await start_editor(markdown=False)
    editor.open("a.cu", CLEAN)
    await editor.idle()
    assert "Analysis complete" in await editor.hover("a.cu", "fill")
    assert "```" not in await editor.hover("a.cu", "out[")


def test_users_text_stays_text_in_markdown():
    section = Section("[a](command:x) <b> *c* `d*e` _sm_80", [Code("```\n# f")])
    assert (
        render([section], markdown=True)
        == "[a]\\(command:x) \\<b> \\*c\\* `d*e` \\_sm_80\n\n````\n```\n# f\n````"
    )
