from tests.support.runs import SAXPY

SCALE = """
__global__ void scale(int rows, int columns, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < columns && y < rows) out[y * columns + x] = 2 * in[y * columns + x];
}
"""


def test_the_host_launch_gives_shape_scalars_and_sizes(bench):
    result = bench.run(f"""{SCALE}
        int main() {{
            float *a, *b;
            cudaMalloc(&a, 30 * 50 * sizeof(float));
            cudaMalloc(&b, 30 * 50 * sizeof(float));
            scale<<<dim3(4, 2), dim3(16, 16)>>>(30, 50, a, b);
        }}""")
    assert result.launch_text == (
        "run <<<dim3((columns + 15) / 16, (rows + 15) / 16), dim3(16, 16)>>>"
        "(rows = 30, columns = 50, in = random(rows * columns), out = empty(rows * columns))"
    )
    assert "line 11" in result.origin
    source, target = result.buffers
    assert (result.status, target.unwritten, target.sum) == ("ok", 0, 2 * source.sum)
    assert (target.picture.width, target.picture.height) == (50, 30)


def test_a_lone_kernel_gets_awkward_sizes(bench):
    result = bench.run(SCALE)
    rows, columns = result.launch.arguments[:2]
    assert rows != columns and rows % result.launch.block[1] and columns % result.launch.block[0]
    assert (result.status, result.buffers[1].unwritten) == ("ok", 0)


def test_the_chosen_launch_reads_back_as_a_comment(cpu):
    text = """
        struct Span { float *data; int size; };
        __constant__ float weights[3];
        template <int N = 2> __global__ void k(int, Span span, float2 shift) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < span.size) span.data[i] = N * weights[i % 3] + shift.y;
        }"""
    chosen = cpu.plan(text)
    written = cpu.plan(text.replace("template", f"// warplens: {chosen.launch_text}\ntemplate"))
    assert written.launch == chosen.launch
    assert [buffer.name for buffer in chosen.launch.buffers] == ["span.data", "weights"]


def test_a_large_host_launch_is_simulated_at_a_smaller_size(cpu):
    result = cpu.run(SAXPY.read_text().replace("// warplens:", "//").replace("1 << 20", "1 << 24"))
    assert (result.status, result.buffers[0].count, result.launch.block) == ("ok", 1000, (256, 1, 1))
    assert "too large" in result.origin


def test_a_kernel_with_no_guards_gets_round_sizes_and_a_grid_that_fills_them(cpu):
    result = cpu.run("""
        __global__ void product(int n, const float *a, const float *b, float *c) {
            int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
            float sum = 0;
            for (int i = 0; i < n; i++) sum += a[y * n + i] * b[i * n + x];
            c[y * n + x] = sum;
        }""")
    n, c = result.launch.arguments[0], result.buffers[2]
    assert (result.status, n % 16, c.count, c.unwritten) == ("ok", 0, n * n, 0)


def test_a_wrapper_gives_related_arguments(cpu):
    result = cpu.run("""
        __global__ void twice(int pairs, int total, float *y) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < pairs) y[total - 1 - 2 * i] = y[2 * i];
        }
        void wrapper(int n, float *y) { twice<<<(n + 95) / 96, 96>>>(n, 2 * n, y); }""")
    pairs, total, _ = result.launch.arguments
    assert (result.status, total, result.launch.block[0]) == ("ok", 2 * pairs, 96) and pairs % 96


def test_a_tiled_kernel_with_no_guards_gets_unequal_sizes(cpu):
    result = cpu.run("""
        __global__ void product(int rows, int columns, int depth, const float *a, const float *b, float *c) {
            int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
            float sum = 0;
            for (int i = 0; i < depth; i++) sum += a[y * depth + i] * b[i * columns + x];
            c[y * columns + x] = sum;
        }""")
    rows, columns, depth = result.launch.arguments[:3]
    assert (result.status, len({rows, columns, depth}), result.buffers[2].unwritten) == ("ok", 3, 0)
    assert [buffer.count for buffer in result.buffers] == [rows * depth, depth * columns, rows * columns]
