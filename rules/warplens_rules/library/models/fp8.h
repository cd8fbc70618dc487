// The conversions and the packed types of `cuda_fp8.h`. The two scalar types are built in.
// headers: cuda_fp8.h
// names: __nv_fp8x2_e4m3 __nv_fp8x2_e5m2 __nv_fp8x4_e4m3 __nv_fp8x4_e5m2 __half_raw __half2_raw
// sides: host device

#define BOTH __host__ __device__

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

struct __half_raw {
    unsigned short x;

    __half_raw() = default;
    BOTH __half_raw(unsigned short bits) : x(bits) {}
    BOTH __half_raw(__half value) : x(__half_as_ushort(value)) {}
    BOTH operator __half() const { return __ushort_as_half(x); }
};

struct alignas(4) __half2_raw {
    unsigned short x, y;

    __half2_raw() = default;
    BOTH __half2_raw(unsigned short low, unsigned short high) : x(low), y(high) {}
    BOTH __half2_raw(__half2 pair) : x(__half_as_ushort(pair.x)), y(__half_as_ushort(pair.y)) {}
    BOTH operator __half2() const { return make_half2(__ushort_as_half(x), __ushort_as_half(y)); }
};

// Without saturation, what would round past the largest number becomes NaN or infinite.
BOTH unsigned char __nv_cvt_double_to_fp8(double value, __nv_saturation_t saturation, __nv_fp8_interpretation_t format)
{
    unsigned char bits = format == __NV_E4M3 ? __nv_fp8_e4m3(value).__x : __nv_fp8_e5m2(value).__x;
    if (saturation == __NV_SATFINITE) return bits;
    if (format == __NV_E4M3) return fabs(value) > 464 ? bits | 0x7f : bits;
    return fabs(value) >= 61440 ? bits + 1 : bits;
}

BOTH __half_raw __nv_cvt_fp8_to_halfraw(unsigned char bits, __nv_fp8_interpretation_t format)
{
    return format == __NV_E4M3 ? __half(*(__nv_fp8_e4m3 *)&bits) : __half(*(__nv_fp8_e5m2 *)&bits);
}

BOTH __half2_raw __nv_cvt_fp8x2_to_halfraw2(unsigned short bits, __nv_fp8_interpretation_t format)
{
    return {__nv_cvt_fp8_to_halfraw(bits, format).x, __nv_cvt_fp8_to_halfraw(bits >> 8, format).x};
}

#define FROM(NAME, T, PAIR, WIDE, LOW, HIGH) \
    BOTH unsigned short __nv_cvt_##NAME##2_to_fp8x2(PAIR value, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) \
    { \
        return __nv_cvt_double_to_fp8(LOW, saturation, format) | __nv_cvt_double_to_fp8(HIGH, saturation, format) << 8; \
    } \
    BOTH unsigned char __nv_cvt_##NAME##_to_fp8(T value, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) \
    { \
        return __nv_cvt_double_to_fp8(WIDE, saturation, format); \
    }

FROM(float, float, float2, value, value.x, value.y)
FROM(halfraw, __half_raw, __half2_raw, __ushort_as_half(value.x), __ushort_as_half(value.x), __ushort_as_half(value.y))

#define PACKED(NAME, FORMAT) \
    struct alignas(2) __nv_fp8x2_##NAME { \
        unsigned short __x; \
        __nv_fp8x2_##NAME() = default; \
        template <class Pair> BOTH explicit __nv_fp8x2_##NAME(Pair pair) \
            : __x(__nv_fp8_##NAME(pair.x).__x | __nv_fp8_##NAME(pair.y).__x << 8) {} \
        BOTH explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, FORMAT); } \
        BOTH explicit operator float2() const { return __half22float2(operator __half2()); } \
    }; \
    struct alignas(4) __nv_fp8x4_##NAME { \
        unsigned __x; \
        __nv_fp8x4_##NAME() = default; \
        template <class Pair> BOTH explicit __nv_fp8x4_##NAME(Pair low, Pair high) \
            : __x(__nv_fp8x2_##NAME(low).__x | (unsigned)__nv_fp8x2_##NAME(high).__x << 16) {} \
        BOTH explicit __nv_fp8x4_##NAME(float4 four) : __nv_fp8x4_##NAME(make_float2(four.x, four.y), make_float2(four.z, four.w)) {} \
        BOTH explicit operator float4() const \
        { \
            const __nv_fp8_##NAME *each = (const __nv_fp8_##NAME *)&__x; \
            return make_float4(float(each[0]), float(each[1]), float(each[2]), float(each[3])); \
        } \
    };

PACKED(e4m3, __NV_E4M3)
PACKED(e5m2, __NV_E5M2)
