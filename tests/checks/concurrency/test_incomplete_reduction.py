import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched

HALVING = "for (int d = blockDim.x / 2; d > 0; d >>= 1) { if (t < d) s[t] += s[t + d]; __syncthreads(); }"


def reduction(tree, threads):
    body = f"__shared__ float s[1024]; s[t] = in[t]; __syncthreads(); {tree} if (t == 0) *out = s[0];"
    return launched(body, f"1, {threads}", n=1024)


@pytest.mark.parametrize(("threads", "slot"), [(96, 2), (10, 4), (1000, 2), (7, 2)])
def test_a_block_that_is_no_power_of_two_loses_a_slot(threads, slot):
    assert_only("incomplete-reduction", f"slot {slot} ", reduction(HALVING, threads))


def test_the_operation_does_not_matter():
    tree = HALVING.replace("s[t] += s[t + d]", "s[t] = fmaxf(s[t], s[t + d])")
    assert_only("incomplete-reduction", "96 slots", reduction(tree, 96))


@pytest.mark.parametrize("threads", [2, 32, 256, 1024])
def test_powers_of_two_are_quiet(threads):
    assert_no_bugs(reduction(HALVING, threads))


@pytest.mark.parametrize(
    "tree",
    [
        "for (int d = 64; d; d /= 2) { if (t < d && t + d < blockDim.x) s[t] += s[t + d]; __syncthreads(); }",
        "for (int m = blockDim.x; m > 1; m = (m + 1) / 2) {"
        "if (t < m / 2) s[t] += s[t + (m + 1) / 2]; __syncthreads(); }",
        "for (int m = blockDim.x; m > 1; m /= 2) { if (t < m / 2) s[t] += s[t + m / 2]; __syncthreads();"
        "if (t == 0 && m % 2) s[0] += s[m - 1]; __syncthreads(); }",
        "for (int d = 1; d < blockDim.x; d *= 2) {"
        "if (t % (2 * d) == 0 && t + d < blockDim.x) s[t] += s[t + d]; __syncthreads(); }",
        "for (int d = 48; d >= 3; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }"
        "if (t == 0) s[0] += s[1] + s[2];",
    ],
)
def test_trees_that_take_in_the_odd_slots_are_quiet(tree):
    assert_no_bugs(reduction(tree, 96))


def test_a_block_size_that_is_not_in_sight_is_quiet():
    assert_no_bugs(reduction(HALVING, "threads").replace("int main()", "void run(int threads)"))


def test_threads_that_add_to_their_own_slots_are_no_tree():
    body = """__shared__ float s[64]; s[t] = 0;
        for (int j = t; j < n; j += 64) s[t] += in[j];
        __syncthreads();
        if (t == 0) for (int j = 0; j < 64; j++) *out += s[j];"""
    assert_no_bugs(launched(body, "1, 64", n=125))


@pytest.mark.parametrize("sweep", [False, True])
def test_a_long_loop_may_gather_what_the_warps_left(sweep):
    tree = """for (int d = 16; d; d /= 2) { if (t % 32 < d) s[t] += s[t + d]; __syncwarp(); }
        __syncthreads();
        if (t == 0) for (int j = 32; j < blockDim.x; j += 32) s[0] += s[j];"""
    assert_no_bugs(reduction(tree, 1024), sweep=sweep)
    gathered = tree.replace("s[0] += s[j]", "*out += s[j]")
    assert_no_bugs(reduction(gathered, 1024), sweep=sweep)


def test_a_long_loop_before_the_tree_hides_nothing():
    tree = f"for (int j = t; j < n; j += 4) s[t] += in[j]; __syncthreads(); {HALVING}"
    assert_only("incomplete-reduction", "96 slots", reduction(tree, 96))


@pytest.mark.parametrize(
    ("threads", "wrong", "advice", "right"),
    [
        (512, "d = 256; d > 1; d /= 2", "until the round of 1 thread has run", "d = 256; d > 0; d /= 2"),
        (512, "d = 128; d > 0; d /= 2", "Start from a stride of 256", "d = 256; d > 0; d /= 2"),
        (96, "d = 48; d > 0; d /= 2", "stride of 64, halve it down to 1, and skip", "d = 64; d > 0; d /= 2"),
    ],
)
def test_the_advice_names_the_cause(threads, wrong, advice, right):
    tree = "for (int %s) { if (t < d && t + d < blockDim.x) s[t] += s[t + d]; __syncthreads(); }"
    assert_only("incomplete-reduction", advice, reduction(tree % wrong, threads))
    assert_no_bugs(reduction(tree % right, threads))


def test_a_tree_that_stops_one_round_before_its_shuffles():
    tree = (
        HALVING.replace("d > 0", "d %s 32")
        + """if (t < 32) { float v = s[t];
        for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
        if (t == 0) out[1] = v; }"""
    )
    assert_only("incomplete-reduction", "64 partial results, of which only 32", reduction(tree % ">", 512))
    assert_no_bugs(reduction(tree % ">=", 512))
