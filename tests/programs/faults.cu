// Its argument picks one fault, whose line ends in that name.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

__global__ void fill(int *x) { x[threadIdx.x] = threadIdx.x + 1; }  // overrun freed host-pointer
__global__ void shift(int *x) { x[threadIdx.x] = x[threadIdx.x + 1]; }  // race
__global__ void sum(int *total) { atomicAdd(total, 1); }  // unset
__global__ void reverse(int *x) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 1;
    __syncthreads();
    x[threadIdx.x] = tile[63 - threadIdx.x];  // unset-shared
}
__global__ void hidden(int *x) {
    int own[4];
    for (int i = 0; i <= 4; ++i) own[i] = i;  // own-array
    x[threadIdx.x] = own[2];
}
__global__ void insist(int n) { assert(n < 0); }  // assert
__global__ void spin(int *x) { for (int i = 0; i != -1; i += 2) *x = i; }  // endless-kernel

int main(int count, char **words) {
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    int *device, *managed, *host = (int *)malloc(128), *volatile none = nullptr;
    cudaStream_t one, other;
    cudaMalloc(&device, 256), cudaMallocManaged(&managed, 256), cudaStreamCreate(&one), cudaStreamCreate(&other);
    if (is("overrun")) fill<<<1, 65>>>(device);
    if (is("freed")) cudaFree(device), fill<<<1, 1>>>(device);
    if (is("host-pointer")) fill<<<1, 1>>>(host);
    if (is("race")) fill<<<1, 64>>>(device), shift<<<1, 63>>>(device);
    if (is("unset")) sum<<<1, 32>>>(device);
    if (is("unset-shared")) reverse<<<1, 32>>>(device);
    if (is("own-array")) hidden<<<1, 1>>>(device);
    if (is("assert")) insist<<<1, 1>>>(1), printf("%d %d\n", cudaDeviceSynchronize(), cudaMalloc(&device, 4));
    if (is("endless-kernel")) spin<<<1, 1>>>(device);
    if (is("host-use")) device[3] = 1;  // host-use
    if (is("early") || is("streams")) fill<<<1, 64, 0, one>>>(managed);
    if (is("early")) printf("%d\n", managed[1]);  // early
    if (is("streams")) cudaMemcpyAsync(device, managed, 256, cudaMemcpyDefault, other);  // streams
    if (is("copy")) cudaMemcpy(device, host, 260, cudaMemcpyHostToDevice);  // copy
    if (is("host-copy")) cudaMemcpy(host, device, 256, cudaMemcpyDeviceToHost);  // host-copy
    if (is("no-launch")) fill<<<1, 2048>>>(device);  // no-launch
    if (is("crash")) *none = 1;  // crash
    if (is("memory")) memset(malloc(size_t(1) << 33), 1, count);  // memory
    if (is("lacking")) cudaGraphCreate(nullptr, 0);  // lacking
    if (is("exit")) exit(3);  // exit
    if (is("echo")) fill<<<1, 8>>>(device + 4), printf("%s %c%c\n", words[2], getchar(), fgetc(fopen("data.txt", "r")));
    if (is("wait") && fork()) printf("%d\n", getpid());
    while (is("wait") || is("endless-host")) sleep(1);  // endless-host
    puts("the end");
}
