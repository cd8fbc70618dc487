// PyTorch's element types and devices, and the arithmetic that goes with them.
// namespaces: at c10 torch
// sides: host device

#pragma once

namespace c10 {

enum class ScalarType : int {
    Byte, Char, Short, Int, Long, Half, Float, Double, ComplexHalf, ComplexFloat, ComplexDouble, Bool,
    BFloat16 = 15, Float8_e5m2 = 23, Float8_e4m3fn, Float8_e5m2fnuz, Float8_e4m3fnuz, UInt16, UInt32, UInt64
};
constexpr ScalarType kByte = ScalarType::Byte, kChar = ScalarType::Char, kShort = ScalarType::Short;
constexpr ScalarType kInt = ScalarType::Int, kLong = ScalarType::Long, kBool = ScalarType::Bool;
constexpr ScalarType kHalf = ScalarType::Half, kFloat = ScalarType::Float, kDouble = ScalarType::Double;
constexpr ScalarType kBFloat16 = ScalarType::BFloat16;
constexpr ScalarType kFloat8_e5m2 = ScalarType::Float8_e5m2, kFloat8_e4m3fn = ScalarType::Float8_e4m3fn;
constexpr ScalarType kUInt16 = ScalarType::UInt16, kUInt32 = ScalarType::UInt32, kUInt64 = ScalarType::UInt64;

enum class DeviceType : int { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;

enum class MemoryFormat : int { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

}

namespace at {

using namespace c10;

template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<half> { using type = float; };
template <> struct OpMathType<nv_bfloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, bool ON_GPU> struct AccumulateType {
    using type = std::conditional_t<std::is_integral<T>::value, int64_t, opmath_type<T>>;
};
template <bool ON_GPU> struct AccumulateType<bool, ON_GPU> { using type = bool; };
template <> struct AccumulateType<float, false> { using type = double; };
template <class T, bool ON_GPU> using acc_type = typename AccumulateType<T, ON_GPU>::type;

template <class T> __host__ __device__ T ceil_div(T total, T part) { return (total + part - 1) / part; }
template <class T> __host__ __device__ T round_up(T total, T part) { return ceil_div(total, part) * part; }

namespace cuda {

template <class T> __host__ __device__ T ATenCeilDiv(T total, T part) { return (total + part - 1) / part; }

}
}

namespace torch {

using namespace at;

using Dtype = ScalarType;
constexpr Dtype kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr Dtype kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;
constexpr Dtype kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;

}
