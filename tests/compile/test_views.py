import re

import pytest

from tests.support.compiling import needs_nvrtc, planner_for, sliced
from warplens.compile.comparison import compare
from warplens.compile.names import short_name
from warplens.compile.ptx_help import explain
from warplens.compile.view import kernel_view

SOURCE = """namespace ns {
__device__ __noinline__ float far(float x) { return x * x; }
__device__ float near(float x) { return sqrtf(x); }
template <class T> __global__ void k(T *values, int n) {
    __shared__ T tile[32];
    tile[threadIdx.x] = values[n];
    __syncthreads();
    values[0] = near(tile[1]);
    values[1] = far(tile[2]) + __shfl_xor_sync(~0u, tile[3], 1) + atomicAdd(values + 2, 1.0f);
}
}
"""


@pytest.mark.parametrize(
    ("demangled", "short"),
    [
        ("k(int*, unsigned int)", "k"),
        ("void ns::k<unsigned int, (Mode)1>(float (*) [4])", "ns::k<unsigned int, (Mode)1>"),
        ("void k<float>(float*)::tile", "tile"),
        ("ns::table", "ns::table"),
    ],
)
def test_short_names(demangled, short):
    assert short_name(demangled) == short


@needs_nvrtc
def test_a_view_is_demangled_and_interleaved(compilers, tmp_path):
    code = sliced(compilers, planner_for(tmp_path, SOURCE), output="sass")
    ptx, sass = (kernel_view(code, listing).text for listing in (code.ptx, code.sass))
    assert "_Z" not in ptx + sass
    assert ".entry ns::k<float>(" in ptx
    assert re.search(r"ld\.param\.u32 %r\d+, \[n\];", ptx)
    assert re.search(r"call\.uni .*ns::far, \( param0 \);", ptx)
    assert "// a.cu:7: __syncthreads();\n    bar.sync 0;" in ptx
    assert re.search(r"// inlined a.cu:3: .*sqrtf.*\n    sqrt\.rn\.f32", ptx)
    assert re.search(r"// a.cu:7: __syncthreads\(\);\n.* BAR\.SYNC", sass)


@needs_nvrtc
def test_every_instruction_and_modifier_that_the_compiler_emits_is_explained(compilers, tmp_path):
    for line in sliced(compilers, planner_for(tmp_path, SOURCE)).ptx.instructions:
        found = explain(line.text, 4)
        assert len(found.details) == line.text.split()[0].count("."), line.text


def test_help_follows_the_cursor():
    line = "  @!%p1 ld.global.nc.v4.f32 {%f1}, [%rd1]; mov.u32 %r1, %tid.x; // add"
    load = explain(line, 10)
    assert load.summary == "`ld.global.nc.v4.f32`: Loads from memory into registers."
    assert load.details[2:] == (
        "`.v4`: 4 values at once",
        "`.f32`: 32-bit float",
        "`@!%p1`: only where `%p1` is false",
    )
    assert explain(line, line.index("mov")).summary.startswith("`mov.u32`")
    assert "threadIdx" in explain(line, line.index("tid")).summary
    assert explain(line, line.index("add")) is None
    assert explain("setp.lo.u32 %p1, %r1, 2;", 0).details[0] == "`.lo`: less than, unsigned"
    assert "__launch_bounds__" in explain(".maxntid 256, 1, 1", 2).summary


@needs_nvrtc
def test_a_diff_shows_only_what_changed(compilers, tmp_path):
    text = "__global__ void k(int *x, int *y) {\n    x[0] = y[0] * y[1];\n    x[5] = x[6] ^ y[7];\n}\n"
    edited = "\n" + text.replace("{\n", "{\n    x[9] = y[9];\n")
    before, after = (
        sliced(compilers, planner_for(tmp_path, version), output="cubin") for version in (text, edited)
    )
    comparison = compare(before, after)
    changed = [line for line in comparison.unified("a", "b").splitlines() if re.match(r"[+-] ", line)]
    assert [line.split()[:2] for line in changed] == [["+", "ld.global.u32"], ["+", "st.global.u32"]]
    assert re.fullmatch(
        r"k on sm_80: PTX instructions \d+ to \d+ \(\+2\), registers \d+.*", comparison.summary
    )
