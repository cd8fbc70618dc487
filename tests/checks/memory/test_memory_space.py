import pytest

from tests.support.host import after_fix, cases, holds

RULE = "memory-space"


@cases("""
    # malloc
    float *h = (float *)malloc(BYTES);
    «ones<<<1, N>>>(h, N)»;
    => error: `h` is host memory from `malloc`

    # a constant of the host
    const float WEIGHTS[4] = {1, 2, 3, 4};
    ---
    «move<<<1, 4>>>(on_device(), WEIGHTS)»;
    => `WEIGHTS` is a host variable

    # a reference
    __global__ void count(int &total) { total = 1; }
    ---
    int total;
    «count<<<1, 1>>>(total)»;
    => through the reference `total`

    # inside an argument
    struct View { float *p; }; __global__ void first(View v) { v.p[0] = 1; }
    ---
    auto h = std::make_unique<float[]>(N);
    «first<<<1, 1>>>(View{h.get()})»;
    => inside `v`

    # inside a copied struct
    struct View { int n; float *p; }; __global__ void first(View *v) { v->p[0] = 1; }
    ---
    View h{N, new float[N]}, *d; cudaMalloc(&d, sizeof h); cudaMemcpy(d, &h, sizeof h, H2D);
    «first<<<1, 1>>>(d)»;
    => inside `d`

    # inside a managed struct
    struct View { float *p; }; __global__ void first(View *v) { v->p[0] = 1; }
    ---
    View *v; cudaMallocManaged(&v, sizeof *v); v->p = (float *)malloc(BYTES);
    «first<<<1, 1>>>(v)»;
    => inside `v`

    # a copied table of the host's rows
    __global__ void rows(float **r) { r[blockIdx.x][threadIdx.x] = 0; }
    ---
    float **h = new float *[100], **d; for (int i = 0; i < 100; i++) h[i] = new float[N];
    cudaMalloc(&d, 800); cudaMemcpy(d, h, 800, H2D);
    «rows<<<100, N>>>(d)»;
    => inside `d`

    # a table on the host
    __global__ void rows(float **r) { r[blockIdx.x][threadIdx.x] = 0; }
    ---
    float *r[2] = {on_device(), on_device()};
    «rows<<<2, N>>>(r)»;
    => as `r`

    # a lambda's this
    template <class F> __global__ void each(F f) { f(threadIdx.x); }
    struct Op { float *p; void run() { «each<<<1, N>>>([=] __device__(int i) { p[i] = 0; })»; } };
    ---
    Op op{on_device()}; op.run();
    => as a lambda's `this`

    # this
    struct Op; __global__ void apply(Op *op);
    struct Op { float *p; void run() { «apply<<<1, 1>>>(this)»; } };
    __global__ void apply(Op *op) { op->p[0] = 0; }
    ---
    Op op{on_device()}; op.run();
    => `op` is a host variable

    # a launch of unknown shape
    float h[N];
    «move<<<grid_for(N), block_for(N)>>>(on_device(), h)»;
    => the kernel uses it on line

    # Thrust's device policy
    float h[N]; cudaSetDevice(0);
    «thrust::sort(thrust::device, h, h + N)»;
    => runs on the device

    # read on the host
    float *d = on_device(); printf("%f", «d[0]»);
    => The host reads `d`, which is device memory

    # allocated into a struct on the device
    struct View { float *p; };
    ---
    View *v; cudaMalloc(&v, sizeof *v);
    «cudaMalloc(&v->p, BYTES)»;
    => The host writes `v`

    # an algorithm of the host
    float *d = on_device();
    «thrust::sort(d, d + N)»;
    => The host writes `d`

    # memcpy
    float h[N];
    «memcpy(h, on_device(), BYTES)»;
    => The host reads

    # a pointer in place of its address in a launch's table
    float *d = on_device(); int n = N; void *args[] = {d, &n};
    «cudaLaunchKernel((void *)ones, 1, N, args, 0, 0)»;
    => The host reads `d`

    # cudaMemset on the host
    float h[N];
    «cudaMemset(h, 0, BYTES)»;
    => or use `memset`

    # the address of the device's pointer
    float h[N], *d = on_device();
    «cudaMemcpy(&d, h, BYTES, H2D)»;
    => `&d` is the address of a pointer

    # the address of the host's pointer
    float *h = new float[N];
    «cudaMemcpy(&h, on_device(), BYTES, D2H)»;
    => Pass `h`

    # the address of a vector
    std::vector<float> h(N);
    «cudaMemcpy(on_device(), &h, BYTES, H2D)»;
    => its elements lie elsewhere

    # the address to cudaFree
    float *d = on_device();
    «cudaFree(&d)»;
    => Pass `d`

    # no address to cudaMalloc
    float *d;
    «cudaMalloc((void **)d, BYTES)»;
    => with `&`
""")
def test_reports(case):
    assert holds(case, RULE)


@cases("""
    # every kind that the device reaches
    ones<<<1, N>>>(on_device(), N); ones<<<1, N>>>(managed(), N); ones<<<1, N>>>(pinned(), N);

    # registered memory
    float *h = (float *)malloc(BYTES); cudaHostRegister(h, BYTES, 0); ones<<<1, N>>>(h, N);

    # a caller's pointer
    void run(float *v) { v[0] = 1; ones<<<1, N>>>(v, N); }
    ---

    # another allocator
    std::vector<float, Managed<float>> v(N); ones<<<1, N>>>(v.data(), N);

    # an operator new
    struct Shared { void *operator new(size_t n) { void *p; cudaMallocManaged(&p, n); return p; } };
    struct Cell : Shared { float x; }; __global__ void set(Cell &c) { c.x = 1; }
    ---
    Cell *c = new Cell; set<<<1, 1>>>(*c);

    # a host pointer that the kernel leaves alone
    struct Both { float *host, *device; }; __global__ void first(Both b) { b.device[0] = 1; }
    ---
    first<<<1, 1>>>(Both{new float[N], on_device()});

    # a deep copy
    struct View { int n; float *p; }; __global__ void first(View *v) { v->p[0] = 1; }
    ---
    View h{N, new float[N]}, *d; cudaMalloc(&d, sizeof h); cudaMemcpy(d, &h, sizeof h, H2D);
    float *p = on_device(); cudaMemcpy(&d->p, &p, sizeof p, H2D); first<<<1, 1>>>(d);

    # a deep copy of many
    struct View { float *p; }; __global__ void first(View *v) { v[blockIdx.x].p[0] = 1; }
    ---
    View h[100], *d; for (int i = 0; i < 100; i++) h[i].p = new float[N];
    cudaMalloc(&d, sizeof h); cudaMemcpy(d, h, sizeof h, H2D);
    for (int i = 0; i < 100; i++) { float *p = on_device(); cudaMemcpy(&d[i].p, &p, sizeof p, H2D); }
    first<<<100, 1>>>(d);

    # a kernel that mends the pointer
    struct View { float *p; }; __global__ void first(View *v) { v->p[0] = 1; }
    __global__ void point(View *v, float *p) { v->p = p; }
    ---
    View h{new float[N]}, *d; cudaMalloc(&d, sizeof h); cudaMemcpy(d, &h, sizeof h, H2D);
    point<<<1, 1>>>(d, on_device()); first<<<1, 1>>>(d);

    # captures by name
    template <class F> __global__ void each(F f) { f(threadIdx.x); }
    ---
    float *d = on_device(), w[2] = {1, 2}; int k = 1;
    each<<<1, N>>>([d, w, k] __device__(int i) { d[i] = w[k]; });

    # a captured copy of the object
    template <class F> __global__ void each(F f) { f(threadIdx.x); }
    struct Op { float *p; void run() { each<<<1, N>>>([=, *this] __device__(int i) { p[i] = 0; }); } };
    ---
    Op op{on_device()}; op.run();

    # a flag that picks the memory
    bool gpu = argc > 1; float *p; if (gpu) p = on_device(); else p = new float[N];
    if (gpu) ones<<<1, N>>>(p, N); else p[0] = 1;

    # addresses and sizes on the device
    struct S { int n; float a[4]; };
    ---
    S *s; cudaMalloc(&s, sizeof *s); float *d = on_device(), h[4];
    cudaMemcpy(s->a, h, sizeof s->a, H2D); cudaMemset(&s->n, 0, sizeof(s->n)); ones<<<1, 1>>>(&d[8], 1);
    printf("%p", d); float &r = d[1]; cudaMemcpy(h, &r, 4, D2H);

    # Thrust
    thrust::device_vector<float> v(N); v[0] = 1; float x = v[1]; float *d = thrust::raw_pointer_cast(&v[0]);
    thrust::sort(thrust::device, d, d + N); thrust::device_ptr<float> p(d); thrust::fill(p, p + N, x);
    x = *p + p[1]; ones<<<1, N>>>(d, N);

    # a pointer that is fetched
    float **table, *row; cudaMalloc(&table, 8); cudaMemcpy(&row, table, sizeof row, D2H);

    # a launch's table
    float *d = on_device(); int n = N; void *args[] = {(void *)&d, (void *)&n};
    cudaLaunchKernel((void *)ones, 1, N, args, 0, 0);

    # a pointer to the pointer
    void get(float **out) { cudaMalloc((void **)out, BYTES); }
    ---
    float *d; get(&d);

    # a constant that device code names
    constexpr float SCALE = 2; struct Op { float s; };
    __global__ void apply(float *v, Op op) { v[0] = op.s * SCALE; }
    const Op OP = {3};
    ---
    apply<<<1, 1>>>(on_device(), OP);
""")
def test_stays_quiet(case):
    assert not holds(case, RULE)


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ("float *d = on_device(); cudaMemset(&d, 0, BYTES);", "cudaMemset(d, 0, BYTES);\n"),
        ("float *d; cudaMalloc((void **)d, BYTES);", "(void **)&d"),
        ("std::vector<float> h(N); cudaMemcpy(&h, on_device(), BYTES, D2H);", "cudaMemcpy(h.data(),"),
    ],
)
def test_fixes(case, wanted):
    assert wanted in after_fix(case, RULE)
