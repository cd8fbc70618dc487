"""The macros that rest on the target, and the tests of them that stand outside the preprocessor."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

DEVICE_MACRO = "__CUDA_ARCH__"
# The one that is the same in each pass of a build.
LIST_MACRO = "__CUDA_ARCH_LIST__"
# How the names of the others start.
TARGET_MACROS = ("__CUDA_ARCH_", "NV_PROVIDES_SM_", "NV_IS_EXACTLY_SM_", "NV_HAS_FEATURE_SM_", "NV_IS_")
# Each macro of <nv/target> that chooses statements leads to this one.
CHOOSING_MACRO = "__NV_CHOOSE"

_NUMBERS = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120)
_MOST_CASES = 8
# The statements may stand in parentheses. If they do, `__NV_MARK` drops those; either way it is pasted away.
_CHOOSERS = f"""
    NV_ANY_TARGET=1 NV_NO_TARGET=0 NV_IF_ELSE_TARGET(...)=NV_IF_TARGET(__VA_ARGS__)
    NV_IF_TARGET(c,...)=__NV_CHOOSE(c,__VA_ARGS__,(),()) __NV_CHOOSE(c,...)=__NV_CHOOSE_##c(__VA_ARGS__)
    __NV_CHOOSE_1(t,...)={{__NV_BARE(__NV_MARK~t)}} __NV_CHOOSE_0(t,f,...)={{__NV_BARE(__NV_MARK~f)}}
    __NV_MARK(...)=__NV_MARK~__VA_ARGS__ __NV_BARE(...)=__NV_PASTE(__VA_ARGS__)
    __NV_PASTE(...)=__NV_NO##__VA_ARGS__ __NV_NO__NV_MARK=
    NV_DISPATCH_TARGET(...)=__NV_CASE_0(__VA_ARGS__{",1,()" * (_MOST_CASES + 1)})
    __NV_CASE_{_MOST_CASES}(...)=
"""
_COMPARISON = re.compile(r"\b\w+\s*(?:[/*]\s*\d+\s*)?(?:[<>=!]=|[<>])\s*\w+")
_STORED = re.compile(rf"(?:[^<>=!]=|\breturn|\{{)\s*{DEVICE_MACRO}\s*[;}}]")
_BOUND = re.compile(r"(?:[<>=!]=|[<>])\s*(?:[5-9]|1[0-2])\d0\b")


def target_macros(arch: str, device: bool, toolkit: tuple[int, int]) -> Iterator[str]:
    """Spelled as after `-D`. Many of the toolkit's headers include <nv/target>, so its macros are here."""
    number = int(re.sub(r"\D", "", arch)) if device else 0
    yield from (each.replace("~", " ") for each in _CHOOSERS.split())
    for case in range(_MOST_CASES):
        yield f"__NV_CASE_{case}(c,t,...)=NV_IF_TARGET(c,t,(__NV_CASE_{case + 1}(__VA_ARGS__)))"
    yield from (f"NV_IS_DEVICE={device:d}", f"NV_IS_HOST={not device:d}")
    for each in _NUMBERS:
        yield from (
            f"NV_PROVIDES_SM_{each}={number >= each:d}",
            f"NV_IS_EXACTLY_SM_{each}={number == each:d}",
        )
    for name in ("90a", "100a", "101a"):
        yield f"NV_HAS_FEATURE_SM_{name}={device and arch.endswith(f'_{name}'):d}"
    if not device:
        return
    yield f"{DEVICE_MACRO}={number}0"
    if arch.endswith("a"):
        yield f"__CUDA_ARCH_FEAT_SM{number}_ALL"
    if toolkit >= (12, 9):
        if arch.endswith("a"):
            yield f"__CUDA_ARCH_SPECIFIC__={number}0"
        if arch.endswith(("a", "f")):
            yield f"__CUDA_ARCH_FAMILY_SPECIFIC__={number}0"


def written_tests(texts: Iterable[str], names: Iterable[str], whole: str) -> Iterator[str]:
    """Conditions, as for `#if`, in a block of code and the macros that it uses. `names` are those macros.

    Where the target's number is stored, any bound like it in the `whole` file may be a test of it.
    """
    names = set(names)
    yield from sorted(name for name in names if name.startswith(TARGET_MACROS[1:]))
    for text in texts if DEVICE_MACRO in names else ():
        for comparison, words in _comparisons(text):
            if not names.isdisjoint(words):
                yield comparison
        if DEVICE_MACRO in text and _STORED.search(text):
            yield from (DEVICE_MACRO + bound for bound in dict.fromkeys(_BOUND.findall(whole)))


@lru_cache(maxsize=256)
def _comparisons(text: str) -> list[tuple[str, list[str]]]:
    return [(each, re.findall(r"\w+", each)) for each in dict.fromkeys(_COMPARISON.findall(text))]
