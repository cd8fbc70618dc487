"""Small programs with a `main` that hand data over, rightly and wrongly, judged by `check`."""

import pytest

from tests.support.bugs import alarms
from tests.support.rules import mended, report

DEVICE, BLOCK, NONE = "__threadfence();", "__threadfence_block();", ""
# The launch, and the number of a thread among those that take part.
LEVELS = {
    "blocks": ("%d, 1", "blockIdx.x"),
    "warps": ("1, %d * 32 - 31", "threadIdx.x % 32 ? -1 : threadIdx.x / 32"),
    "lanes": ("1, %d", "threadIdx.x"),
}


def program(level, *sides, data="volatile int", before=""):
    shape, who = LEVELS[level]
    branches = "\n    else ".join(f"if (who == {index}) {{\n{side}\n}}" for index, side in enumerate(sides))
    return f"""{before}
__device__ int flag, other, sink;
__global__ void k({data} *data)
{{
    int who = {who};
    {branches}
}}
int main()
{{
    int *data;
    cudaMalloc(&data, 16);
    cudaMemset(data, 0, 16);
    k<<<{shape % len(sides)}>>>(data);
    cudaFree(data);
}}
"""


def verdict(text, **settings):
    found = report(text, solves=True, **settings)
    rules = sorted({each.rule for each in alarms(found)})
    assert rules or found.kernels[0].analysis == "complete", found.kernels[0].reason
    return " ".join(rules)


def give(fence, access="data[0] = 1;", flag="flag", scope=""):
    return f"{access} {fence} atomicExch{scope}(&{flag}, 1);"


def take(fence, access="sink = data[0];", flag="flag", scope=""):
    return f"while (atomicAdd{scope}(&{flag}, 0) == 0) {{}}\n{fence} {access}"


def locked(access, enter=DEVICE, leave=DEVICE, scope="", lock="flag"):
    spin = f"while (atomicCAS{scope}(&{lock}, 0, 1)) {{}}"
    return f"{spin}\n{enter} {access} {leave} atomicExch{scope}(&{lock}, 0);"


ONE, TWO = "data[0] = 1;", "data[0] = 2;"
ORDER, RACE = "memory-order", "data-race"
CASES = {
    "flag": ("blocks", give(DEVICE), take(DEVICE), ""),
    "flag, reader first": ("blocks", take(DEVICE), give(DEVICE), ""),
    "flag among lanes, reader first": ("lanes", take(BLOCK), give(BLOCK), ""),
    "flag, volatile data and no acquire": ("blocks", give(DEVICE), take(NONE), ""),
    "flag, block fences in a block": ("warps", take(BLOCK), give(BLOCK), ""),
    "flag, block atomics in a block": ("warps", give(BLOCK, scope="_block"), take(BLOCK, scope="_block"), ""),
    "flag, system fence": ("blocks", give("__threadfence_system();"), take(DEVICE), ""),
    "flag, no release": ("blocks", take(DEVICE), give(NONE), ORDER),
    "flag, no release in a block": ("warps", give(NONE), take(BLOCK), ORDER),
    "flag, block release": ("blocks", give(BLOCK), take(DEVICE), ORDER),
    "flag, block acquire": ("blocks", give(DEVICE), take(BLOCK), ORDER),
    "flag, block store": ("blocks", give(DEVICE, scope="_block"), take(DEVICE), ORDER),
    "flag, block poll": ("blocks", give(DEVICE), take(DEVICE, scope="_block"), ORDER),
    "flag, fence too early": ("blocks", DEVICE + give(NONE), take(DEVICE), ORDER),
    "flag, read after the fence": (
        "blocks",
        give("", f"{ONE} {DEVICE} sink = data[0];"),
        take(DEVICE, TWO),
        ORDER,
    ),
    "flag, read before the fence": ("blocks", give(DEVICE, f"{ONE} sink = data[0];"), take(DEVICE, TWO), ""),
    "flag, data after it": ("blocks", give(DEVICE, "") + ONE, take(DEVICE), RACE),
    "flag, read before the wait": ("blocks", give(DEVICE), "sink = data[0];" + take(DEVICE, ""), RACE),
    "flag, not waited for": ("blocks", give(DEVICE), f"atomicAdd(&flag, 0); {DEVICE} {TWO}", RACE),
    "flag, tested": ("blocks", give(DEVICE), f"if (atomicAdd(&flag, 0)) {{ {DEVICE} {TWO} }}", ""),
    "flag, tested too soon": ("blocks", f"if (atomicAdd(&flag, 0)) {{ {DEVICE} {TWO} }}", give(NONE), ORDER),
    "flag, volatile": ("warps", f"while (!data[1]) {{}} {BLOCK} {TWO}", f"{ONE} {BLOCK} data[1] = 1;", ""),
    "flag, volatile and no fence": ("blocks", f"while (!data[1]) {{}} {TWO}", f"{ONE} data[1] = 1;", ORDER),
    "flag, never set": ("blocks", give(DEVICE, "", "other"), take(DEVICE), "deadlock"),
    "chain": ("blocks", take(DEVICE, TWO, "other"), take(DEVICE, give("", "", "other")), give(DEVICE), ""),
    "chain, broken": (
        "blocks",
        give(BLOCK),
        take(DEVICE, give("", "", "other")),
        take(DEVICE, TWO, "other"),
        ORDER,
    ),
    "lock": ("blocks", locked(ONE), locked(TWO), ""),
    "lock of a block": ("warps", *(locked(x, BLOCK, BLOCK, "_block") for x in (ONE, TWO)), ""),
    "lock, mixed scopes in a block": ("warps", locked(ONE), locked(TWO, BLOCK, BLOCK, "_block"), ""),
    "lock, first has no release": ("blocks", locked(ONE, leave=NONE), locked(TWO), ORDER),
    "lock, second has no release": ("blocks", locked(ONE), locked(TWO, leave=NONE), ORDER),
    "lock, first has no acquire": ("warps", locked(ONE, enter=NONE), locked(TWO), ORDER),
    "lock, second has no acquire": ("blocks", locked(ONE), locked(TWO, enter=NONE), ORDER),
    "lock, block fences": ("blocks", locked(ONE, BLOCK, BLOCK), locked(TWO, BLOCK, BLOCK), ORDER),
    "lock, block atomics": ("blocks", locked(ONE, scope="_block"), locked(TWO, scope="_block"), ORDER),
    "lock, one side only": ("blocks", locked(ONE), TWO, RACE),
    "lock, two of them": ("warps", locked(ONE), locked(TWO, lock="other"), RACE),
    "lock, access after it": ("blocks", locked(ONE), locked("") + TWO, RACE),
    "lock, access before it": ("blocks", ONE + locked(""), locked(TWO), RACE),
    "lock, plain unlock": (
        "blocks",
        locked(ONE),
        f"while (atomicCAS(&flag, 0, 1)); {DEVICE} flag = 0;",
        RACE,
    ),
    "lock, never given back": ("blocks", locked(ONE), "while (atomicCAS(&flag, 0, 1)) {}", "deadlock"),
    "atomics": ("blocks", "atomicExch(&flag, 1);", "atomicAdd_system(&flag, 2);", ""),
    "atomics of a block": ("warps", "atomicExch_block(&flag, 1);", "atomicExch(&flag, 2);", ""),
    "atomics, one too narrow": ("blocks", "atomicExch_block(&flag, 1);", "atomicExch(&flag, 2);", ORDER),
    "atomics, narrow but in turn": (
        "blocks",
        give(DEVICE, "atomicAdd_block(&other, 1);"),
        take(DEVICE, "atomicAdd_block(&other, 1);"),
        "",
    ),
    "atomic and store": ("warps", "atomicExch((int *)data, 1);", TWO, RACE),
    "atomic and read": ("blocks", "sink = flag;", "atomicExch(&flag, 2);", RACE),
    "a look before an atomic": ("blocks", "if (flag < 3) atomicMax(&flag, 3);", "atomicMax(&flag, 2);", ""),
    "a look before a swap": ("blocks", *["int old = flag; atomicCAS(&flag, old, old + 1);"] * 2, ""),
    "a flag that says to stop": ("blocks", "if (!data[0]) sink = 1;", ONE, ""),
    "stores of one value": ("blocks", ONE, ONE, ""),
}


@pytest.mark.parametrize("name", CASES)
def test_a_hand_over_with_intrinsics(name):
    level, *sides, wanted = CASES[name]
    assert verdict(program(level, *sides)) == wanted


@pytest.mark.parametrize(("level", "wanted"), [("blocks", ORDER), ("warps", "")])
def test_plain_data_from_another_block_needs_an_acquire(level, wanted):
    text = program(level, give(DEVICE), take(NONE), data="int")
    assert verdict(text) == wanted
    assert [each.rule for each in report(text, ORDER, solves=True).findings] == [ORDER]


@pytest.mark.parametrize(
    "name", ["flag, no release", "flag, block release", "lock, second has no acquire", "lock, block atomics"]
)
def test_the_fixes_end_it(name):
    level, *sides, _ = CASES[name]
    assert verdict(mended(program(level, *sides), ORDER, solves=True)) == ""


def test_a_keystroke_runs_nothing_exactly():
    found = report(program("blocks", give(NONE), take(DEVICE)), sweep=False)
    assert (alarms(found), found.kernels[0].analysis) == ([], "partial")


def flag_of(scope):
    return f"cuda::atomic_ref<int, cuda::thread_scope_{scope}>(flag)"


@pytest.mark.parametrize(
    ("scope", "store", "load", "wanted"),
    [
        ("device", "store(1, cuda::memory_order_release)", "load(cuda::std::memory_order_acquire)", ""),
        ("system", "store(1)", "load()", ""),
        ("device", "fetch_add(1, cuda::memory_order_acq_rel)", "exchange(0)", ""),
        ("device", "store(1, cuda::memory_order_relaxed)", "load(cuda::memory_order_acquire)", ORDER),
        ("device", "store(1, cuda::memory_order_release)", "load(cuda::memory_order_relaxed)", ORDER),
        ("block", "store(1)", "load()", ORDER),
    ],
)
def test_a_hand_over_with_atomic_ref(scope, store, load, wanted):
    reader, writer = (
        f"while ({flag_of(scope)}.{load} == 0) {{}} sink = *data;",
        f"{ONE} {flag_of(scope)}.{store};",
    )
    assert verdict(program("blocks", reader, writer, data="int", before="#include <cuda/atomic>")) == wanted


@pytest.mark.parametrize(
    ("declared", "enter", "leave", "wanted"),
    [
        ("cuda::binary_semaphore<cuda::thread_scope_device> it(1)", "it.acquire();", "it.release();", ""),
        ("cuda::binary_semaphore<cuda::thread_scope_block> it(1)", "it.acquire();", "it.release();", ORDER),
        ("cuda::std::atomic_flag it", "while (it.test_and_set()) {}", "it.clear();", ""),
        (
            "cuda::atomic<int, cuda::thread_scope_device> it",
            "int free = 0; while (!it.compare_exchange_weak(free, 1, cuda::memory_order_relaxed)) free = 0;"
            "cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);",
            "it = 0;",
            "",
        ),
        (
            "cuda::std::atomic<int> it",
            "while (it.exchange(1, cuda::memory_order_relaxed)) {}",
            "it = 0;",
            ORDER,
        ),
    ],
)
def test_a_lock_of_libcudacxx(declared, enter, leave, wanted):
    side = f"{enter} *data += 1; {leave}"
    assert verdict(program("blocks", side, side, data="int", before=f"__device__ {declared};")) == wanted


@pytest.mark.parametrize(("order", "wanted"), [("release", ""), ("relaxed", ORDER)])
def test_a_hand_over_in_ptx(order, wanted):
    load = 'int v; do asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(v) : "l"(&flag)); while (!v);'
    store = f'asm volatile("st.{order}.gpu.b32 [%0], 1;" :: "l"(&flag));'
    assert verdict(program("blocks", load + TWO, ONE + store, data="int")) == wanted


STEALING = """
__global__ void work(int *next, int *end, const float *items, float *done)
{
    __shared__ int taken;
    for (int turn = 0; turn < gridDim.x;) {
        int owner = (blockIdx.x + turn) %% gridDim.x;
        if (threadIdx.x == 0) taken = turn ? atomicAdd(&next[owner], 32) : atomicAdd%s(&next[owner], 32);
        __syncthreads();
        int first = taken;
        %s
        if (first < 128) done[owner * 128 + first + threadIdx.x] = items[owner * 128 + first + threadIdx.x];
        else turn++;
    }
}
void run(int *end, const float *items, float *done)
{
    int *next;
    cudaMalloc(&next, 6 * sizeof(int));
    cudaMemset(next, 0, 6 * sizeof(int));
    work<<<6, 32>>>(next, end, items, done);
}"""
GRID_BARRIER = """
__device__ volatile unsigned arrived;
__global__ void shift(float *values, int blocks)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 1; round <= 3; round++) {
        values[round %% 2 * 65536 + i] = values[(round + 1) %% 2 * 65536 + (i + 70) %% (blocks * 64)] + 1;
        %s
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd((unsigned *)&arrived, 1);
            while (arrived < round * blocks) {}
            __threadfence();
        }
        __syncthreads();
    }
}
void run(float *values) { shift<<<%s, 64>>>(values, %s); }"""
ROW_LOCKS = """
__global__ void add_rows(int *locks, volatile float *matrix, const float *part)
{
    int row = (blockIdx.x + threadIdx.x / 32) %% 3, lane = threadIdx.x %% 32;
    if (lane == 0) { while (atomicCAS(&locks[row], 0, 1)) {} __threadfence(); }
    __syncwarp();
    matrix[row * 32 + lane] += part[blockIdx.x * 64 + threadIdx.x];
    %s
    if (lane == 0) atomicExch(&locks[row], 0);
}
void run(int *locks, float *matrix, const float *part) { add_rows<<<4, 64>>>(locks, matrix, part); }"""
PROGRAMS = {
    "work stealing": (STEALING % ("", "__syncthreads();"), ""),
    "work stealing, own queue too narrow": (STEALING % ("_block", "__syncthreads();"), ORDER),
    "a barrier of blocks": (GRID_BARRIER % ("__syncthreads();", 4, 4), ""),
    "a barrier of many blocks": (GRID_BARRIER % ("__syncthreads();", 1024, 1024), ""),
    "a barrier that waits for one too many": (GRID_BARRIER % ("__syncthreads();", 4, 5), "deadlock"),
    "a barrier that leaves warps behind": (GRID_BARRIER % ("", 4, 4), RACE),
    "locks of rows": (ROW_LOCKS % "__threadfence(); __syncwarp();", ""),
    "locks of rows, block fence": (ROW_LOCKS % "__threadfence_block(); __syncwarp();", ORDER),
    "locks of rows, given back early": (ROW_LOCKS % "__threadfence();", RACE),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program(name):
    text, wanted = PROGRAMS[name]
    assert verdict(text) == wanted


@pytest.mark.parametrize(
    "host",
    [
        "void run(int *flag) { wait<<<2, 32>>>(flag); }",
        "int main() { int *flag; cudaMallocManaged(&flag, 4); *flag = 0; wait<<<1, 1>>>(flag); *flag = 1; }",
        """int main() { int *flag; cudaStream_t one, two; cudaStreamCreate(&one); cudaStreamCreate(&two);
        cudaMalloc(&flag, 4); cudaMemset(flag, 0, 4);
        wait<<<1, 1, 0, one>>>(flag); cudaMemsetAsync(flag, 1, 4, two); }""",
        "",
    ],
)
def test_a_wait_that_may_be_ended_from_outside_stays_a_gap(host):
    found = report(
        "__global__ void wait(volatile int *flag) { while (!*flag) {} }" + host, "deadlock", solves=True
    )
    assert (found.findings, found.kernels[0].analysis) == ((), "partial")


@pytest.mark.parametrize(
    ("between", "severities"),
    [("", ["warning"]), ("cudaMemset(count, 0, 4);", []), ("clear<<<1, 1>>>(count);", [])],
)
def test_a_ticket_has_to_be_set_back_before_the_next_launch(between, severities):
    text = f"""
    __global__ void clear(int *count) {{ *count = 0; }}
    __global__ void k(int *count, int *out) {{ if (atomicAdd(count, 1) == gridDim.x - 1) *out += 1; }}
    void run(int *out) {{
        int *count; cudaMalloc(&count, 4); cudaMemset(count, 0, 4);
        for (int i = 0; i < 3; i++) {{ k<<<4, 1>>>(count, out); {between} }}
    }}"""
    assert [each.severity for each in report(text, "last-block", solves=True).findings] == severities


@pytest.mark.parametrize(("scope", "wanted"), [("", []), ("_block", [ORDER])])
def test_a_kernel_runs_on_what_an_earlier_one_sets_up(scope, wanted):
    text = f"""
    __global__ void deal(int *counts) {{ counts[threadIdx.x] = 40; }}
    __global__ void k(const int *counts, const int *from, const int *to, int *labels, int *next) {{
        for (int e; (e = atomicAdd(&next[blockIdx.x], 1)) < counts[blockIdx.x];)
            if (from[e] != to[e]) atomicMin{scope}(&labels[to[e]], from[e]);
    }}
    void run(int *from, int *to, int *labels) {{
        int *counts, *next; cudaMalloc(&counts, 16); cudaMalloc(&next, 16); cudaMemset(next, 0, 16);
        deal<<<1, 4>>>(counts);
        k<<<4, 32>>>(counts, from, to, labels, next);
    }}"""
    assert [each.rule for each in report(text, ORDER, RACE, solves=True).findings] == wanted


@pytest.mark.parametrize(("test", "wanted"), [("first == last", []), ("true", [ORDER])])
def test_a_narrow_atomic_is_tried_with_sizes_that_split_its_rows(test, wanted):
    text = f"""
    __global__ void k(float *sums, int rows, int width) {{
        int i = blockIdx.x * 1024 + threadIdx.x, row = i / width;
        int first = row * width / 1024, last = (row * width + width - 1) / 1024;
        if (i >= rows * width) return;
        if ({test}) atomicAdd_block(&sums[row], 1); else atomicAdd(&sums[row], 1);
    }}
    void run(float *sums, int rows, int width) {{
        k<<<(rows * width + 1023) / 1024, 1024>>>(sums, rows, width);
    }}"""
    assert [each.rule for each in report(text, ORDER, solves=True).findings] == wanted


SIGNS_OFF = """__device__ int count, done;
__global__ void k(const float *x) { if (threadIdx.x %% 32 == 0) atomicAdd(&count, 1); __threadfence(); %s
    if (threadIdx.x == 0 && atomicAdd(&done, 1) == gridDim.x - 1) { atomicMin(&count, 9); done = 0; } }
void run(float *x) { k<<<8, 64>>>(x); }"""
HISTOGRAM = """__global__ void k(const float *x, float *out) { __shared__ float bins[32];
    bins[threadIdx.x] = 0; %s
    if (x[threadIdx.x] > 0) atomicAdd(&bins[(int)sinf(x[threadIdx.x]) & 31], 1);
    __syncwarp(); out[threadIdx.x] = bins[threadIdx.x]; }
void run(float *x, float *out) { k<<<1, 32>>>(x, out); }"""
STEPS = """__global__ void k(const float *x, int *bad, int n, int step) {
    int i = (blockIdx.x * 512 + threadIdx.x) * step; %s if (i < n && x[i] < 0) *bad = 1; }
void run(float *x, int *bad, int n, int step) {
    k<<<((n + step - 1) / step + 511) / 512, 512>>>(x, bad, n, step); }"""
SHUFFLE = """__device__ int up(int x, unsigned mask) { int y;
    asm("shfl.sync.up.b32 %%0, %%1, 1, 0, %%2;" : "=r"(y) : "r"(x), "r"(%s)); return y; }"""


@pytest.mark.parametrize(
    ("text", "wrong", "right", "rule"),
    [
        (SIGNS_OFF, "", "__syncthreads();", RACE),
        (HISTOGRAM, "", "__syncwarp();", "warp-synchronous"),
        (STEPS, "if (i == 0) *bad = 0; __syncthreads();", "", RACE),
        (SHUFFLE, "x", "mask", "warp-mask"),
    ],
    ids=["a block signs off early", "bins are still being cleared", "a flag is cleared late", "no mask"],
)
def test_a_fault_and_its_cure(text, wrong, right, rule):
    assert [each.rule for each in alarms(report(text % wrong, solves=True))] == [rule]
    assert alarms(report(text % right, solves=True)) == []


@pytest.mark.parametrize(("inside", "after", "wanted"), [("POP", "", ""), ("", "POP", RACE)])
def test_a_stack_whose_top_the_caller_supplies_needs_its_lock(inside, after, wanted):
    text = f"""
    #define POP items[at] = blockIdx.x;
    __global__ void k(int *lock, volatile int *top, volatile int *items) {{
        while (atomicCAS(lock, 0, 1)) {{}}
        __threadfence(); int at = *top; {inside} __threadfence();
        atomicExch(lock, 0); {after}
    }}
    void run(int *lock, int *top, int *items) {{ k<<<4, 1>>>(lock, top, items); }}"""
    assert verdict(text) == wanted
