"""What a user sees, with no configuration, in the five files that restate the founding forum threads."""

import pytest
from lsprotocol.types import DiagnosticSeverity

from tests.support.sources import FOUNDING

# The lines that may carry a finding, its rule, words of its message, and what its fix writes.
ROWS = {
    "signed_modulo.cu": [((5, 7), "signed-index", "position", "unsigned")],
    "literal_block_size.cu": [
        ((8,), "hardcoded-block-size", "16", "band * blockDim.y + lane"),
        ((19,), "unchecked-launch", "rows", "cudaPeekAtLastError"),
        ((19,), "launch-config", "70000", None),
    ],
    "silent_launch.cu": [
        ((6, 13), "unused-dimension", "32", "threadIdx.y"),
        ((13,), "unchecked-launch", "negate", "cudaPeekAtLastError"),
        ((14,), "removed-api", "CUDA 13", "cudaDeviceSynchronize"),
        ((15,), "copy-size", "4 bytes", None),
    ],
    "runtime_sized_tile.cu": [
        ((3,), "shared-size-not-constant", "blockDim", "16"),
        ((4,), "shared-size-not-constant", "blockDim", "16"),
        ((13,), "narrowing-accumulator", "int", "float total"),
    ],
    "host_code_in_kernel.cu": [
        ((8,), "kernel-signature", "void", None),
        ((10,), "uninitialized-read", "network", None),
        ((11,), "host-code-on-device", "std::vector", None),
        ((12,), "host-code-on-device", "random_degree", None),
        ((13,), "host-code-on-device", "exceptions", None),
    ],
}


def open_case(editor, name):
    editor.open(name, (FOUNDING / name).read_text())


def on(lines, rule, diagnostics):
    return [each for each in diagnostics if each.code == rule and each.range.start.line + 1 in lines]


@pytest.mark.parametrize("name", ROWS)
async def test_each_row_is_in_the_first_push_and_its_fix_removes_it(editor, name):
    open_case(editor, name)
    original, first = editor.texts[name], await editor.first_push(name)
    for lines, rule, words, written in ROWS[name]:
        assert on(lines, rule, first), f"no {rule} on line {lines}"
        diagnostic = on(lines, rule, first)[0]
        assert words in diagnostic.message.replace(",", "")
        if written:
            line = original.splitlines()[diagnostic.range.start.line]
            actions = await editor.actions(name, line, only=["quickfix"])
            await editor.apply(name, next(each for each in actions if list(each.diagnostics) == [diagnostic]))
            assert editor.texts[name].count(written) > original.count(written)
            left = [each for each in await editor.first_push(name) if each.code == rule]
            assert len(left) < len([each for each in first if each.code == rule])
            editor.change(name, original)


async def test_only_an_index_that_is_never_negative_is_made_unsigned(editor):
    open_case(editor, "signed_modulo.cu")
    [advice] = await editor.diagnostics("signed_modulo.cu", "signed-index")
    assert advice.severity in (DiagnosticSeverity.Information, DiagnosticSeverity.Hint)
    for place in ("offset = ", "offset % 7"):
        assert not [
            each for each in await editor.actions("signed_modulo.cu", place) if "unsigned" in each.title
        ]


async def test_a_plain_index_gets_the_action_but_no_diagnostic(editor):
    name = "literal_block_size.cu"
    open_case(editor, name)
    assert not await editor.diagnostics(name, "signed-index")
    await editor.apply(name, await editor.action(name, "band =", "unsigned"))
    assert "unsigned" in editor.texts[name].splitlines()[5]


async def test_the_block_is_too_large_only_for_the_authors_gpu(editor):
    open_case(editor, "silent_launch.cu")
    assert not await editor.diagnostics("silent_launch.cu", "launch-config")
    editor.configure({"arch": "sm_13"})
    [diagnostic] = on((13,), "launch-config", await editor.diagnostics("silent_launch.cu"))
    assert "512" in diagnostic.message
