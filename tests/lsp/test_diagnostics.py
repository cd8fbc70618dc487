"""Diagnostics as the user types."""

import pytest
from lsprotocol import types

from tests.support.sources import CLEAN, NARROWING, REMOVED

# Fails only for sizes that the sweep samples.
ROUNDED_DOWN = """\
__global__ void pairs(float *x, int n)
{
    int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i < n) { x[i] = 0; x[i + 3] = 0; }
}
int clear(int n)
{
    float *x;
    if (cudaMalloc(&x, n * sizeof(float))) return 1;
    pairs<<<(n + 255) / 256, 64>>>(x, n);
    return cudaGetLastError();
}
"""


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


async def test_the_first_push_of_each_version_holds_the_findings_of_the_unsaved_text(editor):
    editor.open("a.cuh", CLEAN)
    assert codes(await editor.first_push("a.cuh")) == []
    editor.change("a.cuh", NARROWING)
    [diagnostic] = await editor.first_push("a.cuh")
    assert (diagnostic.source, diagnostic.code) == ("warplens", "narrowing-accumulator")
    assert diagnostic.severity == types.DiagnosticSeverity.Warning
    assert editor.text_at("a.cuh", diagnostic.related_information[0].location.range) == "sum"
    editor.close("a.cuh")
    assert codes(await editor.diagnostics("a.cuh")) == []


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 21), ("utf-16", 18), ("utf-32", 17)])
async def test_positions_count_in_the_clients_encoding(start_editor, encoding, column):
    editor = await start_editor(encoding=encoding)
    editor.open("größe 1.cu", "// \f \u2028\r\n" + REMOVED.replace("return", "/*é😀*/return"))
    [diagnostic] = await editor.diagnostics("größe 1.cu", "removed-api")
    assert (diagnostic.range.start.line, diagnostic.range.start.character) == (3, column)
    await editor.apply("größe 1.cu", await editor.action("größe 1.cu", "cudaThread", "cudaDevice"))
    assert "/*é😀*/return cudaDeviceSynchronize()" in editor.texts["größe 1.cu"]


async def test_half_typed_code_is_quiet_and_the_other_kernels_keep_their_findings(start_editor):
    editor = await start_editor(settings={"backgroundCompile": False})
    editor.open("a.cu", CLEAN + NARROWING)
    for typed in ("if (", "out[threadIdx.", "for (int i = 0; i <", "float x = "):
        editor.change("a.cu", CLEAN.replace("    out", f"    {typed}\n    out") + NARROWING)
        assert codes(await editor.first_push("a.cu")) == ["narrowing-accumulator"], typed


async def test_a_header_refreshes_its_includers_when_edited_closed_or_changed_on_disk(editor):
    editor.open("sum.h", "typedef float Sum;\n", language="cpp")
    editor.open("a.cu", '#include "sum.h"\n' + NARROWING.replace("int sum", "Sum sum"))
    assert not await editor.diagnostics("a.cu", "narrowing-accumulator")
    editor.replace("sum.h", "float", "int")
    assert await editor.diagnostics("a.cu", "narrowing-accumulator")
    editor.close("sum.h")
    assert not await editor.diagnostics("a.cu", "narrowing-accumulator")
    editor.write("sum.h", "typedef long Sum;\n")
    assert await editor.diagnostics("a.cu", "narrowing-accumulator")
    editor.open("sum.h", language="cpp")
    await editor.idle()
    editor.close("sum.h")
    editor.write("sum.h", "typedef double Sum;\n")
    assert not await editor.diagnostics("a.cu", "narrowing-accumulator")


async def test_a_launch_in_another_file_refreshes_the_kernel(editor):
    editor.open("kernel.cu", "__global__ void k() { __shared__ int t[64]; t[threadIdx.x] = 1; }\n")
    editor.open("main.cu", "__global__ void k();\nint main() { k<<<1, 64>>>(); return cudaGetLastError(); }")
    assert not await editor.diagnostics("kernel.cu", "out-of-bounds")
    editor.replace("main.cu", "64", "128")
    assert await editor.diagnostics("kernel.cu", "out-of-bounds")


async def test_findings_of_the_sweep_neither_flicker_nor_outstay_their_cause(editor):
    editor.open("a.cu", ROUNDED_DOWN + CLEAN)
    [found] = await editor.diagnostics("a.cu", "out-of-bounds")
    assert found.code not in codes(await editor.first_push("a.cu")), "this needs a finding of the sweep"
    editor.pushes.clear()
    for old, new in (("1.0f", "2.0f"), ("x[i] = 0", "x[i] = 1"), ("int clear", "// Clears.\nint clear")):
        editor.replace("a.cu", old, new)
        await editor.idle()
    assert all(found.code in codes(push.diagnostics) for push in editor.pushes[editor.uri("a.cu")])
    editor.replace("a.cu", "i < n", "i + 3 < n")
    assert found.code not in codes(await editor.first_push("a.cu"))


async def test_only_the_kernel_behind_a_finding_in_a_helper_waits_for_the_sweep(editor):
    body = "{ x[i] = 0; x[i + 3] = 0; }"
    helper = f"__device__ void wipe(float *x, int i) {body}\n"
    text = helper + ROUNDED_DOWN.replace(body, "wipe(x, i);") + "__global__ void other(float *y, int n) {}\n"
    editor.open("a.cu", text)
    [found] = await editor.diagnostics("a.cu", "out-of-bounds")
    assert found.code not in codes(await editor.first_push("a.cu")), "this needs a finding of the sweep"
    # Only a sweep names what does not parse.
    editor.replace("a.cu", "{}", "{ y[0] = ; }")
    first = codes(await editor.first_push("a.cu"))
    assert found.code in first and "not-analysed" not in first
    assert await editor.diagnostics("a.cu", "not-analysed")
    editor.replace("a.cu", "i < n", "i + 3 < n")
    assert found.code not in codes(await editor.first_push("a.cu"))


async def test_a_refused_file_gets_one_calm_diagnostic_and_recovers(editor):
    editor.open("a.cu", NARROWING + "\0")
    [diagnostic] = await editor.diagnostics("a.cu")
    assert (diagnostic.code, diagnostic.severity) == ("not-analysed", types.DiagnosticSeverity.Information)
    assert "binary" in diagnostic.message
    assert not await editor.lenses("a.cu") and not await editor.actions("a.cu", "sum")
    editor.change("a.cu", NARROWING)
    assert codes(await editor.first_push("a.cu")) == ["narrowing-accumulator"]


async def test_what_was_not_analysed_is_named_and_other_targets_are_checked(start_editor):
    async def gaps():
        found = await editor.diagnostics("a.cu", "not-analysed")
        return {editor.text_at("a.cu", gap.range): gap.severity.name for gap in found}

    editor = await start_editor(settings={"backgroundCompile": False})
    newer = NARROWING.replace("    for", "#if __CUDA_ARCH__ >= 900\n    for").replace(
        "    out", "#endif\n    out"
    )
    editor.open(
        "a.cu", f"{newer}#ifdef FAST\n{CLEAN}#endif\n__device__ int twice(int x) {{ return 2 * x; }}\n"
    )
    assert await gaps() == {"fill": "Hint"}
    [finding] = await editor.diagnostics("a.cu", "narrowing-accumulator")
    assert "sm_90" in finding.message
    editor.replace("a.cu", "2 * x", "2 *")
    assert await gaps() == {"fill": "Hint", "twice": "Hint"}
    editor.save("a.cu")
    assert await gaps() == {"fill": "Hint", "twice": "Information"}


async def test_a_buffer_that_is_no_file_is_analysed(editor):
    item = types.TextDocumentItem(uri="untitled:Untitled-1", language_id="cuda-cpp", version=1, text=REMOVED)
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(text_document=item))
    await editor.idle()
    assert "removed-api" in codes(editor.pushes[item.uri][0].diagnostics)


async def test_the_lens_and_hover_say_how_complete_the_analysis_was(editor):
    opaque = "__global__ void opaque(int *p) { p[mystery(p)] = 1; }\n"
    editor.open("a.cu", CLEAN + opaque)
    await editor.idle()
    titles = {
        lens.range.start.line: lens.command.title
        for lens in await editor.lenses("a.cu")
        if lens.command.title.startswith(("Analysis", "Proved"))
    }
    assert titles[0].startswith("Proved free of races and divergent barriers for ")
    assert titles[4].startswith("Analysis partial") and "mystery" in titles[4]
    hover = await editor.hover("a.cu", "fill")
    assert "Analysis complete" in hover and "Races: proved impossible for " in hover
    assert "mystery" in await editor.hover("a.cu", "opaque")


async def test_the_solvers_finding_comes_when_idle_and_stays_while_typing(editor):
    rare = "__global__ void rare(int *x, int n) { x[n == 77777 ? 0 : threadIdx.x] = threadIdx.x; }\n"
    text = (
        CLEAN
        + rare
        + "int main(int, char **v) { int *x; cudaMalloc(&x, 256); rare<<<1, 64>>>(x, atoi(v[1])); }"
    )
    editor.open("a.cu", text)
    assert "data-race" not in codes(await editor.first_push("a.cu"))
    [race] = await editor.diagnostics("a.cu", "data-race")
    assert "77777" in race.message
    editor.change("a.cu", text.replace("1.0f", "2.0f"))
    assert race.message in [each.message for each in await editor.first_push("a.cu")]


async def test_a_launch_far_away_in_a_large_project_is_found_once_the_editor_is_idle(editor):
    for number in range(400):
        editor.write(f"b/other{number}.cu", "")
    editor.write("stage.h", "__global__ void stage();\n")
    editor.write("z/main.cu", '#include "../stage.h"\nint main() { stage<<<1, 64>>>(); }\n')
    editor.open("a/stage.cu", "__global__ void stage() { __shared__ int s[32]; s[threadIdx.x] = 0; }\n")
    assert "out-of-bounds" not in codes(await editor.first_push("a/stage.cu"))
    assert "out-of-bounds" in codes(await editor.diagnostics("a/stage.cu"))
