import pytest

from tests.support.bugs import alarms, assert_no_bugs, assert_only, launched
from tests.support.rules import expect, report

S = "__shared__ float s[256]; "
GROUPS = "namespace cg = cooperative_groups;"
TREE = "for (int d = 128; d > 0; d /= 2)"


def test_the_witness_names_both_threads_and_the_other_line():
    (finding,) = expect("""
        __global__ void reverse(float *values)
        {
            __shared__ float staged[256];
            staged[threadIdx.x] = values[threadIdx.x];
            values[threadIdx.x] = staged[255 - threadIdx.x];
            //                    ^^^^^^^^^^^^^^^^^^^^^^^^^ data-race: error: Thread (0,0,0) reads
        }
        void run(float *values) { reverse<<<1, 256>>>(values); }
    """)
    assert "`staged[255]` while thread (255,0,0) writes it on line 4" in finding.message
    assert [each.message for each in finding.related] == ["the other access", "launched here"]


def test_a_kernel_with_no_launch_is_checked():
    expect("""
        __global__ void shift(float *values)
        {
            __shared__ float staged[1025];
            staged[threadIdx.x] = values[threadIdx.x];
            values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
            //                    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ data-race: a sampled launch
        }
    """)


RACES = {
    "lost update": ("out[0] += in[t];", "both update `out[0]`"),
    "different values": ("out[0] = t;", "different values"),
    "next round's write": (
        S + "for (int r = 0; r < 99; r++) { s[t] = in[t] + r; __syncthreads(); out[t] += s[255 - t]; }",
        "`__syncthreads()`",
    ),
    "tree": (S + f"s[t] = in[t]; __syncthreads(); {TREE} if (t < d) s[t] += s[t + d]; out[t] = s[t];", "`s["),
    "scan in place": (
        S + "s[t] = in[t]; __syncthreads();"
        "for (int d = 1; d < 256; d *= 2) { if (t >= d) s[t] += s[t - d]; __syncthreads(); } out[t] = s[t];",
        "`s[",
    ),
    "broadcast": ("__shared__ float v; if (t == 0) v = in[0]; out[t] = v;", "`v`"),
    "flag read at once": ("__shared__ int on; on = 1; if (t == 99) out[0] = on;", "`on`"),
    "warp barrier only": (S + "s[t] = in[t]; __syncwarp(); out[t] = s[255 - t];", "`s["),
    "fence only": (S + "s[t] = in[t]; __threadfence_block(); out[t] = s[255 - t];", "`s["),
    "wide read": (S + "s[t] = in[t]; if (t < 64) out[t] = ((float4 *)s)[t].w;", "`s["),
    "stencil in place": ("if (t > 0) out[t] = out[t - 1] + in[t];", "`out["),
    "histogram": (
        "__shared__ int h[16]; if (t < 16) h[t] = 0; __syncthreads(); h[(int)in[t]]++;"
        "__syncthreads(); if (t < 16) out[t] = h[t];",
        "`h`",
    ),
    "cleared, then summed": (
        "__shared__ float v; if (t == 0) v = 0; atomicAdd(&v, in[t]); __syncthreads(); out[t] = v;",
        "`v`",
    ),
    "sum read early": (
        "__shared__ float v; if (t == 0) v = 0; __syncthreads(); atomicAdd(&v, in[t]); out[t] = v;",
        "`v`",
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_reported_once(name):
    body, words = RACES[name]
    assert_only("data-race", words, launched(body))


def test_no_barrier_orders_blocks():
    body = "if (t == 0) out[0] += in[i]; __syncthreads();"
    assert_only("data-race", "block (1,0,0)", launched(body, "4, 64"))


def test_a_race_crosses_helpers():
    helpers = """
        __device__ void put(float *s, float v) { s[threadIdx.x] = v; }
        __device__ float mirrored(const float *s) { return s[255 - threadIdx.x]; }"""
    assert_only("data-race", "`s[", launched(S + "put(s, in[t]); out[t] = mirrored(s);", before=helpers))


def test_a_reduction_that_is_called_twice_needs_a_barrier_between():
    helper = f"""__device__ float total(float v) {{
        {S} int t = threadIdx.x; s[t] = v; __syncthreads();
        {TREE} {{ if (t < d) s[t] += s[t + d]; __syncthreads(); }} return s[0]; }}"""
    assert_only("data-race", "`s[0]`", launched("out[t] = total(total(in[t]) * in[t]);", before=helper))


ORDERED = {
    "barrier": S + "s[t] = in[t]; __syncthreads(); out[t] = s[255 - t];",
    "own slot": S + "s[t] = in[t]; s[t] *= 2; out[t] = s[t];",
    "one value": "if (in[t] > 0) out[0] = 1;",
    "one loaded value": "out[0] = in[0];",
    "one argument": "__shared__ int v; v = n; __syncthreads(); out[t] = v;",
    "atomics": "atomicAdd(out, in[t]);",
    "one writer": "if (t == 0) out[0] += in[0];",
    "block group": S + "auto b = cg::this_thread_block(); s[t] = in[t]; b.sync(); out[t] = s[255 - t];",
    "free sync": S + "s[t] = in[t]; cg::sync(cg::this_thread_block()); out[t] = s[255 - t];",
    "voting barrier": S + "s[t] = in[t]; if (__syncthreads_or(t == 0)) out[t] = s[255 - t];",
    "barrier in PTX": S + 's[t] = in[t]; asm volatile("bar.sync 0;"); out[t] = s[255 - t];',
    "tree": S + f"s[t] = in[t]; __syncthreads(); {TREE} {{ if (t < d) s[t] += s[t + d]; __syncthreads(); }}"
    "out[t] = s[0];",
    "two buffers": "__shared__ float s[2][256];"
    "for (int r = 0; r < 1000; r++) { s[r & 1][t] = in[t]; __syncthreads(); out[t] += s[r & 1][255 - t]; }",
    "loaded permutation": "out[(int)in[t]] = t;",
    "ticket": "__shared__ int next; if (t == 0) next = 0; __syncthreads(); out[atomicAdd(&next, 1)] = t;",
    "one match": "if (in[t] == in[0] + n) out[0] += 1;",
    "neighbouring bytes": "((char *)out)[t] = t;",
    "fields": "float2 *p = (float2 *)out; if (t % 2) p[t / 2].x = t; else p[t / 2].y = t;",
    "lock": "if (t % 32 == 0) { int *lock = (int *)out; while (atomicCAS(lock, 0, 1)) {}"
    "out[1] += in[t]; __threadfence(); atomicExch(lock, 0); }",
}


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_and_separate_accesses_are_quiet(name):
    is_open = name in ("loaded permutation", "ticket", "one match", "lock")
    assert_no_bugs(launched(ORDERED[name], before=GROUPS), "partial" if is_open else "complete")


def test_a_fence_and_an_atomic_hand_over_to_the_last_block():
    body = """
        __shared__ bool last;
        if (t == 0) {
            out[blockIdx.x] = in[i];
            __threadfence();
            last = atomicInc(&done, gridDim.x) == gridDim.x - 1;
        }
        __syncthreads();
        if (last && t == 0) for (int b = 1; b < gridDim.x; b++) out[0] += out[b];"""
    assert_no_bugs(launched(body, "4, 64", "__device__ unsigned done;"), "partial")


def test_each_block_has_its_own_shared_memory():
    assert_no_bugs(launched(S + "s[t] = in[i]; out[i] = s[t];", "4, 64"))


def test_no_claim_crosses_a_call_that_is_out_of_sight():
    assert_no_bugs(launched(S + "s[t] = in[t]; library::meet(); out[t] = s[255 - t];"), "partial")


def test_pointers_are_distinct_unless_the_host_shows_otherwise():
    kernel = "__global__ void k(const float *a, float *b) { b[threadIdx.x] = a[255 - threadIdx.x]; }\n"
    assert_no_bugs(kernel + "void run(float *a, float *b) { k<<<1, 256>>>(a, b); }")
    assert_only("data-race", "`a[", kernel + "void run(float *a) { k<<<1, 256>>>(a, a); }")


def test_a_lone_kernel_is_judged_by_the_block_that_fits_its_array():
    found = report(
        """
        __global__ void reverse(float *values) {
            __shared__ float staged[256];
            staged[threadIdx.x] = values[threadIdx.x];
            values[threadIdx.x] = staged[255 - threadIdx.x];
        }
        """,
        "data-race",
    ).findings
    assert ["blocks of 256 threads" in each.message or "block of 256" in each.message for each in found] == [
        True
    ]


def test_a_hand_off_needs_the_whole_block_to_have_stored():
    body = """
        __shared__ bool last;
        out[i] = in[i];
        __threadfence();
        %s
        if (t == 0) last = atomicInc(&done, gridDim.x) == gridDim.x - 1;
        __syncthreads();
        if (last) for (int b = 0; b < gridDim.x; b++) sums[t] += out[b * 64 + t];"""
    before = "__device__ unsigned done; __device__ float sums[64];"
    assert_only("data-race", "tells other blocks", launched(body % "", "4, 64", before))
    assert_no_bugs(launched(body % "__syncthreads();", "4, 64", before), "partial")


def test_a_scalar_that_the_threads_whose_data_passes_read_too_early():
    body = "__shared__ float base; if (t == 0) base = in[0]; %s if (in[t] > 0) out[t] = base;"
    assert_only("data-race", "`base`", launched(body % ""))
    assert_no_bugs(launched(body % "__syncthreads();"))


def test_a_counter_that_one_block_clears_while_others_count():
    body = "if (i == 0) *out = 0; __syncthreads(); if (in[i] > 0) atomicAdd(out, 1);"
    assert_only("data-race", "No barrier orders blocks", launched(body, "4, 64"))
    assert_no_bugs(launched(body))


def test_a_sorting_step_in_either_direction():
    body = """__shared__ float s[512]; s[t] = s[t + 256] = in[t]; bool up = t & 4;
        for (int d = 256; d; d >>= 1) {
            %s
            int at = 2 * t - (t & (d - 1));
            float a = s[at], b = s[at + d];
            if ((a > b) == up) { s[at] = b; s[at + d] = a; }
        }"""
    assert report(launched(body % ""), "data-race").findings
    assert_no_bugs(launched(body % "__syncthreads();"))


def test_too_little_shared_memory_in_one_launch_hides_no_race_in_another():
    found = report("""
        __global__ void k(float *x) {
            extern __shared__ float s[];
            s[threadIdx.x] = x[threadIdx.x];
            x[threadIdx.x] = s[blockDim.x - 1 - threadIdx.x];
        }
        void run(float *x) { k<<<1, 256, 1024>>>(x); k<<<1, 128, 128>>>(x); }""")
    assert {"data-race", "shared-size"} <= {each.rule for each in found.findings}


def test_a_copy_in_flight_outlasts_a_long_loop_of_arithmetic():
    body = """__shared__ float4 s[256]; unsigned to = __cvta_generic_to_shared(s + t);
        asm volatile("cp.async.cg.shared.global [%%0], [%%1], 16;" :: "r"(to), "l"(in + 4 * t));
        asm volatile("cp.async.commit_group;");
        __syncthreads();
        float sum = 0; for (int r = 0; r < 500; r++) sum += r;
        asm volatile("cp.async.wait_group 0;");
        %s
        out[t] = sum + s[255 - t].x;"""
    assert_only("data-race", "`s[", launched(body % "", n=1024))
    assert_no_bugs(launched(body % "__syncthreads();", n=1024))


def test_an_update_through_a_volatile_pointer_is_not_made_atomic():
    body = "%s float *total = out; *total += in[t];"
    plain, volatile = (report(launched(body % word), "data-race").findings[0] for word in ("", "volatile"))
    assert (len(plain.fixes), len(volatile.fixes)) == (1, 0)


COUNTER_BARRIER = """
    __device__ volatile int arrived;
    __device__ void meet(int goal) {
        __syncthreads();
        if (threadIdx.x == 0) {
            atomicAdd((int *)&arrived, 1);
            %s
        }
        __syncthreads();
    }
    __global__ void k(volatile int *x, int *out) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        x[i] = i;
        meet(4);
        int other = x[127 - i];
        meet(8);
        x[i] = other;
    }
    void run(int *x, int *out) { k<<<4, 32>>>(x, out); }"""


def test_blocks_may_meet_at_a_counter():
    assert_no_bugs(COUNTER_BARRIER % "while (arrived < goal);", "partial")


def test_a_counter_that_nobody_waits_for_orders_nothing():
    assert "data-race" in {each.rule for each in alarms(report(COUNTER_BARRIER % ""))}


def test_free_strides_are_not_taken_to_be_equal():
    assert_no_bugs(
        """
        __global__ void k(float *out, int a, int b) {
            out[blockIdx.x * a + blockIdx.y * b + threadIdx.x] = blockIdx.x;
        }
        void run(float *out, int a, int b) { k<<<dim3(4, 4), 32>>>(out, a, b); }""",
        "partial",
    )


def test_a_helper_for_any_block_does_not_give_a_lone_kernel_rows():
    assert_no_bugs(
        """
        __device__ int lane() { return (threadIdx.x + blockDim.x * threadIdx.y) & 31; }
        __global__ void k(int *next, int *out) {
            __shared__ int base;
            if (threadIdx.x == 0) base = atomicAdd(next, 256);
            __syncthreads();
            out[base + threadIdx.x] = lane();
        }""",
        "partial",
    )


HAND_OFF = """
    __global__ void k(float *value, volatile int *ready, float *out) {
        if (blockIdx.x == 0) { *value = 1; __threadfence(); *ready = 1; }
        int seen;
        %s
        __threadfence();
        out[blockIdx.x] = *value;
    }
    void run(float *value, int *ready, float *out) { k<<<2, 1>>>(value, ready, out); }"""


@pytest.mark.parametrize("wait", ["while (*ready == 0);", "do { seen = ready[0]; } while (seen < 1);"])
def test_a_fence_after_polling_a_flag_orders_blocks(wait):
    assert_no_bugs(HAND_OFF % wait, "partial")


def test_fences_alone_do_not():
    assert "data-race" in {each.rule for each in alarms(report(HAND_OFF % ""))}


@pytest.mark.parametrize(
    ("body", "shape", "advice"),
    [
        ("float seen = *out; *out = seen + 1;", "1, 64", "use an atomic, or let one thread do it"),
        ("float next = out[(i + 1) % n]; out[i] = next;", "4, 64", "No barrier orders blocks"),
    ],
)
def test_no_barrier_is_offered_where_one_would_leave_the_bug(body, shape, advice):
    (finding,) = alarms(report(launched(body, shape)))
    assert advice in finding.message
    assert not finding.fixes


def test_a_barrier_mends_a_read_before_one_thread_writes_back():
    body = "float seen = *out; if (t == 0) *out = seen + 1;"
    assert_only("data-race", "Put `__syncthreads()` between them", launched(body))


def test_a_prototype_of_a_barrier_does_not_hide_it():
    prototype = "extern __device__ void __syncthreads(void);"
    body = S + "s[t] = in[t]; %s out[t] = s[255 - t];"
    assert_no_bugs(launched(body % "__syncthreads();", before=prototype))
    assert_only("data-race", "`s[", launched("__syncthreads(); " + body % "", before=prototype))


def test_a_lone_kernel_that_skips_the_y_axis_may_have_flat_blocks():
    kernel = """
        __global__ void k(const float *matrices, float *out) {
            int batch = blockIdx.z * blockDim.z + threadIdx.z;
            __shared__ float matrix[16];
            if (threadIdx.x < 16) matrix[threadIdx.x] = matrices[batch * 16 + threadIdx.x];
            %s
            out[(batch * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] = matrix[3];
        }"""
    assert_no_bugs(kernel % "__syncthreads();")
    assert {each.rule for each in alarms(report(kernel % ""))} == {"data-race"}


def test_free_strides_do_not_excuse_threads_that_share_an_element():
    text = """__global__ void k(float *x, int a, int b) { x[blockIdx.x * a + b] += threadIdx.x; }
        void run(float *x, int a, int b) { k<<<4, 256>>>(x, a, b); }"""
    assert_only("data-race", "both update", text)
