"""Values that no caller gives must not make alarms, and the faults beside them must stay."""

from tests.support.rules import report


def alarms(text, rule):
    return [each for each in report(text, rule, solves=True).findings if each.severity != "information"]


MODES = """
__global__ void shade(float *out, unsigned mode)
{
    float value;
    switch (mode) {
        case 0:
        case 1: value = 1.0f; break;
        case 2: %s break;
    }
    out[threadIdx.x] = value;
}
void shade_all(float *out, unsigned mode) { shade<<<1, 32>>>(out, %s); }
"""


def test_a_sampled_mode_need_not_be_among_the_cases():
    assert not alarms(MODES % ("value = 2.0f;", "mode"), "uninitialized-read")


def test_a_written_mode_must_be_among_the_cases():
    assert alarms(MODES % ("value = 2.0f;", "3"), "uninitialized-read")


def test_a_case_that_sets_nothing_is_reported():
    assert alarms(MODES % ("", "mode"), "uninitialized-read")


BORDER = """
__global__ void mirror(double *cells, int row, int rows, int margin, int depth)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows * depth) return;
    int edge = i / depth * row + margin;
    cells[%s] = cells[edge + i %% depth];
}
void mirror_all(double *cells, int row, int rows, int margin, int depth)
{
    mirror<<<(rows * depth + 255) / 256, 256>>>(cells, row, rows, margin, depth);
}
"""


def test_rows_that_a_wide_stride_keeps_apart_do_not_race():
    assert not alarms(BORDER % "edge - 1 - i % depth", "data-race")


def test_a_race_within_a_row_stays_for_any_stride():
    assert alarms(BORDER % "edge + 1 + i % depth", "data-race")


def test_a_block_that_a_loop_fits_to_an_odd_size_may_have_one_thread():
    text = """
    __global__ void first_row(float *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1.0f; }
    void fill(unsigned width, unsigned height)
    {
        float *out;
        cudaMalloc(&out, width * height * sizeof(float));
        unsigned threads = 1;
        while ((width & threads) == 0) threads <<= 1;
        threads = min(threads, 64u);
        first_row<<<width / threads, threads>>>(out);
    }
    """
    assert not alarms(text, "unused-dimension")


FACES = """
struct Mesh { int cells; };
float *reserve(int count);
__global__ void clear(float *faces, int cells)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > cells) return;
    faces[i] = 0.0f;
}
void clear_all(Mesh mesh) { clear<<<mesh.cells / 256 + 1, 256>>>(reserve(%s), mesh.cells); }
"""


def test_a_field_that_the_host_adds_one_to_is_a_last_index():
    assert not alarms(FACES % "mesh.cells + 1", "out-of-bounds")
    assert alarms(FACES % "mesh.cells", "out-of-bounds")


def test_a_block_size_in_a_nested_struct_that_is_defined_outside_is_not_guessed():
    text = """
    struct Solver { struct Sizes; void run(float *out); };
    struct Solver::Sizes { enum { THREADS = 64 }; };
    __global__ void stage(float *out)
    {
        __shared__ float staged[Solver::Sizes::THREADS - %d];
        staged[threadIdx.x] = 1.0f;
        out[threadIdx.x] = staged[threadIdx.x];
    }
    void Solver::run(float *out) { stage<<<1, Sizes::THREADS>>>(out); }
    """
    assert not alarms(text % 0, "out-of-bounds")
    assert alarms(text % 1, "out-of-bounds")
