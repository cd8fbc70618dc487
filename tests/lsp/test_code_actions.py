"""Fixes, "fix all" and "ignore here"."""

from tests.support.cli import warplens
from tests.support.sources import CLEAN, FOUNDING, NARROWING, REMOVED

TWICE = REMOVED + REMOVED.replace("wait", "finish")


async def test_a_fix_is_on_offer_anywhere_on_its_line_and_right_after_an_edit(editor):
    editor.open("a.cu", CLEAN)
    editor.change("a.cu", REMOVED)
    action = await editor.action("a.cu", "return", "cudaDeviceSynchronize")
    assert (action.kind, action.is_preferred, action.diagnostics[0].code) == ("quickfix", True, "removed-api")
    assert not await editor.actions("a.cu", "bool", only=["quickfix"])


async def test_one_rule_is_fixed_throughout_the_file(editor):
    editor.open("a.cu", TWICE + NARROWING)
    await editor.apply("a.cu", await editor.action("a.cu", "cudaThread", "every removed-api"))
    assert editor.texts["a.cu"] == TWICE.replace("cudaThread", "cudaDevice") + NARROWING


async def test_fix_all_does_what_the_command_line_does(editor):
    for file in sorted(FOUNDING.glob("*.cu")):
        editor.open(file.name, file.read_text().replace("\n", "\r\n"))
        await editor.idle()
        for action in await editor.actions(file.name, "__global__", only=["source.fixAll"]):
            await editor.apply(file.name, action)
    warplens(editor.root, "check", "--fix")
    assert editor.texts == {name: (editor.root / name).read_bytes().decode() for name in editor.texts}
    assert "cudaDeviceSynchronize" in editor.texts["silent_launch.cu"]


async def test_ignore_here_silences_one_finding(start_editor):
    editor = await start_editor(settings={"backgroundCompile": False})
    editor.open("a.cu", TWICE)
    await editor.apply("a.cu", await editor.action("a.cu", "cudaThread", "ignore removed-api"))
    assert "    // warplens: ignore[removed-api]\n    return" in editor.texts["a.cu"]
    assert [diagnostic.range.start.line for diagnostic in await editor.diagnostics("a.cu")] == [7]


async def test_a_fix_that_fails_its_trial_is_not_on_offer(editor):
    editor.open("a.cu", "__global__ void k() { cudaThreadSynchronize(); }\n")
    actions = await editor.actions("a.cu", "cudaThread", only=["quickfix", "source.fixAll"])
    assert [action.title for action in actions] == ["Ignore removed-api here"]


async def test_ignore_here_covers_all_the_dropped_statuses_of_a_function(start_editor):
    editor = await start_editor(settings={"backgroundCompile": False})
    editor.open("a.cu", "void f(float *a, float *b) {\n  cudaFree(a);\n  cudaFree(b);\n}\n")
    action = await editor.action("a.cu", "cudaFree(a)", "ignore unchecked-call")
    assert action.edit.document_changes[0].text_document.version == editor.versions["a.cu"]
    await editor.apply("a.cu", action)
    assert not await editor.diagnostics("a.cu")
