"""Completion, signature help, hover help and launch hints, over the wire. `|` marks the cursor."""

import re
from pathlib import Path

import nvidia
from lsprotocol import types

from warplens.lsp.language.help import builtins

KERNEL = "__global__ void saxpy(int n, float a, const float *x, float *y) {\n    int index = 0;\n    %s\n}\n"
HOST = (
    KERNEL % "" + "int main() {\n    dim3 blocks(4, 4), threads(16, 16);\n    float *gpu, *cpu;\n    %s\n}\n"
)


def type_in(editor, marked):
    text = marked.replace("|", "")
    if "a.cu" in editor.texts:
        editor.change("a.cu", text)
    else:
        editor.open("a.cu", text)
    before = marked[: marked.index("|")]
    position = types.Position(line=before.count("\n"), character=len(before.rpartition("\n")[2]))
    return {"text_document": editor.identifier("a.cu"), "position": position}


async def completions(editor, marked):
    answer = await editor.client.text_document_completion_async(
        types.CompletionParams(**type_in(editor, marked))
    )
    return sorted(answer.items, key=lambda item: item.sort_text) if answer else []


async def labels(editor, marked):
    return [item.label for item in await completions(editor, marked)]


async def active_parameter(editor, marked):
    params = types.SignatureHelpParams(**type_in(editor, marked))
    if answer := await editor.client.text_document_signature_help_async(params):
        signature = answer.signatures[answer.active_signature]
        label = signature.parameters[signature.active_parameter].label
        return label if isinstance(label, str) else signature.label[label[0] : label[1]]
    return None


async def test_completes_built_ins_the_api_and_own_names(editor):
    assert "__shfl_down_sync" in await labels(editor, KERNEL % "__shf|")
    assert await labels(editor, KERNEL % "threadIdx.|") == ["x", "y", "z"]
    assert await labels(editor, KERNEL % "float4 v; v.|") == ["x", "y", "z", "w"]
    assert await labels(editor, "struct P { int id; float mass; };\n" + KERNEL % "P *p; p->m|") == ["mass"]
    assert (await labels(editor, KERNEL % "y[ind|"))[0] == "index"
    assert (await labels(editor, HOST % "sax|"))[0] == "saxpy"
    first = (await completions(editor, HOST % "cudaMall|"))[0]
    assert (first.label, first.detail) == ("cudaMalloc", "cudaError_t cudaMalloc(void **devPtr, size_t size)")
    assert editor.text_at("a.cu", first.text_edit.range) == "cudaMall"


async def test_what_fits_the_argument_comes_first(editor):
    kinds = await labels(editor, HOST % "CHECK(cudaMemcpy(gpu, cpu, f(1, 2), |")
    assert "cudaMemcpyHostToDevice" in kinds[:5]
    assert (await labels(editor, HOST % "saxpy<<<|"))[:2] == ["blocks", "threads"]


async def test_nothing_is_offered_in_comments_literals_and_numbers(editor):
    for line in ("// thread|", "// see |", 'printf("thread|");', "float f = 1.|", "/* cuda| */"):
        assert await labels(editor, KERNEL % line) == [], line


async def test_completes_in_warplens_comments(editor):
    below = "\n" + KERNEL % ""
    assert await labels(editor, "// warplens: |" + below) == ["run", "expect", "assume", "ignore"]
    assert await labels(editor, "// warplens: run <<<1, 32>>>(n = 4, |" + below) == ["a", "x", "y"]
    assert await labels(editor, "// warplens: run <<<1, 32>>>(n = 4,\n//   a = 1, |" + below) == ["x", "y"]
    assert await labels(editor, "// warplens: run <<<1, 32>>>(x = io|" + below) == ["iota"]
    assert await labels(editor, "// warplens: run <<<1, 32>>>(n = 4)\n// |" + below) == []
    assert {"y", "sum", "within"} <= set(await labels(editor, "// warplens: expect |" + below))
    (rule,) = await completions(editor, KERNEL % "y[0] = 1;  // warplens: ignore[lifetime, removed-a|")
    assert (rule.label, editor.text_at("a.cu", rule.text_edit.range)) == ("removed-api", "removed-a")


async def test_the_completed_run_comment_runs(editor):
    kernel = KERNEL % "y[threadIdx.x] = a * x[threadIdx.x + index];"
    (run,) = await completions(editor, "// warplens: ru|\n" + kernel)
    editor.change("a.cu", f"// warplens: {run.text_edit.new_text}\n// warplens: expect y[7] == 7\n{kernel}")
    await editor.command("warplens.runOnCpu", "a.cu", "saxpy")
    assert [each for each in await editor.diagnostics("a.cu") if each.severity <= 2] == []
    assert "saxpy" in editor.messages[-1]


async def test_signature_help(editor):
    for typed, expected in {
        "cudaMemcpy(gpu, cpu, |": "size_t count",
        'cudaMemcpy(pick("a,b", v[1, 2]), |': "const void *src",
        "__shfl_down_sync(~0u, (1 + |": "T value",
        "saxpy<<<|": "dim3 grid",
        "saxpy<<<dim3(1, 2), (n >> 1), |": "size_t sharedBytes = 0",
        "saxpy<<<dim3(1, |": "unsigned y = 1",
        "saxpy<float, 2><<<1, 32>>>(10, 2.0f, |": "const float *x",
        "cudaFree(gpu); |": None,
        "// warplens: run <<<1, |": "dim3 block",
        "// warplens: run <<<1, 1>>>(x = iota(|": "count",
    }.items():
        assert await active_parameter(editor, HOST % typed) == expected, typed


async def test_signature_help_and_hover_know_the_headers(editor):
    editor.write("util.cuh", "#define CEIL(a, b) (((a) + (b) - 1) / (b))\n")
    editor.open("a.cu", '#include "util.cuh"\n')
    await editor.idle()
    assert await active_parameter(editor, '#include "util.cuh"\n' + HOST % "CEIL(10, |") == "b"
    assert "#define CEIL(a, b) (((a) + (b) - 1) / (b))" in await editor.hover("a.cu", "CEIL")


async def test_signature_help_and_hover_tell_namesakes_apart(editor):
    declared = """\
struct Row { float at(int column) { return 0; } };
struct Table { float at(long row) { return 0; } };
float twice(float real) { return 2 * real; }
int twice(int whole) { return 2 * whole; }
"""
    for typed, expected in {
        "table.at(|);": "long row",
        "row.at(|": "int column",
        "table.at(|": "long row",
    }.items():
        text = f"{declared}void f(Row row, Table table) {{\n    {typed}\n}}\n"
        assert await active_parameter(editor, text) == expected, typed
    editor.change("a.cu", declared + "void f(Table table) { twice(table.at(1)); }")
    assert await editor.hover("a.cu", "twice(table") == "`float twice(float real)`"
    assert await editor.hover("a.cu", "at(1)") == "`float at(long row)`"


async def test_hover_explains_a_built_in_on_its_first_line(start_editor):
    editor = await start_editor(profile="emacs", encoding="utf-32", settings={"backgroundCompile": False})
    editor.open("a.cu", "void f() { __syncthreads(); threadIdx.y; cudaMemset(); point.warpSize; }")
    assert "Waits for all threads of the block" in (await editor.hover("a.cu", "syncthreads")).splitlines()[0]
    assert "place in its block" in await editor.hover("a.cu", "y;")
    assert "cudaMemset(void *devPtr, int value, size_t count)" in await editor.hover("a.cu", "cudaMemset")
    assert await editor.hover("a.cu", "warpSize") == ""


async def test_beside_clangd_keeps_only_what_clangd_lacks(start_editor):
    editor = await start_editor(settings={"besideClangd": True})
    editor.open("a.cu", KERNEL % "__syncwarp();")
    await editor.idle()
    assert "Waits for the lanes" in await editor.hover("a.cu", "__syncwarp")
    assert await labels(editor, HOST % "cudaMall|") == []
    assert await active_parameter(editor, HOST % "cudaMemcpy(|") is None
    assert await active_parameter(editor, HOST % "saxpy<<<|") == "dim3 grid"
    assert await labels(editor, "// warplens: ex|") == ["expect"]


async def test_hints_give_only_shapes_that_follow_from_the_source(editor):
    launches = """\
void sized_by_caller(int n) { saxpy<<<(n + 127) / 128, 128>>>(n, 1, 0, 0); }
void twice(int blocks) { saxpy<<<blocks, 32>>>(1, 1, 0, 0); }
int main() {
    const int n = 10000;
    saxpy<<<(n + 255) / 256, 256>>>(n, 1, 0, 0);  // remark
    saxpy<<<dim3(4, 2), dim3(16, 16)>>>(n, 1, 0, 0);
    twice(1);
    twice(2);
}
"""
    editor.open("a.cu", KERNEL % "" + launches)
    await editor.idle()
    hints = sorted(
        (hint for hint in await editor.hints("a.cu") if hint.position.line > 3),
        key=lambda hint: hint.position,
    )
    assert [hint.label for hint in hints] == [
        "128 threads per block",
        "1 block x 32 = 32 threads, and 1 other shape",
        "40 blocks x 256 = 10,240 threads",
        "(4, 2) blocks x (16, 16) = 2,048 threads",
    ]
    assert hints[2].position == editor.position("a.cu", "  // remark")


def test_every_built_in_that_has_help_is_in_the_cuda_headers():
    folders = [folder for root in nvidia.__path__ for folder in Path(root).glob("*/include")]
    headers = [
        header for folder in folders for pattern in ("*.h", "crt/*.h") for header in folder.glob(pattern)
    ]
    words = {word for header in headers for word in re.findall(r"\w+", header.read_text(errors="replace"))}
    assert set(builtins()) - words <= {"__noinline__"}  # The compiler itself knows that one.
