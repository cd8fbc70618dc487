// cuRAND's states, with their true sizes. A draw reads its whole state and writes it, and gives an unknown.
// sides: host device
// names: curandState curandState_t curandStateXORWOW curandStateXORWOW_t curandStateMRG32k3a curandStateMRG32k3a_t
// names: curandStatePhilox4_32_10 curandStatePhilox4_32_10_t curandStateSobol32 curandStateSobol32_t
// names: curandStateSobol64 curandStateSobol64_t curandStateScrambledSobol32 curandStateScrambledSobol32_t
// names: curandStateScrambledSobol64 curandStateScrambledSobol64_t
// names: curand curand4 curand_uniform curand_uniform4 curand_uniform_double curand_uniform2_double
// names: curand_normal curand_normal2 curand_normal4 curand_normal_double curand_normal2_double
// names: curand_log_normal curand_log_normal2 curand_log_normal4 curand_log_normal_double curand_log_normal2_double
// names: curand_uniform4_double curand_normal4_double curand_poisson curand_poisson4 curand_discrete curand_discrete4
// names: skipahead skipahead_sequence skipahead_subsequence

struct curandStateXORWOW {
    unsigned d, v[5];
    int boxmuller_flag, boxmuller_flag_double;
    float boxmuller_extra;
    double boxmuller_extra_double;
};
struct curandStateMRG32k3a { unsigned long long words[6]; };
struct curandStatePhilox4_32_10 {
    uint4 ctr, output;
    uint2 key;
    unsigned STATE;
    int boxmuller_flag, boxmuller_flag_double;
    float boxmuller_extra;
    double boxmuller_extra_double;
};
struct curandStateSobol32 { unsigned words[35]; };
struct curandStateScrambledSobol32 { unsigned words[35]; };
struct curandStateSobol64 { unsigned long long words[67]; };
struct curandStateScrambledSobol64 { unsigned long long words[67]; };

typedef curandStateXORWOW curandState;
typedef curandStateXORWOW curandState_t;
typedef curandStateXORWOW curandStateXORWOW_t;
typedef curandStateMRG32k3a curandStateMRG32k3a_t;
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;
typedef curandStateSobol32 curandStateSobol32_t;
typedef curandStateScrambledSobol32 curandStateScrambledSobol32_t;
typedef curandStateSobol64 curandStateSobol64_t;
typedef curandStateScrambledSobol64 curandStateScrambledSobol64_t;

#define DRAW(Result, name) \
    template <class State, class... More> __device__ Result name(State *state, More...) { return __warplens_draw<Result>(state); }
#define SKIP(name) \
    template <class State> __device__ void name(unsigned long long, State *state) { __warplens_draw<int>(state); }

DRAW(unsigned, curand)
DRAW(uint4, curand4)
DRAW(float, curand_uniform)
DRAW(float4, curand_uniform4)
DRAW(double, curand_uniform_double)
DRAW(double2, curand_uniform2_double)
DRAW(double4, curand_uniform4_double)
DRAW(float, curand_normal)
DRAW(float2, curand_normal2)
DRAW(float4, curand_normal4)
DRAW(double, curand_normal_double)
DRAW(double2, curand_normal2_double)
DRAW(double4, curand_normal4_double)
DRAW(float, curand_log_normal)
DRAW(float2, curand_log_normal2)
DRAW(float4, curand_log_normal4)
DRAW(double, curand_log_normal_double)
DRAW(double2, curand_log_normal2_double)
DRAW(unsigned, curand_poisson)
DRAW(uint4, curand_poisson4)
DRAW(unsigned, curand_discrete)
DRAW(uint4, curand_discrete4)
SKIP(skipahead)
SKIP(skipahead_sequence)
SKIP(skipahead_subsequence)

__device__ unsigned long long curand(curandStateSobol64 *state) { return __warplens_draw<unsigned long long>(state); }
__device__ unsigned long long curand(curandStateScrambledSobol64 *state) { return __warplens_draw<unsigned long long>(state); }
