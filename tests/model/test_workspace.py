import gc

import pytest

from tests.support.front_end import MAIN, program_of, workspace_of, written
from warplens_rules.model import ir
from warplens_rules.model.workspace import BuildOptions
from warplens_rules.syntax.limits import Refusal

KERNEL = "__global__ void k(int *a) { a[0] = 1; }\n"
PROTOTYPE = "__global__ void k(int *a);\n"
LAUNCH = "void run(int *a) { k<<<1, 1>>>(a); }\n"


def edit(workspace, name, text):
    workspace.reader.texts[f"/project/{name}"] = text


def test_an_unchanged_declaration_keeps_its_nodes_and_moves():
    text = "#define CHECK(x) check(x, __LINE__)\nvoid f() { CHECK(1); }\n"
    workspace = workspace_of({"main.cu": text})
    first = workspace.program(MAIN)
    assert workspace.program(MAIN) is first
    (function,) = first.declarations("f")
    edit(workspace, "main.cu", f"// new\n{KERNEL}{text}")
    second = workspace.program(MAIN)
    assert second.declarations("f") == (function,)
    assert written(second, function) == written(first, function) == "void f() { CHECK(1); }"


def test_a_copied_function_has_its_own_place():
    program = program_of(KERNEL * 2)
    assert [program.span(kernel).start for kernel in program.kernels] == [0, len(KERNEL)]


def test_a_header_follows_the_macros_that_it_reads():
    body = "int size() { return N;" + " " * 300 + "}"
    workspace = workspace_of({"a.h": '#include "b.h"', "b.h": body})
    for value, header in ((1, body), (2, body), (2, body.replace("N", "N + 1"))):
        edit(workspace, "main.cu", f'#define N {value}\n#include "a.h"')
        edit(workspace, "b.h", header)
        assert workspace.program(MAIN).declarations("size")[0].text == header.replace("N", str(value))


def test_a_name_that_becomes_a_type_changes_the_reading():
    workspace = workspace_of({})
    for declaration, reading in (("int t;", ir.Binary), ("typedef int t;", ir.Cast)):
        edit(workspace, "main.cu", f"{declaration} int a = (t) - 1;")
        assert isinstance(workspace.program(MAIN).declarations("a")[0].initial, reading)


def test_memory_stays_flat_over_edits():
    workspace = workspace_of({"a.h": "#define N 1\nint g();"})
    counts = []
    for number in range(900):
        edit(workspace, "main.cu", f'#include "a.h"\n{KERNEL}__global__ void k{number}() {{ (t)(N); }}')
        program = workspace.program(MAIN)
        assert program.kernels[1].body and not workspace.launchers(program, program.kernels[1])
        if number in (599, 899):
            gc.collect()
            counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 100


@pytest.mark.parametrize(
    ("header", "files", "found"),
    [
        ('"a.h"', ["src/a.h", "given/a.h"], "src/a.h"),
        ('"a.h"', ["src/near/a.h", "given/a.h"], "given/a.h"),
        ('"a.h"', ["far/a.h", "src/near/a.h"], "src/near/a.h"),
        ("<lib/a.h>", ["include/lib/a.h", "src/a.h"], "include/lib/a.h"),
        ('"..\\lib\\a.h"', ["lib/a.h"], "lib/a.h"),
        ('"math.h"', ["src/math.h"], "src/math.h"),
        ('"math.h"', ["far/math.h"], None),
        ("<cuda_runtime.h>", ["given/cuda_runtime.h"], None),
        ("<cutlass/cutlass.h>", ["given/cutlass/cutlass.h"], None),
        ('"stb_image.h"', ["src/stb_image.h"], None),
    ],
)
def test_includes_are_found(header, files, found):
    workspace = workspace_of({"src/main.cu": f"#include {header}", **dict.fromkeys(files, "")})
    program = workspace.program("/project/src/main.cu", BuildOptions(include_dirs=("/project/given",)))
    assert program.includes[0].path == (found and f"/project/{found}")


def test_a_missing_file_is_refused():
    with pytest.raises(Refusal, match="not a readable file"):
        workspace_of({}).program(MAIN)


@pytest.mark.parametrize("name", ["kernel.cuh", "kernel.cu"])
def test_an_included_file_is_read_through_its_includer(name):
    files = {"main.cu": '#define N 4\n#include "all.h"', "all.h": f'#include "{name}"', name: "int a[N];"}
    workspace = workspace_of(files)
    program = workspace.program(f"/project/{name}")
    assert (program.root, program.declarations("a")[0].text) == (MAIN, "int a[4]")
    assert workspace.includers(f"/project/{name}") == {MAIN, "/project/all.h"}


def test_a_file_that_its_includer_skips_stands_alone():
    workspace = workspace_of({"main.cu": '#if 0\n#include "a.cuh"\n#endif', "a.cuh": KERNEL})
    assert workspace.program("/project/a.cuh").root == "/project/a.cuh"


def test_opening_a_source_reads_no_distant_file():
    workspace = workspace_of({"a/main.cu": KERNEL + LAUNCH, **{f"b/{n}.cu": "" for n in range(120)}})
    program = workspace.program("/project/a/main.cu")
    assert workspace.launchers(program, program.kernels[0]) == []
    assert set(workspace.reader.asked) == {"/project/a/main.cu"}


def launchers(files, name):
    workspace = workspace_of(files)
    program = workspace.program(f"/project/{name}")
    return [
        other.root.removeprefix("/project/") for other in workspace.launchers(program, program.kernels[0])
    ]


def test_launchers_keep_kernels_of_one_name_apart():
    files = {"own.cu": KERNEL + LAUNCH}
    for folder in "ab":
        files |= {
            f"{folder}/k.cu": KERNEL,
            f"{folder}/k.h": PROTOTYPE,
            f"{folder}/run.cpp": f'#include "k.h"\n{LAUNCH}',
        }
    assert [launchers(files, name) for name in ("a/k.cu", "b/k.cu", "own.cu")] == [
        ["a/run.cpp"],
        ["b/run.cpp"],
        [],
    ]


def test_a_static_kernel_is_launched_only_where_it_is_included():
    assert launchers({"k.cu": f"static {KERNEL}", "run.cu": PROTOTYPE + LAUNCH}, "k.cu") == []


def test_callers_of_a_wrapper_in_the_header_are_launchers():
    call = '#include "k.cuh"\nvoid f() { run(0); }'
    files = {
        "k.cuh": KERNEL + LAUNCH,
        "a.cu": call,
        "b.cu": call,
        "c.cu": '#include "k.cuh"',
        "d.cu": "int run;",
    }
    assert launchers(files, "k.cuh") == ["b.cu"]


def test_a_definition_is_given_only_when_it_is_the_clear_choice():
    workspace = workspace_of({"main.cu": "int size(int);", "x/a.cpp": "int size(int n) { return n; }"})

    def defined_in():
        program = workspace.program(MAIN)
        found = workspace.definition(program, program.declarations("size")[0])
        return found and found[0].root

    edit(workspace, "private.cpp", "static int size(int n) { return n; }")
    assert defined_in() == "/project/x/a.cpp"
    edit(workspace, "y/b.cpp", "int size(int n) { return 2 * n; }")
    assert defined_in() is None


def test_a_hurried_search_leaves_far_files_to_the_index():
    others = {f"part/other{number}.cu": "" for number in range(400)}
    workspace = workspace_of({"main.cu": KERNEL, "zone/run.cu": PROTOTYPE + LAUNCH, **others})

    def launchers():
        with workspace.hurried_for(MAIN):
            program = workspace.program(MAIN)
            return [other.root for other in workspace.launchers(program, program.kernels[0])]

    assert launchers() == []
    assert workspace.finish_index(cancelled=lambda: True)
    assert launchers() == []
    assert workspace.finish_index(cancelled=lambda: False)
    assert launchers() == ["/project/zone/run.cu"]
    assert not workspace.finish_index(cancelled=lambda: False)


def test_many_searches_give_the_answers_of_the_first():
    workspace = workspace_of({"main.cu": KERNEL, "b.cu": "int größe, k_2;", "c.cu": "A a; a.operator+(k);"})
    names = ["k", "größe", "k_2", "operator+", "absent", "k_3"]
    first = [workspace.mentioning(name) for name in names]
    for number in range(50):
        assert workspace.mentioning(f"name{number}") == []
    assert [workspace.mentioning(name) for name in names] == first
    assert [len(paths) for paths in first] == [2, 1, 1, 1, 0, 0]
