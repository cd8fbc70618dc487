#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>
using namespace nvcuda;

#define A1 "r"(x[0])
#define A2 A1, "r"(x[1])
#define A4 A2, "r"(x[2]), "r"(x[3])
#define B1 "r"(y[0])
#define B2 B1, "r"(y[1])
#define TWO(LETTER, AT) LETTER(d[AT]), LETTER(d[AT + 1])
#define FOUR(LETTER, AT) TWO(LETTER, AT), TWO(LETTER, AT + 2)
#define SMALL(FORM, LETTER, AT) \
    asm("mma.sync.aligned." FORM " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" : FOUR(LETTER, AT) : A2, B1)
#define LARGE(FORM, LETTER, AT) \
    asm("mma.sync.aligned." FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" : FOUR(LETTER, AT) : A4, B2)
#define OPERANDS(T, COUNT) \
    const unsigned *x = (const unsigned *)a + 4 * threadIdx.x, *y = (const unsigned *)b + 2 * threadIdx.x; \
    T *d = (T *)c + COUNT * threadIdx.x

// warplens: run <<<1, 64>>>(a = random(512), b = random(256), c = random(512))
__global__ void mma_of_halves(const half *a, const half *b, float *c)
{
    OPERANDS(float, 8);
    SMALL("m16n8k8.row.col.f32.f16.f16.f32", "+f", 0);
    LARGE("m16n8k16.row.col.f32.f16.f16.f32", "+f", 4);
}

// warplens: run <<<1, 32>>>(a = random(256), b = random(128), c = random(256))
__global__ void mma_into_halves(const half *a, const half *b, half *c)
{
    OPERANDS(unsigned, 4);
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};" : TWO("+r", 0) : A2, B1);
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};" : TWO("+r", 2) : A4, B2);
}

// warplens: run <<<1, 32>>>(a = random(256), b = random(128), c = random(256))
__global__ void mma_of_bfloats(const __nv_bfloat16 *a, const __nv_bfloat16 *b, float *c)
{
    OPERANDS(float, 8);
    SMALL("m16n8k8.row.col.f32.bf16.bf16.f32", "+f", 0);
    LARGE("m16n8k16.row.col.f32.bf16.bf16.f32", "+f", 4);
}

// warplens: run <<<1, 32>>>(a = random(128), b = random(64), c = random(256))
__global__ void mma_of_short_floats(const float *a, const float *b, float *c)
{
    OPERANDS(float, 8);
    SMALL("m16n8k4.row.col.f32.tf32.tf32.f32", "+f", 0);
    LARGE("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", 4);
}

// warplens: run <<<1, 32>>>(a = random(512), b = random(256), c = random(256))
__global__ void mma_of_small_floats(const __nv_fp8_e4m3 *a, const __nv_fp8_e5m2 *b, float *c)
{
    OPERANDS(float, 8);
    LARGE("m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f", 0);
    LARGE("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f", 4);
}

// warplens: run <<<1, 32>>>(a = random(128), b = random(64), c = random(32 * 22))
__global__ void mma_of_integers(unsigned *a, unsigned *b, int *c)
{
    OPERANDS(int, 22);
    for (int i = 0; i < 4; ++i) a[4 * threadIdx.x + i] *= 0x9e3779b9u;
    for (int i = 0; i < 2; ++i) b[2 * threadIdx.x + i] *= 0x85ebca6bu;
    SMALL("m16n8k16.row.col.s32.s8.u8.s32", "+r", 0);
    LARGE("m16n8k32.row.col.s32.u8.s8.s32", "+r", 4);
    SMALL("m16n8k32.row.col.s32.s4.u4.s32", "+r", 8);
    LARGE("m16n8k64.row.col.s32.s4.s4.s32", "+r", 12);
    d[16] = d[17] = d[18] = d[19] = 0x7ffff000;
    LARGE("m16n8k32.row.col.satfinite.s32.s8.s8.s32", "+r", 16);
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};" : TWO("+r", 20) : A1, B1);
}

// warplens: run <<<1, 32>>>(a = random(128), b = random(64), c = random(192))
__global__ void mma_of_doubles(const double *a, const double *b, double *c)
{
    const double *x = a + 4 * threadIdx.x, *y = b + 2 * threadIdx.x;
    double *d = c + 6 * threadIdx.x;
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};" : TWO("+d", 0) : "d"(x[0]), "d"(y[0]));
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : FOUR("+d", 2) : "d"(x[0]), "d"(x[1]), "d"(x[2]), "d"(x[3]), "d"(y[0]), "d"(y[1]));
}

// warplens: run <<<1, 32>>>(loaded = empty(32 * 12), stored = empty(32 * 12))
__global__ void moved_matrices(unsigned *loaded, unsigned *stored)
{
    __shared__ alignas(16) unsigned tile[3][128];
    unsigned lane = threadIdx.x, r[12];
    for (int i = 0; i < 12; ++i) tile[i / 4][i % 4 * 32 + lane] = (i * 32 + lane) * 0x20002 + 0x10000;
    __syncwarp();
    unsigned row = __cvta_generic_to_shared(&tile[0][lane * 5 % 32 * 4]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4+512];" : "=r"(r[4]), "=r"(r[5]), "=r"(r[6]), "=r"(r[7]) : "r"(row) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(r[8]), "=r"(r[9]) : "r"(row ^ 16) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(r[10]) : "l"(&tile[2][lane * 4]) : "memory");
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[11]) : "r"(r[0]));
    __syncwarp();
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row), "r"(r[1]), "r"(r[5]), "r"(r[8]), "r"(r[10]) : "memory");
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0+512], {%1,%2};" ::"r"(row), "r"(r[2]), "r"(r[3]) : "memory");
    asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0+1024], {%1};" ::"r"(row), "r"(r[7]) : "memory");
    __syncwarp();
    for (int i = 0; i < 12; ++i) loaded[i * 32 + lane] = r[i], stored[i * 32 + lane] = tile[i / 4][i % 4 * 32 + lane];
}

// `own` gets each lane's elements of the sum, whose order CUDA leaves open and kernels rely on all the same.
template <int M, int N, int K, class In, class Left, class Right, class Stored, class Sum>
__device__ void tile_product(const Stored *a, const Stored *b, Sum *c, Sum *own, wmma::layout_t layout)
{
    wmma::fragment<wmma::matrix_a, M, N, K, In, Left> left;
    wmma::fragment<wmma::matrix_b, M, N, K, In, Right> right;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> sum;
    wmma::load_matrix_sync(left, a, 32);
    wmma::load_matrix_sync(right, b, 32);
    wmma::load_matrix_sync(sum, c, 32, wmma::mem_row_major);
    wmma::mma_sync(sum, left, right, sum);
    for (int i = 0; i < sum.num_elements; ++i) own[threadIdx.x * 8 + i] = sum.x[i];
    __syncwarp();
    wmma::store_matrix_sync(c, sum, 32, layout);
}

#define THREE_SHAPES(T) \
    tile_product<16, 16, 16, T, wmma::row_major, wmma::col_major>(a, b, c, own, wmma::mem_row_major); \
    tile_product<32, 8, 16, T, wmma::col_major, wmma::row_major>(a, b, c + 1024, own + 256, wmma::mem_col_major); \
    tile_product<8, 32, 16, T, wmma::row_major, wmma::row_major>(a, b, c + 2048, own + 512, wmma::mem_col_major)

// warplens: run <<<1, 32>>>(a = random(1024), b = random(1024), c = ones(3072), own = zeros(768))
__global__ void wmma_of_halves(const half *a, const half *b, float *c, float *own) { THREE_SHAPES(half); }

// warplens: run <<<1, 32>>>(a = random(1024), b = random(1024), c = ones(3072), own = zeros(768))
__global__ void wmma_into_halves(const half *a, const half *b, half *c, half *own) { THREE_SHAPES(half); }

// warplens: run <<<1, 32>>>(a = random(1024), b = random(1024), c = ones(3072), own = zeros(768))
__global__ void wmma_of_bfloats(const __nv_bfloat16 *a, const __nv_bfloat16 *b, float *c, float *own) { THREE_SHAPES(__nv_bfloat16); }

// warplens: run <<<1, 32>>>(a = random(1024), b = random(1024), c = iota(3072), own = zeros(768))
__global__ void wmma_of_bytes(const signed char *a, const signed char *b, int *c, int *own) { THREE_SHAPES(signed char); }

// warplens: run <<<1, 32>>>(a = random(1024), b = random(1024), c = ones(512), own = zeros(288))
__global__ void wmma_of_short_floats(const float *a, const float *b, float *c, float *own)
{
    tile_product<16, 16, 8, wmma::precision::tf32, wmma::row_major, wmma::row_major>(a, b, c, own, wmma::mem_row_major);
    own[256 + threadIdx.x] = wmma::__float_to_tf32(1000 * a[threadIdx.x]);
}

// warplens: run <<<1, 32>>>(a = random(256), b = random(256), c = ones(256), own = zeros(256))
__global__ void wmma_of_doubles(const double *a, const double *b, double *c, double *own)
{
    tile_product<8, 8, 4, double, wmma::row_major, wmma::col_major>(a, b, c, own, wmma::mem_col_major);
}

// warplens: run <<<1, 32>>>(tile = iota(256), own = empty(1024))
__global__ void wmma_operands(const half *tile, half *own)
{
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::load_matrix_sync(left, tile, 16);
    wmma::load_matrix_sync(right, tile, 16);
    for (int i = 0; i < 16; ++i) own[threadIdx.x * 32 + i] = left.x[i], own[threadIdx.x * 32 + 16 + i] = right.x[i];
}

// warplens: run <<<1, 256>>>(x = random(256), bytes = empty(256 * 8), values = empty(256 * 6))
__global__ void small_floats(const float *x, unsigned char *bytes, float *values)
{
    unsigned t = threadIdx.x;
    float wide = t == 0 ? INFINITY : t == 1 ? NAN : ldexpf(t % 3 ? x[t] - 0.5f : (t % 32) / 32.0f, (int)t / 7 - 17);
    unsigned char *bits = bytes + 8 * t;
    bits[0] = __nv_fp8_e4m3(wide).__x;
    bits[1] = __nv_fp8_e5m2(wide).__x;
    bits[2] = __nv_fp8_e4m3((int)t * 2 - 200).__x;
    bits[3] = __nv_cvt_float_to_fp8(wide, __NV_NOSAT, __NV_E4M3);
    bits[4] = __nv_cvt_float_to_fp8(wide, __NV_NOSAT, __NV_E5M2);
    bits[5] = __nv_fp8_e5m2(__float2half(wide)).__x;
    *(unsigned short *)(bits + 6) = __nv_cvt_float2_to_fp8x2(make_float2(wide, x[t]), __NV_SATFINITE, __NV_E4M3);
    __nv_fp8_e4m3 fine;
    __nv_fp8_e5m2 coarse;
    fine.__x = coarse.__x = t;
    float *out = values + 6 * t;
    out[0] = float(fine);
    out[1] = (float)coarse;
    out[2] = __half2float(__half(__nv_cvt_fp8_to_halfraw(t, __NV_E4M3)));
    float4 four = float4(__nv_fp8x4_e4m3(make_float4(x[t], wide, 1, -x[t])));
    out[3] = four.x, out[4] = four.y, out[5] = four.w;
}
