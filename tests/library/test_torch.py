"""The model of PyTorch: what a launch gets from tensors."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only
from tests.support.rules import analyse
from warplens_rules.values.value import number

PROBE = """
#include <torch/extension.h>
template <class T> __global__ void k(T *data, int64_t told) {}
void run(torch::Tensor x, const torch::Tensor &y, at::IntArrayRef window, std::optional<at::Tensor> bias) {
    auto options = x.options();
    auto m = torch::zeros({3, 5}, options.dtype(torch::kFloat32));
    %s
}"""


def launch_after(statements):
    analysis = analyse(PROBE % statements, sweep=False)
    launches = analysis.all_launches
    assert analysis.failures == []
    return launches[-1]


def told(setup, expression):
    return number(launch_after(f"{setup}; k<float><<<1, 1>>>(nullptr, {expression});").arguments[1])


@pytest.mark.parametrize(
    ("setup", "expression", "expected"),
    [
        ("", "m.numel()", 15),
        ("", "m.dim() * 100 + m.size(0) * 10 + m.size(-1)", 235),
        ("", "m.sizes()[1] * m.sizes().size()", 10),
        ("", "m.stride(0) * 10 + m.stride(1)", 51),
        ("", "m.nbytes()", 60),
        ("", "m.to(at::kDouble).element_size()", 8),
        ("", "m.to(x.device(), at::kHalf, true).element_size()", 2),
        ("m += 1; m = m.clone()", "m.numel()", 15),
        ("", "m.view({-1, 3}).size(0)", 5),
        ("", "m.reshape({15}).dim()", 1),
        ("", "m.flatten().size(0)", 15),
        ("", "m.t().contiguous().size(0)", 5),
        ("", "m.transpose(0, -1).size(1)", 3),
        ("", "m.permute({1, 0}).size(0)", 5),
        ("", "at::empty_like(m).size(1)", 5),
        ("", "at::full(m.sizes(), 1.0, options).numel()", 15),
        ("", "m.new_zeros({7}).nbytes()", 28),
        ("", "torch::empty(9, torch::dtype(torch::kInt64).device(torch::kCUDA)).nbytes()", 72),
        ("std::vector<int64_t> shape = {2, 4}", "at::ones(shape, options).numel()", 8),
        ("m.resize_({2, 2})", "m.numel()", 4),
        ("m.zero_().add_(1); unseen(m)", "m.numel()", 15),
        ("", "m.is_cuda() || true", 1),
        ("TORCH_CHECK(x.size(1) == 3)", "x.size(1)", 3),
        ("TORCH_CHECK_EQ(x.size(1), 3)", "x.size(1)", 3),
        ("TORCH_CHECK(x.dim() == 2 && x.size(-1) == 6)", "x.size(1)", 6),
        ("TORCH_CHECK(x.scalar_type() == at::kHalf)", "x.element_size()", 2),
        ("TORCH_CHECK(x.sizes() == m.sizes())", "x.numel()", 15),
        ("TORCH_CHECK(x.sizes() == torch::IntArrayRef({4, 2}))", "x.numel()", 8),
        ("auto n = x.numel()", "n / x.size(0) / x.size(1)", 1),
        ("", "window[0]", 1024),
        ("if (!bias.has_value()) return; TORCH_CHECK(bias->size(0) == 3)", "bias.value().size(0)", 3),
        ("", "at::cuda::ATenCeilDiv(m.numel(), (int64_t)4)", 4),
        ("", "at::cuda::detail::GET_BLOCKS(1025)", 2),
        ("", "at::cuda::getCurrentDeviceProperties()->maxThreadsPerBlock", 1024),
        ("", "sizeof(at::acc_type<at::Half, true>) + 10 * sizeof(at::acc_type<int, true>)", 84),
        ("", "sizeof(at::acc_type<float, false>) + 10 * sizeof(at::opmath_type<at::BFloat16>)", 48),
    ],
)
def test_the_host_computes_with_tensors(setup, expression, expected):
    assert told(setup, expression) == expected


@pytest.mark.parametrize(
    ("statements", "size"),
    [
        ("k<<<1, 1>>>(m.data_ptr<float>(), 0);", 60),
        ("k<<<1, 1>>>((char *)m.data_ptr(), 0);", 60),
        ("k<<<1, 1>>>(x.data_ptr<double>(), x.numel());", 8 * 1024),
        ("k<<<1, 1>>>(x.contiguous().const_data_ptr<int>(), x.size(0) + x.size(1));", 4 << 20),
        ("k<<<1, 1>>>(y.data<float>(), x.numel());", None),
        ("k<<<1, 1>>>(m.sum(0).data_ptr<float>(), 0);", None),
        ("TORCH_CHECK(y.sizes() == x.sizes()); k<<<1, 1>>>(y.data_ptr<float>(), x.numel());", 4096),
    ],
)
def test_a_pointer_has_the_length_of_its_tensor(statements, size):
    assert launch_after(statements).buffers[0].size == size


def test_each_extent_is_an_input_of_its_own():
    launch = launch_after("k<float><<<x.size(0), 1>>>(nullptr, x.size(1) + y.numel());")
    assert sorted(each.name for each in launch.inputs) == ["x.size(0)", "x.size(1)", "y.numel()"]


LAMBDA = "[&] { k<scalar_t><<<1, 1>>>(x.data_ptr<scalar_t>(), sizeof(scalar_t)); }"
HALF = "TORCH_CHECK(x.dtype() == torch::kHalf);"
CASES = f'AT_DISPATCH_SWITCH(x.scalar_type(), "k", AT_DISPATCH_CASE(at::kDouble, {LAMBDA}) %s);'


@pytest.mark.parametrize(
    ("statements", "size"),
    [
        (f'AT_DISPATCH_FLOATING_TYPES(x.type(), "k", ({LAMBDA}));', 4),
        (f'{HALF} AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBool, x.scalar_type(), "k", {LAMBDA});', 2),
        (f'AT_DISPATCH_V2(x.scalar_type(), "k", AT_WRAP({LAMBDA}), AT_EXPAND(AT_FLOATING_TYPES));', 4),
        (CASES % "", 8),
        (HALF + CASES % f"AT_DISPATCH_CASE(at::ScalarType::Half, {LAMBDA})", 2),
    ],
)
def test_a_dispatch_runs_its_lambda(statements, size):
    assert number(launch_after(statements).arguments[1]) == size


def extension(
    body, before="", arguments="out.data_ptr<float>()", parameter="float *out", options=".options()"
):
    return f"""
        #include <ATen/ATen.h>
        {before}
        __global__ void k({parameter}) {{ int t = threadIdx.x; {body} }}
        void run(at::Tensor x) {{
            at::Tensor out = at::zeros({{4, 16}}, x{options});
            k<<<1, 64>>>({arguments});
        }}"""


@pytest.mark.parametrize(
    "body",
    [
        "gpuAtomicAdd(out, 1.0);",
        "at::native::fastAtomicAdd(out, t / 2, 64, 1.0f, true);",
        "out[t] = WARP_SHFL_XOR(out[t], 1);",
        "out[at::ceil_div(2 * t, 2)] = 0;",
        "if (t < 16) ((at::native::memory::aligned_vector<float, 4> *)out)[t].val[3] = 0;",
        """__shared__ float partial[2];
        for (int i = 0; i < 2; i++) out[t] = at::native::cuda_utils::BlockReduceSum(out[t], partial);""",
    ],
)
def test_the_helpers_of_kernels_are_followed(body):
    assert_no_bugs(extension(body))


def test_an_empty_tensor_may_stand_for_null():
    text = extension("if (out) out[t] = 0;").replace("{4, 16}", "{0}")
    assert_no_bugs(text)


@pytest.mark.parametrize(
    "fill", ["fill(out);", "fill({out, x});", "std::vector<at::Tensor> all{out}; fill(all);", "out[0] = 1;"]
)
def test_code_out_of_sight_may_fill_a_tensor(fill):
    blank = extension("out[t] += 1;").replace("zeros", "empty")
    assert_only("uninitialized-read", "`out", blank)
    assert_no_bugs(blank.replace("k<<<", f"{fill} k<<<"))


def test_an_overrun_shows_through_a_helper():
    assert_only("out-of-bounds", "`out`", extension("gpuAtomicAdd(out + t + 1, 1);"))


def test_tensor_info_is_followed():
    body = "out.data[IndexToOffset<float, int, -1>::get(%s, out)] = 0;"
    rest = (
        "using namespace at::cuda::detail;",
        "getTensorInfo<float, int>(out)",
        "TensorInfo<float, int> out",
    )
    assert_no_bugs(extension(body % "t", *rest))
    assert_only("data-race", "Updates get lost", extension(body.replace("= 0", "+= 1") % "t / 2", *rest))


@pytest.mark.parametrize("options", [".scalar_type()", ".options().device(at::kCPU)"])
def test_a_tensor_on_the_cpu_is_host_memory(options):
    assert_only("memory-space", "memory from `at::zeros`", extension("out[t] = 0;", options=options))


@pytest.mark.parametrize(
    "options",
    [
        ".device()",
        ".unseen_options()",
        ".options().device(at::kCPU).pinned_memory(true)",
        ".options().device(unseen)",
    ],
)
def test_other_tensors_may_be_on_the_gpu(options):
    assert_no_bugs(extension("out[t] = 0;", options=options))


ACCESSOR = {
    "arguments": "out.packed_accessor32<float, 2>()",
    "parameter": "at::PackedTensorAccessor32<float, 2> out",
}


@pytest.mark.parametrize(
    "body", ["out[0][t] = 0;", "out[t][0] = 0;", "auto row = out[t / 8]; row[t % 8] = 0;"]
)
def test_each_axis_of_an_accessor_has_its_bound(body):
    assert_only("out-of-bounds", "`out", extension(body, **ACCESSOR))


@pytest.mark.parametrize(
    "body",
    [
        "out[t / 16][t % 16] = 0;",
        "auto row = out[t]; if (t < out.size(0)) row[0] = 0;",
        "float *first = &out[0][t]; if (t < 16) *first = 0;",
    ],
)
def test_an_index_counts_only_where_it_is_used(body):
    assert_no_bugs(extension(body, **ACCESSOR))
