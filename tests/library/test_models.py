"""The model headers of cooperative groups, cuRAND, glm, `helper_math.h`, Thrust and CUB, and surfaces."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched

BEFORE = """#include <helper_math.h>
namespace cg = cooperative_groups;
__device__ curandState states[256];
__device__ cudaSurfaceObject_t image;
__device__ int rank_in(cg::thread_group group) { return group.thread_rank(); }
template <unsigned N> __device__ int width(cg::thread_block_tile<N> tile) { return tile.size(); }
"""
TILE = "auto block = cg::this_thread_block(); auto tile = cg::tiled_partition<16>(block);"
SORT = """using Sort = cub::BlockRadixSort<float, 256, 2, int>; __shared__ Sort::TempStorage temp;
float k[2] = {in[t], 0}; int v[2] = {t, t}; Sort(temp).Sort(k, v);"""


def program(body):
    helpers = BEFORE if "float3" in body else BEFORE.partition("\n")[2]
    return launched(body, before=helpers)


# Each of these is 256, as the libraries' own headers have it.
@pytest.mark.parametrize(
    ("before", "index"),
    [
        (TILE, "width(tile) * tile.meta_group_size()"),
        (TILE, "rank_in(block) - t + rank_in(tile) - t % 16 + cg::this_grid().size()"),
        (TILE, "cg::reduce(tile, 16, [](int a, int b) { return a + b; })"),
        (TILE, "cg::exclusive_scan(tile, 1) - tile.thread_rank() + 256"),
        (TILE, "cg::tiled_partition(block, 4).size() * 64"),
        (TILE + "cg::thread_block_tile<16, cg::thread_block> same = tile;", "same.shfl(256, 3)"),
        ("", "sizeof(curandState) + sizeof(curandStatePhilox4_32_10_t) + sizeof(curandStateSobol32) + 4"),
        ("", "sizeof(curandStateMRG32k3a) + sizeof(curandStateScrambledSobol64) - 328"),
        ("glm::ivec3 v(1, 2, 3); v *= 2; v += glm::ivec3(250);", "glm::max(v, 0).b"),
        ("using namespace glm; vec4 v(vec3(3, 4, 0), 1);", "int(length(vec3(v)) + v[3]) + 250"),
        ("", "sizeof(glm::vec3) + sizeof(glm::mat4) + sizeof(glm::dmat3) + 108"),
        ("", "glm::clamp(glm::ivec2(glm::floor(glm::vec2(300.5f, 2) / 1.f)), 0, 256).x"),
        ("float3 v = 2.f * make_float3(1.f) + make_float3(1, 2, -2); v *= 2;", "int(length(v)) + 246"),
        ("int3 v = make_int3(cross(make_float3(1, 0, 0), make_float3(0, 300, 0)));", "clamp(v, 0, 256).z"),
        ("thrust::complex<float> z(0, 16); z *= z;", "int(thrust::abs(-z + 1.f)) - 1"),
        ("auto c = thrust::make_counting_iterator(0);", "*(c + 200) + (c + 56 - c)"),
        (
            """auto c = thrust::make_transform_iterator(thrust::counting_iterator<int>(1),
            [](int x) { return x * x; });""",
            "c[15]",
        ),
        ("int a[3] = {1, 5, 9};", "thrust::lower_bound(thrust::seq, a, a + 3, 9) - a + 254"),
        ("cub::KeyValuePair<int, int> a(256, 7), b(300, 7);", "cub::ArgMax()(b, a).key"),
        ("", "255 + thrust::less<int>()(1, 2)"),
    ],
)
def test_values(before, index):
    assert_only("out-of-bounds", "out[256]", program(f"{before} if (int at = {index}; t == 0) out[at] = 0;"))


@pytest.mark.parametrize(
    "body",
    [
        TILE + "out[t] = cg::reduce(tile, in[t], cg::greater<float>());",
        TILE + "__shared__ float s[256]; s[t] = in[t]; cg::sync(block); out[t] = s[255 - t];",
        TILE + "__shared__ float s[256]; s[t] = in[t]; tile.sync(); out[t] = s[t ^ 1];",
        TILE + "cg::invoke_one(block, [&] { *out = in[t]; });",
        "curand_init(7, t, 0, &states[t]); out[t] = curand_uniform(states + t);",
        """curandStatePhilox4_32_10_t s; curand_init(7, t, 0, &s); skipahead(4, &s);
        out[t] = curand_normal4(&s).w;""",
        """thrust::default_random_engine e(t); thrust::uniform_real_distribution<float> u(0, 1);
        out[t] = u(e);""",
        "glm::mat4 m(in[0]); out[t] = glm::normalize(glm::vec3(glm::inverse(m) * m * glm::vec4(in[t]))).x;",
        "glm::mat3 m(1, 2, 3, 4, 5, 6, 7, 8, 9); out[t] = (glm::transpose(m) * m)[1][2];",
        "float3 v = normalize(make_float3(in[t])); out[t] = smoothstep(0.f, 1.f, dot(v, -v));",
        """float a[4]; thrust::fill(thrust::seq, a, a + 4, in[t]);
        thrust::sort(thrust::seq, a, a + 4); out[t] = *a;""",
        "float v; surf2Dread(&v, image, 4 * t, 0); surf2Dwrite(v + in[t], image, 4 * t, 0);",
        "surf2Dwrite(surf2Dread<float>(image, 4 * t + 4, 1), image, 4 * t, 0); out[t] = 0;",
        SORT + "__syncthreads(); Sort(temp).SortDescending(k, 0, 8); out[t] = k[0] + v[1];",
        "float v[1]; cub::LoadDirectStriped<256>(t, in, v, n, 0.f); cub::StoreDirectBlocked(t, out, v);",
        "float v[1] = {in[t]}; cub::BlockExchange<float, 256, 1>().StripedToBlocked(v); out[t] = *v;",
        """struct Best { int at = -1; float value = 0; } own; if (in[t] > own.value) own = {t, in[t]};
        auto better = [](const Best &a, const Best &b) { return a.value > b.value ? a : b; };
        Best best = cub::BlockReduce<Best, 256>().Reduce(own, better); if (!t) *out = best.at;""",
        """using Pair = cub::KeyValuePair<int, float>;
        Pair best = cub::BlockReduce<Pair, 256>().Reduce(Pair(t, in[t]), cub::ArgMax());
        if (!t) *out = best.key;""",
    ],
)
def test_right_uses_are_quiet_and_complete(body):
    assert_no_bugs(program(body))


@pytest.mark.parametrize(
    ("rule", "words", "body"),
    [
        (
            "data-race",
            "`s[",
            TILE + "__shared__ float s[256]; s[t] = in[t]; tile.sync(); out[t] = s[255 - t];",
        ),
        ("data-race", "states", "out[t] = curand_uniform(&states[blockIdx.x]);"),
        ("out-of-bounds", "states", "curand_init(7, t, 0, &states[t + 1]);"),
        ("data-race", "image", "surf2Dwrite(surf2Dread<float>(image, 4 * t + 4, 0), image, 4 * t, 0);"),
        ("data-race", "temp", SORT + "Sort(temp).Sort(k); out[t] = k[0];"),
        ("out-of-bounds", "`in", "out[t] = thrust::reduce(thrust::seq, in + t, in + t + 2);"),
        ("out-of-bounds", "`in", "out[t] = glm::length(((const glm::vec3 *)in)[t]);"),
    ],
)
def test_mistakes(rule, words, body):
    assert_only(rule, words, program(body))
