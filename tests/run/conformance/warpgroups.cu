#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define FOUR(LETTER, AT) LETTER(d[AT]), LETTER(d[AT + 1]), LETTER(d[AT + 2]), LETTER(d[AT + 3])
#define EIGHT(LETTER, AT) FOUR(LETTER, AT), FOUR(LETTER, AT + 4)
#define BEGIN asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define END asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory")
#define PRODUCT(FORM, LETTER, OPTIONS) \
    BEGIN; \
    asm volatile("wgmma.mma_async.sync.aligned." FORM " {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, " OPTIONS ";" \
                 : EIGHT(LETTER, 0) : "l"(a), "l"(b) : "memory"); \
    END; \
    for (int i = 0; i < 8; ++i) out[i * 128 + threadIdx.x] = d[i]; \
    out += 1024

// Small whole numbers, whose products no order of the sum can change.
template <class T> __device__ unsigned filled()
{
    constexpr int COUNT = 16384 / sizeof(T);
    __shared__ alignas(1024) T tile[COUNT];
    for (unsigned i = threadIdx.x; i < COUNT; i += 128) tile[i] = T(float((int)(i * 0x9e3779b9u >> 12 & 7) - 3));
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    return __cvta_generic_to_shared(tile);
}

__device__ unsigned long long descriptor(unsigned address, unsigned leading, unsigned stride, unsigned long long swizzle)
{
    return (address & 0x3ffff) >> 4 | leading >> 4 << 16 | (unsigned long long)(stride >> 4) << 32 | swizzle << 62;
}

// warplens: run <<<4, 128>>>(out = empty(4 * 3 * 1024))
__global__ void wgmma_by_swizzle(float *out)
{
    unsigned tile = filled<half>(), swizzle = blockIdx.x;
    unsigned long long a = descriptor(tile + (swizzle == 1 ? 32 : 0), 2048, 1024, swizzle);
    unsigned long long b = descriptor(tile + 8192, 1024, 2048, swizzle);
    float d[8] = {};
    out += swizzle * 3 * 1024;
    PRODUCT("m64n16k16.f32.f16.f16", "+f", "1, 1, 1, 0, 0");
    PRODUCT("m64n16k16.f32.f16.f16", "+f", "1, -1, 1, 0, 1");
    a = descriptor(tile, 2048, 1024, swizzle);
    PRODUCT("m64n16k16.f32.f16.f16", "+f", "0, 1, 1, 1, 0");
}

// warplens: run <<<1, 128>>>(out = empty(1024))
__global__ void wgmma_of_bfloats(float *out)
{
    unsigned tile = filled<__nv_bfloat16>();
    unsigned long long a = descriptor(tile, 16, 1024, 1), b = descriptor(tile + 8192 + 96, 16, 1024, 1);
    float d[8] = {1, 2, 3};
    PRODUCT("m64n16k16.f32.bf16.bf16", "+f", "1, 1, -1, 0, 0");
}

// warplens: run <<<1, 128>>>(out = empty(1024))
__global__ void wgmma_of_short_floats(float *out)
{
    unsigned tile = filled<float>();
    unsigned long long a = descriptor(tile, 128, 256, 0), b = descriptor(tile + 8192, 16, 512, 2);
    float d[8] = {};
    PRODUCT("m64n16k8.f32.tf32.tf32", "+f", "1, 1, 1");
}

// warplens: run <<<1, 128>>>(out = empty(2048))
__global__ void wgmma_of_small_floats(float *out)
{
    unsigned tile = filled<__nv_fp8_e4m3>();
    unsigned long long a = descriptor(tile, 16, 256, 3), b = descriptor(tile + 8192, 16, 1024, 1);
    float d[8] = {};
    PRODUCT("m64n16k32.f32.e4m3.e4m3", "+f", "1, 1, 1");
    PRODUCT("m64n16k32.f32.e4m3.e5m2", "+f", "0, 1, 1");
}

// warplens: run <<<1, 128>>>(out = empty(1024))
__global__ void wgmma_of_bytes(int *out)
{
    unsigned tile = filled<signed char>();
    unsigned long long a = descriptor(tile, 16, 1024, 1), b = descriptor(tile + 8192, 16, 1024, 1);
    int d[8] = {7};
    PRODUCT("m64n16k32.s32.s8.u8", "+r", "1");
}

// warplens: run <<<1, 256>>>(left = iota(2048), out = empty(256 * 36))
__global__ void wgmma_from_registers(const unsigned short *left, half2 *out)
{
    __shared__ alignas(1024) half tile[144 * 16];
    for (int i = threadIdx.x; i < 144 * 16; i += 256) tile[i] = i * 7 % 5 - 2;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    unsigned a[4], d[36] = {};
    for (int i = 0; i < 4; ++i) {
        half2 pair = make_half2(left[threadIdx.x * 8 + 2 * i] % 7, left[threadIdx.x * 8 + 2 * i + 1] % 3);
        a[i] = *(unsigned *)&pair;
    }
    BEGIN;
    asm volatile("wgmma.mma_async.sync.aligned.m64n144k16.f16.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,"
                 "%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35},"
                 "{%36,%37,%38,%39}, %40, 1, 1, 1, 0;"
                 : EIGHT("+r", 0), EIGHT("+r", 8), EIGHT("+r", 16), EIGHT("+r", 24), FOUR("+r", 32)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor(__cvta_generic_to_shared(tile), 128, 256, 0))
                 : "memory");
    END;
    for (int i = 0; i < 36; ++i) out[i * 256 + threadIdx.x] = *(half2 *)&d[i];
}
