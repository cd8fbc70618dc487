"""Finds lane and warp numbers that leave out `threadIdx.y`, in blocks where a warp spans several rows."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING

from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.indexing.configuration import Configuration, Threads
from warplens_rules.checks.indexing.polynomial import INTEGER_OPERATORS, Atom, built_in, single
from warplens_rules.checks.indexing.trace import Trace, WarpCall
from warplens_rules.checks.rule import Problem
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WARP_SIZE = 32
_THREAD_X = single(built_in("threadIdx", "x"))


def wrong_lane_numbers(
    analysis: Analysis, kernel: ir.Function, trace: Trace, configuration: Configuration
) -> Iterator[Problem]:
    width, height, depth = configuration.block
    if not configuration.block_is_fixed or width % _WARP_SIZE == 0 or height * depth == 1:
        return
    call = next((each for each in trace.warp_calls if _spans_rows(each, configuration)), None)
    if call is None:
        return
    flat = "(threadIdx.z * blockDim.y + threadIdx.y)" if depth > 1 else "threadIdx.y"
    flat += " * blockDim.x + threadIdx.x"
    for node, value in trace.values.items():
        match node, value.atom:
            case ir.Binary(left=left), Atom("operator", "%" | "/" as symbol, (dividend, divisor)):
                if dividend != _THREAD_X or trace.values.get(left) != _THREAD_X:
                    continue
                if configuration.number(divisor) == _WARP_SIZE and (
                    witness := _witness(symbol, configuration)
                ):
                    yield Problem(
                        "error",
                        analysis.span(node),
                        f"{quoted(analysis, node)} is not the {witness}. `{call.name}` works on whole warps. "
                        f"Number the threads with `{flat}`.",
                        configuration.related(analysis),
                        fixes("Flatten the thread's index", replace(analysis, left, f"({flat})"), safe=False),
                        subjects=(kernel,),
                    )


def _spans_rows(call: WarpCall, configuration: Configuration) -> bool:
    """Whether a call mixes the lanes of several rows. A short shuffle stays within its own."""
    threads = Threads(configuration, {}, arguments=False)
    whole_warp = call.arguments and call.arguments[0].number in (0xFFFFFFFF, -1)
    if not call.name.startswith("__shfl"):
        return bool(whole_warp or not call.name.endswith("_sync")) and call.name != "__syncwarp"
    after_value = call.arguments[2 if call.name.endswith("_sync") else 1 :]
    if not after_value or any(configuration.number(width) != _WARP_SIZE for width in after_value[1:]):
        return False
    distance = after_value[0]
    return threads.knows(distance) and int(threads.values(distance)) >= configuration.block[0] % _WARP_SIZE


def _witness(symbol: str, configuration: Configuration) -> str | None:
    width, height, _ = configuration.block
    noun, divide = "lane" if symbol == "%" else "warp", INTEGER_OPERATORS[symbol]
    for rank in range(min(prod(configuration.block), 1024)):
        true, computed = divide(rank, _WARP_SIZE), divide(rank % width, _WARP_SIZE)
        if true != computed:
            thread = f"({rank % width},{rank // width % height},{rank // width // height})"
            return f"{noun} number: {configuration}, thread {thread} gets {computed} but is in {noun} {true}"
    return None
