import pytest

from tests.support.host import after_fix, cases, holds

RULE = "launch-config"


@cases("""
    # too many threads
    «ones<<<1, 2048>>>(on_device(), N)»;
    => error: The block has 2048 threads, but sm_80 allows 1024

    # too many in all
    dim3 block(32, 32, 2);
    «ones<<<1, block>>>(on_device(), N)»;
    => 32 x 32 x 2 = 2048 threads

    # too deep
    «ones<<<1, dim3(1, 1, 128)>>>(on_device(), N)»;
    => `blockDim.z` is 128, but sm_80 allows 64

    # a caller's value
    void run(int rows) { «ones<<<dim3(1, rows), 32>>>(on_device(), N)»; }
    ---
    run(100); run(70000);
    => `gridDim.y` is 70000, but sm_80 allows 65535, so the kernel never runs. Seen with the call on line

    # a default that the user can override
    int threads = 4096; if (argc > 1) threads = atoi(argv[1]);
    «ones<<<1, threads>>>(on_device(), N)»;
    => warning: The block has 4096 threads

    # a constant block beside a sampled grid
    void run(float *v, int n) { «ones<<<dim3(n / 64), dim3(64, 64)>>>(v, n)»; }
    ---
    => error: The block has 64 x 64

    # the device's limit in each dimension
    cudaDeviceProp p; cudaGetDeviceProperties(&p, 0);
    «ones<<<1, dim3(p.maxThreadsDim[0], p.maxThreadsDim[1])>>>(on_device(), N)»;
    => 1024 x 1024

    # the suggested size in each dimension
    int grid, block; cudaOccupancyMaxPotentialBlockSize(&grid, &block, ones);
    «ones<<<grid, dim3(block, block)>>>(on_device(), N)»;
    => warning: The block has 256 x 256

    # launch bounds of a template
    template <int T> __global__ void __launch_bounds__(T) bounded(float *v) { v[threadIdx.x] = 0; }
    ---
    «bounded<128><<<1, 256>>>(on_device())»;
    => the `__launch_bounds__` of `bounded` allow 128

    # rounded down to nothing
    «ones<<<N / 512, 512>>>(on_device(), N)»;
    => `N / 512` rounds 256 / 512 down

    # an empty vector
    thrust::device_vector<float> v; int blocks = (v.size() + 31) / 32;
    «ones<<<blocks, 32>>>(v.data().get(), v.size())»;
    => `gridDim.x` is 0

    # zero for an unused dimension
    «ones<<<dim3(4, 4, 0), 32>>>(on_device(), N)»;
    => Give an unused dimension the size 1

    # swapped
    «ones<<<256, (1000000 + 255) / 256>>>(on_device(), N)»;
    => The grid comes first

    # swapped, with a block that grows with the data
    void run(float *v, int n) { int threads = 256, blocks = (n + 255) / 256;
    «ones<<<threads, blocks>>>(v, n)»; }
    ---
    => warning: This launches 256 blocks of 4 threads

    # cudaLaunchKernel
    float *d = on_device(); int n = N; void *args[] = {&d, &n};
    «cudaLaunchKernel((void *)ones, dim3(1), dim3(2000), args, 0, 0)»;
    => 2000 threads

    # cudaLaunchKernelEx
    cudaLaunchConfig_t config = {}; config.gridDim.y = 100000; config.blockDim = 64;
    «cudaLaunchKernelEx(&config, ones, on_device(), N)»;
    => `gridDim.y` is 100000

    # a variadic wrapper
    template <class K, class... A> void go(K kernel, dim3 g, dim3 b, A... a) { «kernel<<<g, b>>>(a...)»; }
    ---
    go(ones, 1, 1025, on_device(), N);
    => 1025 threads

    # a virtual method
    struct Op { virtual int threads() const { return 32; } virtual ~Op() {} };
    struct Wide : Op { int threads() const override { return 2048; } };
    ---
    std::unique_ptr<Op> op = std::make_unique<Wide>();
    «ones<<<1, op->threads()>>>(on_device(), N)»;
    => 2048 threads

    # a grid's barrier
    __global__ void all() { auto grid = cooperative_groups::this_grid(); grid.sync(); }
    ---
    «all<<<2, 32>>>()»;
    => cudaLaunchCooperativeKernel
""")
def test_reports(case):
    assert holds(case, RULE)


@cases("""
    # at the limits
    ones<<<dim3(2147483647, 65535, 65535), dim3(16, 1, 64)>>>(on_device(), N);

    # sampled sizes
    void run(float *v, int w, int h) { ones<<<dim3(w, h * 100), dim3(w, h)>>>(v, w); }
    ---

    # a sampled size that rounds down
    void run(float *v, int n) { ones<<<n / 4096, 256>>>(v, n); }
    ---

    # a block that grows with a sampled size
    void run(float *v, int n) { int t = 32; while (t < n * 4) t *= 2; ones<<<1, t>>>(v, n); }
    ---

    # a guarded empty input
    void run(float *v, int n) { if (n == 0) return; ones<<<(n + 31) / 32, 32>>>(v, n); }
    ---
    run(nullptr, 0);

    # capped by the device
    cudaDeviceProp p; cudaGetDeviceProperties(&p, 0);
    ones<<<dim3(1, std::min(100000, p.maxGridSize[1])),
    std::min(4096, p.maxThreadsPerBlock)>>>(on_device(), N);

    # capped by an attribute of the kernel
    cudaFuncAttributes a; cudaFuncGetAttributes(&a, ones);
    int t = 2048; if (t > a.maxThreadsPerBlock) t = a.maxThreadsPerBlock;
    ones<<<1, t>>>(on_device(), N);

    # the occupancy API
    int grid = 0, block = 0; cudaOccupancyMaxPotentialBlockSize(&grid, &block, ones);
    ones<<<grid, block>>>(on_device(), N);

    # zero until it is read
    int n = 0; std::cin >> n; int m = 0; scanf("%d", &m);
    ones<<<n, m>>>(on_device(), N);

    # zero until an argument sets it
    int n = 0; if (argc > 1) n = atoi(argv[1]);
    ones<<<n, 32>>>(on_device(), N);

    # a global that another file sets
    int blocks; void configure();
    ---
    configure(); ones<<<blocks, 32>>>(on_device(), N);

    # a count that comes from the device
    int count = 0; cudaMemcpy(&count, on_device(), sizeof count, D2H);
    ones<<<count, 32>>>(on_device(), N);

    # a count that a loop finds
    int count = 0; float *h = (float *)malloc(BYTES); load(h);
    for (int i = 0; i < N; i++) if (h[i] > 0) count++;
    ones<<<count, 32>>>(on_device(), N);

    # a vector that a loop fills
    std::vector<int> kept; for (int i = 0; i < 1000; i++) if (i % 100 == 50) kept.push_back(i);
    ones<<<kept.size(), 32>>>(on_device(), N);

    # a member that a method sets
    struct Plan { int blocks = 0; void read(); };
    ---
    Plan plan; plan.read(); ones<<<plan.blocks, 32>>>(on_device(), N);

    # few blocks of many threads
    int blocks = 32, threads = 1024; ones<<<blocks, threads>>>(on_device(), N);

    # one block for each of many rows
    void run(float *v, int rows, int threads) { ones<<<rows, threads>>>(v, rows); }
    ---

    # a configuration whose other dimensions default to one
    cudaLaunchConfig_t config{}; config.gridDim.x = 8; config.blockDim.x = 32;
    cudaLaunchKernelEx(&config, ones, on_device(), N);

    # a cooperative launch
    __global__ void all() { cooperative_groups::this_grid().sync(); }
    ---
    cudaLaunchCooperativeKernel((void *)all, 2, 32, nullptr);
""")
def test_stays_quiet(case):
    assert not holds(case, RULE)


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ("ones<<<256, 4000>>>(on_device(), N);", "<<<4000, 256>>>"),
        ("int b = 0; ones<<<b, 32>>>(on_device(), N);", "if (b > 0) ones<<<"),
        (
            "dim3 g(0); if (N) ones<<<g, 32>>>(on_device(), N); else puts(0);",
            "{ if (g.x > 0) ones<<<g, 32>>>(on_device(), N); } else",
        ),
    ],
)
def test_fixes(case, wanted):
    assert wanted in after_fix(case, RULE)


def test_limits_are_those_of_the_architecture():
    holds("«ones<<<1, 1024>>>(on_device(), N)»;\n=> sm_13 allows 512", RULE, arch="sm_13")
