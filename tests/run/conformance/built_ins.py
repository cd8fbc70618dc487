"""A table of operators and built-in calls, and a record of what a GPU makes of them for edge values.

To record again, on a machine with nvcc and a GPU of sm_90 or later: python -m tests.run.conformance.built_ins

An operand's letters give its type (see `OPERANDS`), and its digit tells it from the others of that type.
"""

import itertools
import random
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_suffix(".npz")
LANES = 128
OPERANDS = {
    "f": "float",
    "d": "double",
    "h": "__half",
    "b": "__nv_bfloat16",
    "hh": "__half2",
    "bb": "__nv_bfloat162",
    "s": "short",
    "us": "unsigned short",
    "i": "int",
    "u": "unsigned",
    "l": "long long",
    "ul": "unsigned long long",
}
RESULTS = [
    *OPERANDS.values(),
    "bool",
    "char",
    "signed char",
    "unsigned char",
    "long",
    "unsigned long",
    "float2",
]
_WHOLE = "bool,signed char,unsigned char,short,unsigned short,int,unsigned,long long"


def spelled(*patterns):
    """Expands `{a,b}` as a shell does. `f(3h)` is short for `f(h0, h1, h2)`."""
    for pattern in patterns:
        pieces = [
            piece.split(",") if at % 2 else [piece] for at, piece in enumerate(re.split("[{}]", pattern))
        ]
        for chosen in itertools.product(*pieces):
            yield re.sub(
                r"\(([123])([a-z]+)\)",
                lambda short: f"({', '.join(f'{short[2]}{n}' for n in range(int(short[1])))})",
                "".join(chosen),
            )


def _real(names, count):
    return [f"{{{names}}}f({count}f)", f"{{{names}}}({count}d)"]


def _narrow(one, name):
    """The functions that `__half` and `__nv_bfloat16` share."""
    two = one * 2
    return [
        f"__float2{name}{{,_rn,_rz,_ru,_rd}}(f0)",
        f"__double2{name}(d0)",
        f"__{name}2float({one}0)",
        f"__{name}2{{char,uchar}}_rz({one}0)",
        f"__{name}2{{short,ushort,int,uint,ll,ull}}_r{{n,z,u,d}}({one}0)",
        *(
            f"__{word}2{name}_r{{n,z,u,d}}({operand}0)"
            for word, operand in zip(
                ("short", "ushort", "int", "uint", "ll", "ull"), [*OPERANDS][6:], strict=True
            )
        ),
        f"__{name}_as_{{short,ushort}}({one}0)",
        f"__{{short,ushort}}_as_{name}(s0)",
        f"__float2{name}2_rn(f0)",
        f"__floats2{name}2_rn(2f)",
        f"__float22{name}2_rn(make_float2(2f))",
        f"__{name}22float2({two}0)",
        f"__{name}2{name}2({one}0)",
        f"{{__halves2,make_}}{name}2(2{one})",
        f"__{{low,high}}2{{float,{name},{name}2}}({two}0)",
        f"__{{lows,highs}}2{name}2(2{two})",
        f"{{__lowhigh2highlow,__hneg2,__habs2,__hisnan2,h2trunc,h2ceil,h2floor,h2rint,-,+}}({two}0)",
        f"{{__hneg,__habs,__hisnan,__hisinf,htrunc,hceil,hfloor,hrint,-,+}}({one}0)",
        f"__h{{add,sub,mul}}{{,_rn,_sat}}(2{one})",
        f"__h{{add,sub,mul}}2{{,_rn,_sat}}(2{two})",
        f"__h{{max,min}}{{,_nan}}(2{one})",
        f"__h{{max,min}}2{{,_nan}}(2{two})",
        f"__hdiv(2{one})",
        f"__h2div(2{two})",
        f"__hfma{{,_sat,_relu}}(3{one})",
        f"__hfma2{{,_sat,_relu}}(3{two})",
        f"__h{{eq,ne,lt,le,gt,ge}}{{,u}}(2{one})",
        f"__h{{eq,ne,lt,ge}}{{,u}}2{{,_mask}}(2{two})",
        f"__hb{{eq,ne,le,gt}}{{,u}}2(2{two})",
        f"{one}0 {{+,-,*,/,==,!=,<,>=}} {one}1",
        f"{two}0 {{+,-,*,/,==,!=,<,>=}} {two}1",
        f"({{{_WHOLE},float,double}}){one}0",
        f"({OPERANDS[one]}){{f,d,i,u,l,ul}}0",
    ]


def _atomic(operation, letters, *more):
    """Gives what it leaves behind."""
    return [
        f"(*({OPERANDS[x]} *){place} = {x}0, atomic{operation}(({OPERANDS[x]} *){place}, "
        f"{', '.join(f'{x}{n}' for n in (*more, 1))}), *({OPERANDS[x]} *){place})"
        for x in letters.split()
        for place in (("far", "near") if x in "fd" else ("far",))
    ]


_FULL = "0xffffffff"
EXACT = [
    *spelled(
        "{f,d}0 {+,-,*,/,<,!=} {f,d}1",
        "{i,u,l,ul}0 {+,<} f1",
        "{(long),(unsigned long),}l0 + {(long),(unsigned long),}ul1",
        "(long)l0 * l1",
        "{i,u,l,ul}0 {<<,>>} (u1 % 80)",
        "{-,+,!}{f,d}0",
        f"({{{_WHOLE},unsigned long long}}){{f,d}}0",
        "({float,double}){f,d,i,u,l,ul}0",
        *_real("sqrt,floor,ceil,trunc,rint,nearbyint,round,fabs,logb,ilogb,lrint,llrint,lround,llround", 1),
        *_real("fmin,fmax,fmod,remainder,copysign,fdim,nextafter", 2),
        *_real("fma", 3),
        "fmaf(f0, f1, -__fmul_rn(2f))",
        "fma(d0, d1, -__dmul_rn(2d))",
        "{ldexp,scalbn}{f,}({f,d}0, i1 % 1100)",
        "{sqrt,floor,round,fabs,abs,lround}({f,s,i,l}0)",
        "{!!isnan,!!isinf,!!isfinite,!!signbit}({f,d}0)",
        "{!!__isnanf,!!__isinff,__saturatef}(f0)",
        "{fmin,fmax,copysign,fmod}({f,d}0, {f,d}1)",
        "fdividef(2f)",
        "(frexp{f,}(f0, (int *)far))",
        "(frexp(d0, (int *)far), *(int *)far)",
        "{modff(f0,modf(f1}, (float *)far)",
        "(modf(d0, (double *)far), *(double *)far)",
        "{min,max}({i,u,s}0, {i,u}1)",
        "{min,max}({l,ul}0, {l,ul}1)",
        "{min,max}({f,d}0, {f,d}1)",
        "std::{min,max}(2{f,d,s,u})",
        "std::clamp(f0, -1.0f, 1.0f)",
        "{u,ll,ull}{min,max}(2{i,ul})",
        "{abs,labs,llabs}({s,i,l}0 | 1)",
        "__f{add,sub,mul,div}_r{n,z,u,d}(2f)",
        "__d{add,sub,mul,div}_r{n,z,u,d}(2d)",
        "__f{rcp,sqrt}_r{n,z,u,d}(f0)",
        "__d{rcp,sqrt}_r{n,z,u,d}(d0)",
        "__fmaf{,_ieee}_r{n,z,u,d}(3f)",
        "__fma_r{n,z,u,d}(3d)",
        "{__frsqrt_rn,__dsqrt_rn,__float_as_int,__float_as_uint}(f0)",
        "__dadd_rn(2f)",
        "__fadd_rn(2d)",
        "__float2{int,uint,ll,ull}_r{n,z,u,d}(f0)",
        "__float2int_rn({d,i}0)",
        "__double2{int,uint,ll,ull,float}_r{n,z,u,d}(d0)",
        "__{int,uint}2float_r{n,z,u,d}(i0)",
        "__{int,uint}2double_rn(i0)",
        "__{ll,ull}2{float,double}_r{n,z,u,d}(l0)",
        "__{int,uint}_as_float(i0)",
        "__float_as_uint(t % 2 ? __uint_as_float(0x7f800001) : __uint_as_float(u0))",
        "__{double_as_longlong,double2hiint,double2loint}(d0)",
        "__longlong_as_double(l0)",
        "__hiloint2double(2i)",
        *_narrow("h", "half"),
        *_narrow("b", "bfloat16"),
        "(__half)b0",
        "(__nv_bfloat16)h0",
        *(f"{x}0 {symbol}= {x}1" for x in ("h", "hh", "b", "bb") for symbol in "+*/"),
        "{s,us,i,u,l}0 {+,*}= {f,d}1",
        "{++,--}{f,h,b}0",
        "{fminf,fmaxf}(2{h,b})",
        "{min,max}({(char),(bool),}s0, us1)",
        "(float)(-1 - t)",
        "(double)~({l,ul}0 >> 1)",
        "({float,__half,__nv_bfloat16})({1152921573326323713LL,16842753,1.00390626})",
        "__{popc,ffs,clz,brev}{,ll}({i,ul}0)",
        "__{mul24,umul24,mulhi,umulhi,hadd,rhadd,uhadd,urhadd}(2i)",
        "__{mul64hi,umul64hi}(2l)",
        "__{sad,usad,byte_perm,funnelshift_l,funnelshift_r,funnelshift_lc,funnelshift_rc}(3u)",
        "__dp{4a,2a_lo,2a_hi}(3{i,u})",
        "__dp4a(*(char4 *)&i0, *(char4 *)&i1, i2)",
        "__dp4a(*(uchar4 *)&i0, *(uchar4 *)&i1, u2)",
        "__v{abs,absss,neg,negss}{2,4}(u0)",
        "__v{add,sub}{,ss,us}{2,4}(2u)",
        "__v{avg,absdiff,max,min,sad}{s,u}{2,4}(2u)",
        "__v{haddu,cmpeq,cmpne,seteq,setne}{2,4}(2u)",
        "__v{cmp,set}{ge,gt,le,lt}{s,u}{2,4}(2u)",
        *_atomic("Add", "i ul f d h hh b bb"),
        *_atomic("Sub", "i u"),
        *_atomic("Exch", "i ul f"),
        *_atomic("Min", "i u l ul"),
        *_atomic("Max_system", "i u l ul"),
        *_atomic("Inc", "u"),
        *_atomic("Dec", "u"),
        *_atomic("And_block", "i ul"),
        *_atomic("Or", "u l"),
        *_atomic("Xor", "i ul"),
        *_atomic("CAS", "i us ul", 2),
        f"__shfl_sync({_FULL}, {{f,d,s,ul,h,hh}}0, i1)",
        f"__shfl{{,_up,_down,_xor}}_sync({_FULL}, i0, {{3,u1 % 40}}, {{32,8,1}})",
        f"__shfl_xor_sync({_FULL}, i0 > 0, 1)",
        f"__{{ballot,any,all}}_sync({_FULL}, {{i0,t < 70,t * 0.125f,(long long)t << 30}})",
        f"__match_any_sync({_FULL}, {{i0 % 5,f0,d0,ul0}})",
        f"__reduce_{{add,min,max}}_sync({_FULL}, {{i,u,s}}0)",
        f"__reduce_{{and,or,xor}}_sync({_FULL}, i0 | 0x80000f00)",
        f"__reduce_{{and,or,xor}}_sync({_FULL}, i0 | -256)",
        "__syncthreads_{count,and,or}({i0,t * 0.125f})",
        "tile.shfl{,_up,_down,_xor}({f,s}0, 3)",
        "tile.{ballot,any,all}(i0 > 0)",
        "tile.{thread_rank,size,num_threads,meta_group_rank,meta_group_size}()",
        "cg::this_thread_block().{thread_rank,size}()",
        "cg::this_grid().{thread_rank,size,block_rank,num_blocks}()",
        *(
            f"cg::{{reduce,inclusive_scan}}(tile, {x}0, cg::{{plus,less,greater}}<{OPERANDS[x]}>())"
            for x in ("i", "ul", "f", "h")
        ),
        "cg::{reduce,inclusive_scan}(cg::tiled_partition<32>(cg::this_thread_block()), "
        "f0, cg::plus<float>())",
        "cg::reduce(tile, i0, cg::bit_{and,or,xor}<int>())",
        "cg::{inclusive,exclusive}_scan(tile, {u,f}0)",
    )
]
# CUDA bounds the error of these, but does not define their last bits.
CLOSE = [
    *spelled(
        *_real("cbrt,rcbrt,rsqrt,exp,exp2,exp10,expm1,log,log2,log10,log1p,sin,cos,tan,sinpi,cospi", 1),
        *_real("asin,acos,atan,sinh,cosh,tanh,asinh,acosh,atanh,erf,erfc,lgamma,tgamma,normcdf", 1),
        *_real("pow,atan2,hypot,rhypot", 2),
        *_real("norm3d,rnorm3d", 3),
        "{exp,rsqrt,exp10,sinpi,normcdf}(f0)",
        "{exp,log}(i0)",
        "pow({f,d,i}0, {f1,d1,i1 % 9})",
        "atan2(f0, {d,i}1)",
        "__{exp,exp10,log,log2,log10,tanh}f(f0)",
        "__{sin,cos,tan}f(fmodf(f0, 1.5f))",
        "__powf(f0, fmodf(f1, 4))",
        "__fdividef(2f)",
        "(sincos{,pi}f(f0, (float *)far, (float *)near), *(float *){far,near})",
        "(sincos{,pi}(d0, (double *)far, (double *)near), *(double *){far,near})",
        "(sincosf(d0, (float *)far, (float *)near), *(float *)far)",
        "(sincos(f0, (double *)far, (double *)near), *(double *)far)",
        "h{sqrt,rsqrt,rcp,log,log2,log10,exp,exp2,exp10,sin,cos,tanh}({h,b}0)",
        "h2{sqrt,rcp,log,log2,exp,exp2,exp10}({hh,bb}0)",
    )
]
CASES = [*dict.fromkeys([*EXACT, *CLOSE])]
PRINTED = [
    r'"%d %i %u %x %X %o %c %%\n", -5, 7, -1, 255, 255u, 8, 65',
    r'"%5d|%-5d|%05d|%+d|% d|%.3d|%08.3d|%.0d|%+u\n", 42, 42, -42, 42, 42, 7, 7, 0, 3',
    r'"%#x %#X %#o %#x %#o %#06x\n", 255, 255, 8, 0, 0, 10',
    r'"%hd %hu %hx %ld %lu %lld %llx\n", 70000, -1, -1, -5L, -5L, 1LL << 40, -1LL',
    r'"%f %.0f %.0f %#.0f %10.3f|%-10.2e|", 0.1f, 0.5, 1.5, 2.0, -2.0005, 1e10',
    r'"%E %g %g %G %#g\n", 1e-5, 1e5, 1e6, 1e-10, 1.0',
    r'"%f %f %5.1f %08f %E %+f %lf\n", INFINITY, -INFINITY, NAN, INFINITY, INFINITY, -0.0, 2.5',
    r'"%s|%8s|%-8s|%.2s|%3c|%s\n", "abc", "abc", "abc", "abc", 120, "cdef"',
    r'"%*d|%-*d|\n", 5, 42, 4, 7',
    r'"%d %d %d %d\n", true, (char)-3, (unsigned char)200, (short)-300',
    r'"%li %.f %#.3o %-+5d| %+.0e\n", -1L, 2.5, 8, 3, 0.0',
    r'"%d\n", (1LL << 32) + 5',
]


def _column(rng, letter):
    """The bits of three operands for each lane: all pairs of the first eight edges, then other values."""
    if letter in ("hh", "bb"):
        low = _column(rng, letter[0])
        return low | np.roll(low, 37, axis=1) << np.uint64(16)
    if letter in "fdhb":
        dtype = np.dtype({"d": "f8", "h": "f2"}.get(letter, "f4"))
        info = np.finfo(dtype)
        tiny = float(info.smallest_subnormal) * (65536 if letter == "b" else 1)
        edges = [
            0.0,
            -0.0,
            np.inf,
            np.nan,
            1.0,
            -2.5,
            float(info.max),
            3 * tiny,
            -np.inf,
            -1.0,
            0.5,
            -0.5,
            1.5,
        ]
        edges += [
            0.5 - float(info.epsneg) / 2,
            1 / float(info.eps) + 1,
            255.5,
            300.0,
            -129.0,
            65519.0,
            65520.0,
        ]
        edges += [
            2.0**31,
            -(2.0**31),
            2.0**32,
            2.0**63,
            2.0**64,
            1e10,
            -1e10,
            -float(info.max),
            float(info.tiny),
        ]
        edges += [
            1 + 2.0**-8 + 2.0**-40,
            1 + 2.0**-11 + 2.0**-40,
            1 + 2.0**-24,
            2.0**-25,
            1e-30,
            1e-200,
            1000.0,
        ]

        def other():
            return rng.uniform(-1, 1) * 2.0 ** rng.choice([0, 0, 1, 3, 6, 14, -12])
    else:
        bits = {"s": 16, "us": 16, "i": 32, "u": 32}.get(letter, 64)
        dtype, top = np.dtype(f"u{bits // 8}"), 1 << bits - 1
        edges = [0, 1, -1, top, top - 1, 33, 0x7F80807F, 0x80007FFF, 2049, 65519, 65520, -65520, 257, 32, 31]
        edges += [
            (1 << 24) + 1,
            -(1 << 24) - 3,
            (1 << 53) + 1,
            (1 << 60) + (1 << 36) + 1,
            (1 << 30) + (1 << 22) + 1,
        ]
        edges = [edge % (2 * top) for edge in edges]

        def other():
            return rng.getrandbits(rng.choice([bits, bits, 6, 12]))

    rows = [(a, b, rng.choice(edges[:8])) for a in edges[:8] for b in edges[:8]]
    rows += [(edge, other(), other()) for edge in edges[8:]]
    rows += [(other(), other(), other()) for _ in range(LANES - len(rows))]
    with np.errstate(over="ignore"):
        words = np.array(rows, dtype).T.copy().view(f"u{dtype.itemsize}").astype(np.uint64)
    return words >> np.uint64(16) if letter == "b" else words


def operands():
    rng = random.Random(0)
    return np.concatenate([_column(rng, letter) for letter in OPERANDS])


PRELUDE = """
#include <algorithm>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
typedef unsigned long long Word;
""" + "".join(
    f"__device__ void put({name} value, Word *out, char *type) {{ *({name} *)out = value; *type = {at}; }}\n"
    for at, name in enumerate(RESULTS)
)


def kernel(name, case):
    """Lane `first + threadIdx.x` writes the result's bits, and its type as an index into `RESULTS`."""
    loads = [
        f"{type_} {letter}{n} = *(const {type_} *)(in + {(3 * at + n) * LANES} + t);"
        for at, (letter, type_) in enumerate(OPERANDS.items())
        for n in range(3)
        if re.search(rf"\b{letter}{n}\b", case)
    ]
    loads += [f"__shared__ Word cells[{LANES}]; Word *near = cells + t;"] * ("near" in case)
    loads += ["auto tile = cg::tiled_partition<8>(cg::this_thread_block());"] * ("tile" in case)
    return f"""__global__ void {name}(const Word *in, Word *out, char *types, int first) {{
    int t = first + threadIdx.x; Word *far = out + {LANES} + t; {" ".join(loads)}
    put({case}, out + t, types + t);\n}}\n"""


def printing_kernel():
    return "__global__ void print() {\n" + "".join(f"printf({line});\n" for line in PRINTED) + "}\n"


def program():
    kernels = "".join(kernel(f"k{at}", case) for at, case in enumerate(CASES))
    return f"""{PRELUDE}{kernels}{printing_kernel()}
__managed__ Word in[{3 * len(OPERANDS) * LANES}], out[{2 * LANES}];
__managed__ char types[{LANES}];
int main() {{
    fread(in, 1, sizeof in, stdin);
    FILE *file = fopen("results", "wb");
    for (auto kernel : {{{", ".join(f"k{at}" for at in range(len(CASES)))}}}) {{
        std::fill_n(out, {LANES}, 0);
        kernel<<<1, {LANES}>>>(in, out, types, 0);
        if (cudaDeviceSynchronize() || cudaGetLastError()) return 1;
        out[{LANES}] = types[0];
        fwrite(out, 8, {LANES + 1}, file);
    }}
    print<<<1, 1>>>();
    return cudaDeviceSynchronize();
}}"""


def main():
    given = operands()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "main.cu").write_text(program())
        build = ["nvcc", "-w", "-arch=native", "--expt-relaxed-constexpr", "main.cu", "-o", "main"]
        subprocess.run(build, cwd=folder, check=True)
        printed = subprocess.check_output([folder / "main"], cwd=folder, input=given.tobytes()).decode()
        rows = np.fromfile(folder / "results", np.uint64).reshape(len(CASES), LANES + 1)
    device = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    np.savez_compressed(
        RECORDED,
        recorded_on=device.strip(),
        cases=CASES,
        operands=given,
        bits=rows[:, :-1],
        types=rows[:, -1],
        printed=printed,
    )
    print(f"Recorded {len(CASES)} cases.")


if __name__ == "__main__":
    main()
