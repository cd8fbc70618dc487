"""Macro definitions: those in files, those from the build, and those that nvcc supplies."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from warplens_rules.syntax.build_options import BuildOptions
from warplens_rules.syntax.preprocessing.targets import LIST_MACRO, target_macros
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import LITERAL, words

TOKEN = re.compile(
    rf"(\s*)((?:u8|[LuU])?R?(?:{LITERAL})|[^\W\d]\w*|\.?\d(?:[eEpP][+-]|'\w|[\w.])*"
    r"|\#\#|\.\.\.|<<<|>>>|<<=|>>=|->|::|\+\+|--|&&|\|\||<<|>>|[-+*/%&|^<>=!]=|\S)"
)
_PASTING = re.compile(r"[^,\s]\s*##")
_DEFINITION = re.compile(r"\s*([^\W\d]\w*)(?:\(([^)]*)\))?\s*")

# `__LINE__` and `__FILE__` stay in the text, so that a declaration is the same wherever it moves.
_PREDEFINED = """
    __CUDACC__ __NVCC__ __CUDACC_VER_BUILD__=0 __CUDA_RUNTIME_H__ __DRIVER_TYPES_H__
    __NVCC_DIAG_PRAGMA_SUPPORT__ __STDC_HOSTED__ __const__=const __const=const __signed__=signed
"""
_LINUX = """
    __STDC__ __GNUC__=13 __GNUC_MINOR__=0 __GNUC_PATCHLEVEL__=0
    __linux__ __linux __unix__ __unix __x86_64__ __LP64__ _LP64 __CHAR_BIT__=8 __SIZEOF_POINTER__=8
    __SIZEOF_INT__=4 __SIZEOF_LONG__=8 __SIZEOF_LONG_LONG__=8 __SIZEOF_SIZE_T__=8
    __ORDER_LITTLE_ENDIAN__=1234 __ORDER_BIG_ENDIAN__=4321 __BYTE_ORDER__=1234
"""
_WINDOWS = "_WIN32 _WIN64 _M_X64=100 _M_AMD64=100 _MSC_VER=1940 _MSVC_LANG=__cplusplus"
# Each standard's date, and the language features that it adds.
_STANDARDS = {
    "--std=c++03": ("199711L", ""),
    "--std=c++11": (
        "201103L",
        "constexpr=200704L lambdas=200907L rvalue_references=200610L static_assert=200410L "
        "variadic_templates=200704L",
    ),
    "--std=c++14": ("201402L", "constexpr=201304L generic_lambdas=201304L variable_templates=201304L"),
    "--std=c++17": (
        "201703L",
        "constexpr=201603L lambdas=201603L static_assert=201411L if_constexpr=201606L "
        "fold_expressions=201603L inline_variables=201606L structured_bindings=201606L",
    ),
    "--std=c++20": ("202002L", "constexpr=202002L concepts=202002L consteval=201811L constinit=201907L"),
}
_OPTION_MACROS = {
    "--relocatable-device-code=true": "__CUDACC_RDC__",
    "--extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "--expt-relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
}
# These count as defined, but stay in the text.
UNEXPANDED = words("""
    __has_include __FILE__ __LINE__ __host__ __device__ __global__ __shared__ __constant__ __managed__
    __forceinline__ __launch_bounds__ __align__ __grid_constant__
""")


@dataclass(frozen=True)
class Macro:
    """`parameters` is None for an object-like macro; the last of a variadic one ends in `...`.

    `span` covers the name in the `#define`. Macros of the build and of the compiler have none.
    """

    name: str
    parameters: tuple[str, ...] | None
    body: str
    span: Span | None = None
    body_start: int = 0

    @cached_property
    def tokens(self) -> list[tuple[str, str, int]]:
        """Each token of the body: its text, the space before it, and its offset in the body."""
        return [(match[2], " " if match[1] else "", match.start(2)) for match in TOKEN.finditer(self.body)]

    @cached_property
    def names(self) -> frozenset[str]:
        return words(self.body)

    @cached_property
    def is_contained(self) -> bool:
        """Whether it makes up no names and closes the brackets that it opens."""
        count = self.body.count
        return count("{") == count("}") and count("(") == count(")") and not _PASTING.search(self.body)

    @cached_property
    def positions(self) -> dict[str, int]:
        names = (name.removesuffix("...").strip() or "__VA_ARGS__" for name in self.parameters or ())
        return {name: index for index, name in enumerate(names)}

    @property
    def variadic(self) -> bool:
        return bool(self.parameters and self.parameters[-1].endswith("..."))


def parse_definition(text: str, path: str | None = None, offset: int = 0) -> Macro | None:
    """`text` is what follows `#define`, and stands at `offset` in `path`."""
    match = _DEFINITION.match(text)
    if not match:
        return None
    parameters = None if match[2] is None else tuple(filter(None, map(str.strip, match[2].split(","))))
    span = None if path is None else Span(path, offset + match.start(1), offset + match.end(1))
    return Macro(match[1], parameters, text[match.end() :].rstrip(), span, offset + match.end())


def initial_macros(build: BuildOptions, device: bool) -> dict[str, Macro]:
    """What is defined before the first line."""
    spellings = (*_compiler_macros(build), *_target_macros(build, device), *build.defines)
    return {macro.name: macro for macro in map(_given, spellings) if macro}


@lru_cache(maxsize=1024)
def _given(spelling: str) -> Macro | None:
    name, equals, value = spelling.partition("=")
    return parse_definition(f"{name} {value if equals else 1}")


def _compiler_macros(build: BuildOptions) -> Iterator[str]:
    options, (major, minor) = build.compiler_options, build.toolkit
    yield from _PREDEFINED.split()
    yield from (_WINDOWS if build.windows else _LINUX).split()
    for prefix in ("__CUDACC_VER", "__CUDA_API_VER"):
        yield from (f"{prefix}_MAJOR__={major}", f"{prefix}_MINOR__={minor}")
    for name in ("CUDART_VERSION", "__CUDART_API_VERSION", "CUDA_VERSION"):
        yield f"{name}={major * 1000 + minor * 10}"
    if build.toolkit >= (12, 8):
        yield "__CUDACC_DEVICE_ATOMIC_BUILTINS__"
    yield from (_OPTION_MACROS[option] for option in options if option in _OPTION_MACROS)
    chosen = next((option for option in options if option in _STANDARDS), "--std=c++17")
    for standard, (date, features) in _STANDARDS.items():
        yield f"__cplusplus={date}"
        yield from (f"__cpp_{feature}" for feature in features.split())
        if standard == chosen:
            break


def _target_macros(build: BuildOptions, device: bool) -> Iterator[str]:
    numbers = {int(re.sub(r"\D", "", name)) * 10 for name in (build.arch, *build.other_archs)}
    yield f"{LIST_MACRO}={','.join(map(str, sorted(numbers)))}"
    yield from target_macros(build.arch, device, build.toolkit)
