"""Outline, workspace symbols, definitions and references, over the wire."""

from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

HEADER = """\
#pragma once
#define TILE 16
#define SQUARE(x) ((x) * (x))
struct Point {
    float x, y;
    __device__ float norm() const { return SQUARE(x) + SQUARE(y); }
};
__device__ inline float twice(float value) { return 2 * value; }
__global__ void scale(float *data, int n);
"""
KERNELS = """\
#include "common.cuh"
__constant__ float weights[TILE];
// warplens: run scale<<<1, 32>>>(data = iota(32), n = 32)
__global__ void __launch_bounds__(256) scale(float *data, int n) {
    int i = threadIdx.x;  // twice is not called here
    Point p{1, 2};
    if (i < n) data[i] = twice(data[i]) * p.norm();
}
namespace tiled {
template <int N, typename T = float>
__global__ void fill(T *out) { int twice = N; out[threadIdx.x] = twice * TILE; }
}
void fill_all(float *out) { tiled::fill<4><<<1, TILE>>>(out); }
"""
MAIN = """\
#include "common.cuh"
int main() {
    float *data;
    cudaMalloc(&data, 128);
    scale<<<1, 32>>>(data, 32);
}
"""
OTHER_PROGRAM = """\
static __global__ void scale(int *counts) { counts[0] *= 2; }
int main() { scale<<<1, 1>>>(nullptr); }
"""


@pytest.fixture
async def project(editor):
    editor.write("warplens.toml", "")
    editor.write("common.cuh", HEADER)
    editor.write("other/program.cu", OTHER_PROGRAM)
    editor.write("main.cu", MAIN)
    editor.open("kernels.cu", KERNELS)
    return editor


def places(locations):
    """The file's name, the line counted from 1, and the text of each."""
    found = []
    for location in locations or ():
        path, (start, end) = Path(to_fs_path(location.uri)), (location.range.start, location.range.end)
        line = path.read_text().splitlines()[start.line]
        found.append((path.name, start.line + 1, line[start.character : end.character]))
    return sorted(found)


async def outline(editor, name):
    return await editor.client.text_document_document_symbol_async(
        types.DocumentSymbolParams(editor.identifier(name))
    )


async def search(editor, query):
    return await editor.client.workspace_symbol_async(types.WorkspaceSymbolParams(query=query))


async def references(editor, name, place, *, with_declaration=False):
    params = types.ReferenceParams(
        text_document=editor.identifier(name),
        position=editor.position(name, place),
        context=types.ReferenceContext(include_declaration=with_declaration),
    )
    return places(await editor.client.text_document_references_async(params))


async def test_outline_says_what_is_a_kernel(project):
    symbols = await outline(project, "kernels.cu")
    assert [(symbol.name, symbol.detail) for symbol in symbols] == [
        ("weights", "__constant__"),
        ("scale", "kernel"),
        ("tiled::fill", "kernel"),
        ("fill_all", None),
    ]
    assert project.text_at("kernels.cu", symbols[2].selection_range) == "fill"
    assert project.text_at("kernels.cu", symbols[2].range).startswith("template <int N")

    project.open("common.cuh")
    symbols = await outline(project, "common.cuh")
    assert [symbol.name for symbol in symbols] == ["TILE", "SQUARE", "Point", "twice", "scale"]
    assert [member.name for member in symbols[2].children] == ["x", "y", "norm"]


async def test_outline_survives_half_typed_code_and_odd_bytes(editor):
    text = "/* 😀 */ __global__ void first(int *a) {\r\n\f if (a[0] {\r\n}\r\n\r\n__global__ void last() {}"
    editor.open("a.cu", text)
    symbols = await outline(editor, "a.cu")
    assert [editor.text_at("a.cu", symbol.selection_range) for symbol in symbols] == ["first", "last"]


async def test_workspace_symbols_cover_closed_files_and_unsaved_text(project):
    assert places(each.location for each in await search(project, "scale")) == [
        ("kernels.cu", 4, "scale"),
        ("program.cu", 1, "scale"),
    ]
    assert [each.name for each in await search(project, "sqre")] == ["SQUARE"]
    project.replace("kernels.cu", "fill_all", "launch_all")
    assert [each.name for each in await search(project, "_all")] == ["launch_all"]


async def test_definition(project):
    for place, expected in [
        ("twice(data", ("common.cuh", 8, "twice")),
        ("TILE];", ("common.cuh", 2, "TILE")),
        ("norm()", ("common.cuh", 6, "norm")),
        ("Point p", ("common.cuh", 4, "Point")),
        ("fill<4>", ("kernels.cu", 11, "fill")),
        ("scale<<<1", ("kernels.cu", 4, "scale")),
        ("n) data", ("kernels.cu", 4, "n")),
        ("twice * TILE", ("kernels.cu", 11, "twice")),
        ("common.cuh", ("common.cuh", 1, "")),
    ]:
        assert places(await project.definition("kernels.cu", place)) == [expected], place


async def test_a_launch_leads_to_the_kernel_in_another_file(project):
    project.open("main.cu")
    assert places(await project.definition("main.cu", "scale")) == [("kernels.cu", 4, "scale")]
    assert await project.definition("main.cu", "cudaMalloc") == []


async def test_a_macro_that_is_defined_twice_leads_to_the_definition_above(editor):
    editor.open("a.cu", "#define N 1\nint a = N + 1;\n#undef N\n#define N 2\nint b = N + 2;\n")
    assert places(await editor.definition("a.cu", "N + 1")) == [("a.cu", 1, "N")]
    assert places(await editor.definition("a.cu", "N + 2")) == [("a.cu", 4, "N")]


async def test_references_of_a_kernel_are_its_launches_and_not_a_namesake(project):
    uses = [("common.cuh", 9, "scale"), ("kernels.cu", 3, "scale"), ("main.cu", 5, "scale")]
    assert await references(project, "kernels.cu", "scale(float") == uses
    everything = await references(project, "kernels.cu", "scale(float", with_declaration=True)
    assert everything == sorted([*uses, ("kernels.cu", 4, "scale")])


async def test_references_skip_comments_and_locals_of_the_same_name(project):
    assert await references(project, "kernels.cu", "twice(data") == [("kernels.cu", 7, "twice")]
    assert [line for _, line, _ in await references(project, "kernels.cu", "TILE")] == [2, 11, 13]
    assert await references(project, "kernels.cu", "twice = N") == [("kernels.cu", 11, "twice")]


async def test_beside_clangd_leaves_navigation_to_it(project):
    project.configure({"besideClangd": True})
    await project.idle()
    assert not await outline(project, "kernels.cu")
    assert not await search(project, "scale")
    assert not await project.definition("kernels.cu", "twice(data")
    assert not await references(project, "kernels.cu", "scale(float")


BY_TYPE = """\
struct Grid { int size; __device__ int at(int i) const { return i % size; } };
struct List { int size; List(int size) : size(size) {} __device__ int at(int i) const; };
__device__ int List::at(int i) const { return size + i; }
__device__ float half_of(float x) { return x / 2; }
__device__ int half_of(int x) { return x >> 1; }
const int N = 4;
template <int N, class T> __device__ int get(T any) { return any.at(N); }
__global__ void use(Grid grid, List *lists, float2 *out) {
    auto &list = lists[N];
    out->x = half_of(grid.at(1)) + half_of(1.0f * list.at(2)) + grid.size;
    auto add = [list](int by) { return list.size + by; };
}
"""


async def test_definition_goes_by_type_and_overload(editor):
    editor.open("a.cu", BY_TYPE)
    for place, lines in {
        "at(1)": [1],
        "at(2)": [3],
        "at(N)": [1, 3],
        "half_of(grid": [5],
        "half_of(1.0f": [4],
        "size + by": [2],
        "size + i": [2],
        "N); }": [7],
        "N];": [6],
        "list](": [9],
        "List::at": [2],
        "x = half": [],
    }.items():
        assert [line for _, line, _ in places(await editor.definition("a.cu", place))] == lines, place


async def test_references_go_by_type_and_overload(editor):
    editor.open("a.cu", BY_TYPE)
    for place, lines in {"size; __": [1, 10], "size; List": [2, 3, 11], "half_of(float": [10]}.items():
        assert [line for _, line, _ in await references(editor, "a.cu", place)] == lines, place


async def test_definition_in_a_half_typed_function(editor):
    editor.open("a.cu", BY_TYPE + "__global__ void more(Grid g, int N) {\n    int k = g.at(3) + N *\n}\n")
    assert [line for _, line, _ in places(await editor.definition("a.cu", "N *"))] == [13]
    assert 1 in [line for _, line, _ in places(await editor.definition("a.cu", "at(3)"))]


async def test_no_definition_leads_into_the_model_of_a_library(project):
    text = """using Reduce = cub::BlockReduce<int, 64>;
__global__ void k(int *y) { __shared__ Reduce::TempStorage room; *y = Reduce(room).Sum(1); }
#if 0
BlockScan scan;
#endif
"""
    project.write("sums.cu", text)
    project.open("sums.cu", text)
    found = {}
    for name in ("BlockReduce", "TempStorage", "Sum(", "BlockScan", "Reduce(room"):
        params = types.DefinitionParams(project.identifier("sums.cu"), project.position("sums.cu", name))
        found[name] = places(await project.client.text_document_definition_async(params))
    assert {name: at for name, at in found.items() if at} == {"Reduce(room": [("sums.cu", 1, "Reduce")]}
