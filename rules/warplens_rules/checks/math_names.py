"""The names of the math functions that CUDA supplies on the device."""

ROUNDING = frozenset({"ceil", "floor", "nearbyint", "rint", "round", "trunc"})

# Each has a `float` and a `double` overload, and a `float` form that ends in `f`.
_OVERLOADED = """
    acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh cospi erf erfc erfcinv erfcx erfinv exp
    exp10 exp2 expm1 fabs fdim fma fmax fmin fmod hypot lgamma log log10 log1p log2 logb normcdf normcdfinv
    pow rcbrt remainder rsqrt sin sinh sinpi sqrt tan tanh tgamma
"""
FLOATING = ROUNDING.union(_OVERLOADED.split())

# For integers too; the result has the arguments' common type.
GENERIC = frozenset({"abs", "max", "min"})

RETURNING_FLOAT = frozenset(
    {
        *(f"{name}f" for name in FLOATING),
        *(f"__{name}f" for name in (*FLOATING, "fdivide", "saturate")),
        *(f"__{name}2float" for name in ("half", "bfloat16", "low", "high")),
        *(f"__f{name}_rn" for name in ("add", "sub", "mul", "div", "maf", "rcp", "sqrt", "rsqrt")),
        *("__int_as_float", "__uint_as_float", "curand_uniform", "curand_normal"),
    }
)
