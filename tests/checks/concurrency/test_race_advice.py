"""What is said of a race cures it, and nothing is offered that would hide it or hang."""

import pytest

from tests.support.bugs import alarms, assert_no_bugs, assert_only, launched
from tests.support.rules import assert_compiles, needs_nvcc, report
from warplens_rules.checks.fixing.edits import apply_edits

S = "__shared__ float s[256], r[256]; "
FILLED = S + "s[t] = in[t]; __syncthreads(); "
INDEX = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"


def lone(body):
    return f"__global__ void k(float *in, float *out, int n) {{ {INDEX} {body} }}"


@pytest.mark.parametrize("barrier", ["", "__syncwarp();"])
@pytest.mark.parametrize(
    "body",
    [
        "__shared__ float s[256]; s[t] = in[t]; %s out[t] = s[(t + 1) %% blockDim.x];",
        "extern __shared__ float s[]; s[t] = in[t]; %s if (t) out[t] = s[t - 1];",
        "__shared__ float s[1024]; s[t] = in[t]; __syncthreads();"
        "for (int d = blockDim.x / 2; d; d /= 2) { if (t < d) s[t] += s[t + d]; %s } if (!t) *out = s[0];",
    ],
)
def test_a_guessed_block_of_one_warp_hides_no_race_between_warps(body, barrier):
    assert_only("data-race", "`__syncthreads()`", lone(body % barrier))
    assert_no_bugs(lone(body % "__syncthreads();"))


def test_an_array_for_more_threads_shows_that_there_are_more():
    kernel = """__global__ void k(float *x) {
        __shared__ float s[256]; int t = threadIdx.x; s[t] = x[t]; __syncwarp(); if (t) x[t] = s[t - 1]; }"""
    assert_only("data-race", "`__syncthreads()`", kernel)
    assert_no_bugs(kernel.replace("256", "32"))


@pytest.mark.parametrize("array", ["__shared__ float s[256]", "extern __shared__ float s[]"])
def test_a_kernel_for_one_warp_needs_no_more_than_a_warp_barrier(array):
    assert_no_bugs(f"""__global__ void k(const float *in, float *out) {{
        {array};
        for (int j = threadIdx.x; j < 256; j += 32) s[j] = in[j];
        __syncwarp();
        out[threadIdx.x] = s[255 - threadIdx.x]; }}""")


@pytest.mark.parametrize("barrier", ["", "__syncthreads();"])
@pytest.mark.parametrize(
    "text",
    [
        lone("if (i == 0) *out = 0; %s if (i < n) atomicAdd(out, in[i]);"),
        lone("float v = i > 0 && i < n ? out[i - 1] : 0; %s if (i < n) out[i] = v;"),
        launched("out[i] = i; %s ((float *)in)[i] = out[i ^ 33] + out[(i + 64) %% n];", "4, 64"),
    ],
)
def test_a_race_between_blocks_is_told_of_no_barrier(text, barrier):
    (finding,) = alarms(report(text % barrier))
    assert "No barrier orders blocks" in finding.message
    assert not finding.fixes


def test_a_sampled_size_that_fits_one_block_gets_no_barrier():
    host = "void run(float *in, float *out, int n) { k<<<(n + 1023) / 1024, 1024>>>(in, out, n); }"
    text = lone("if (i < n) in[i] = i; if (i > 0 && i < n) out[i] = in[i - 1];") + host
    assert_only("data-race", "No barrier orders blocks", text)


STAGES = """__shared__ float4 s[3][256]; float sum = 0; auto from = (const float4 *)in + t;
    for (int j = 0; j < 2; j++) { COPY(&s[j][t], from + 256 * j); COMMIT; }
    for (int j = 0; j < 4; j++) {
        %s
        if (j < 2) COPY(&s[(j + %d) %% 3][t], from + 256 * (j + 2));
        COMMIT;
        sum += s[j %% 3][255 - t].x;
    }
    out[t] = sum;"""
PTX = """__device__ void COPY(void *to, const void *from) {
    unsigned slot = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(slot), "l"(from));
}
__device__ void wait() { asm volatile("cp.async.wait_group 1;"); }
#define COMMIT asm volatile("cp.async.commit_group;")
#define WAIT wait();"""
PLAIN = "#define COPY(to, from) *(to) = *(from)\n#define COMMIT\n#define WAIT"
MIX = "__device__ void mix(float &a, float &b) { float x = a, y = b; a = x + y; b = x - y; }\n"
LEADER = "__global__ void one(float *x) { if (threadIdx.x == 0) mix(x[0], x[1]); }"
TAIL = "if (t < 32) { s[t] += s[t + 32]; s[t] += s[t + 16]; s[t] += s[t + 8]; } if (!t) *out = s[0];"
MIRROR = "s[t] = in[j]; out[j] = s[255 - t];"

CURED = {
    "a loop needs two": (launched(S + f"for (int j = t; j < n; j += 256) {{ {MIRROR} }}", n=1024), "another"),
    "the first reader counts": (
        launched(S + "s[t] = in[t];\nfloat v = s[t ^ 1];\nout[t] = v + s[255 - t];"),
        "between them",
    ),
    "two arrays in turn": (
        launched(S + "s[t] = in[t];\nr[t] = s[255 - t];\nout[t] = r[255 - t];"),
        "between them",
    ),
    "a loop with no braces": (
        launched(FILLED + "for (int d = 128; d; d /= 2) if (t < d) s[t] += s[t + d];\nif (!t) *out = s[0];"),
        "at the end of each round",
    ),
    "two arrays that the next round refills": (
        launched(
            S + "for (int j = 0; j < 4; j++) {\ns[t] = in[t];\nr[t] = j;\n__syncthreads();\n"
            "out[t] += s[t ^ 1] * r[255 - t];\n}"
        ),
        "at the end of each round",
    ),
    "rounds that differ only between blocks": (
        launched(
            S + "for (int b = blockIdx.x * 256; b < n; b += 512) { int j = b + t; " + MIRROR + " }",
            "2, 256",
            n=768,
        ),
        "another",
    ),
    "no parentheses": (launched(S + "s[t] = in[t]; __syncthreads; out[t] = s[255 - t];"), "not called"),
    "one whole warp": (
        launched(S + "if (t < 32) { s[t] = in[t]; out[t] = s[31 - t]; }"),
        "`__syncwarp()` between them",
    ),
    "a helper that one thread calls too": (
        launched(
            "__shared__ float s[64]; s[t] = s[t + 32] = in[t]; __syncthreads();\n"
            "for (int b = 5; b > 3; b--) { int at = (t >> b << b) + t; mix(s[at], s[at + (1 << b)]); }\n"
            "__syncthreads(); out[t] = s[t];",
            "1, 32",
            MIX + LEADER,
        ),
        "at the end of each round",
    ),
    "a barrier before the wait": (
        launched(STAGES % ("__syncthreads();\nwait();", 2), before=PTX, n=4096),
        "after the wait",
    ),
    "an unsigned amount": (launched("*out -= threadIdx.x;"), "atomic"),
}


def cured(name):
    text, words = CURED[name]
    (finding,) = alarms(report(text))[:1]
    (fix,) = finding.fixes
    assert words in finding.message
    assert not fix.safe
    return apply_edits(text, fix.edits)


@pytest.mark.parametrize("name", CURED)
def test_one_fix_ends_every_alarm(name):
    assert_no_bugs(cured(name))


def test_an_unsigned_amount_is_converted_before_it_is_negated():
    assert "atomicAdd(out, -(float)(threadIdx.x));" in cured("an unsigned amount")


@needs_nvcc
def test_the_cured_programs_compile():
    assert_compiles("".join(f"namespace n{at} {{\n{cured(name)}\n}}\n" for at, name in enumerate(CURED)))


ADD = "__device__ void add(float &to, float v) { to += v; }"
NO_FIX = {
    "uneven rounds": (
        launched(S + f"for (int j = t; j < n; j += 256) {{ {MIRROR} }}", n=1000),
        "same number of rounds",
    ),
    "rounds that a free size decides": (
        lone(S + f"for (int j = t; j < n; j += 256) {{ {MIRROR} }}")
        + "void run(float *in, float *out, int n) { k<<<1, 256>>>(in, out, n); }",
        "same number of rounds",
    ),
    "half a warp": (
        launched(
            S + "for (int j = 0; j < 4; j++) { if (t < 16) { s[t] = j; out[t] += s[15 - t]; } __syncwarp(); }"
        ),
        "a branch of its own",
    ),
    "one statement": (launched(FILLED + TAIL, "1, 64"), "Split each statement"),
    "a scan in place": (
        launched(FILLED + "for (int d = 1; d < 256; d *= 2) if (t >= d) s[t] += s[t - d];"),
        "Split each statement",
    ),
    "a count by hand": (launched("float old = out[t % 4]; out[t % 4] = old + 1;"), "use an atomic"),
    "a maximum by hand": (launched("if (in[t] > *out) *out = in[t];"), "use an atomic"),
    "the wrong stage": (
        launched(STAGES % ("WAIT __syncthreads();", 0), before=PLAIN, n=4096),
        "would only hide the fault",
    ),
    "a bit field": (
        launched("((Tally *)out)->hits += 1;", before="struct Tally { unsigned hits : 12, rest : 20; };"),
        "atomic",
    ),
    "a sum that is rounded": (launched("*(int *)out += in[t];"), "atomic"),
    "a helper that gets a local too": (
        launched("float own = 0; add(own, in[t]); add(*out, own);", before=ADD),
        "atomic",
    ),
    "a helper that the host shares": (launched("add(*out, in[t]);", before=f"__host__ {ADD}"), "atomic"),
}


@pytest.mark.parametrize("name", NO_FIX)
def test_where_no_edit_is_right_the_message_says_what_is(name):
    text, words = NO_FIX[name]
    races = [each for each in alarms(report(text)) if each.rule in ("data-race", "warp-synchronous")]
    assert words in races[0].message
    assert not [fix for each in races for fix in each.fixes]


def test_a_barrier_in_an_uneven_loop_is_not_told_to_leave_it():
    body = "for (int j = t; j < n; j += 256) { out[j] = 1; __syncthreads(); }"
    assert_only("divergent-barrier", "same number of rounds", launched(body, n=1000))
