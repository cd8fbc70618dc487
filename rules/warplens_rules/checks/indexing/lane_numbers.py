"""Finds lane and warp numbers that leave out `threadIdx.y`, in blocks where a warp spans several rows."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from operator import floordiv, mod

from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.indexing.configuration import Configuration, Threads
from warplens_rules.checks.indexing.formulas import Indices
from warplens_rules.checks.rule import Problem
from warplens_rules.model import ir
from warplens_rules.modes.symbolic.summary import Operation
from warplens_rules.values.sums import normal
from warplens_rules.values.terms import built_in, constant

_WARP_SIZE = 32
_THREAD_X = built_in("threadIdx", "x")


def wrong_lane_numbers(indices: Indices, configuration: Configuration) -> Iterator[Problem]:
    width, height, depth = configuration.block
    if not configuration.block_is_fixed or width % _WARP_SIZE == 0 or height * depth == 1:
        return
    call = next((each for each in indices.warp_calls if _spans_rows(each, configuration)), None)
    if call is None:
        return
    flat = "(threadIdx.z * blockDim.y + threadIdx.y)" if depth > 1 else "threadIdx.y"
    flat += " * blockDim.x + threadIdx.x"
    analysis = configuration.analysis
    for node, value in indices.divisions:
        witness = value.operands == (_THREAD_X, constant(_WARP_SIZE)) and _witness(value.op, configuration)
        if witness and isinstance(node, ir.Binary):
            yield configuration.problem(
                "error",
                node,
                f"{quoted(analysis, node)} is not the {witness}. `{call.name}` works on whole warps. "
                f"Number the threads with `{flat}`.",
                fixes("Flatten the thread's index", replace(analysis, node.left, f"({flat})"), safe=False),
            )


def _spans_rows(call: Operation, configuration: Configuration) -> bool:
    """Whether a call mixes the lanes of several rows. A short shuffle stays within its own."""
    threads = Threads(configuration, {}, arguments=False)
    arguments = [*map(normal, call.operands)]
    whole_warp = arguments and arguments[0].number in (0xFFFFFFFF, -1)
    if not call.name.startswith("__shfl"):
        return bool(whole_warp or not call.name.endswith("_sync")) and call.name != "__syncwarp"
    after_value = arguments[2 if call.name.endswith("_sync") else 1 :]
    if not after_value or any(configuration.number(width) != _WARP_SIZE for width in after_value[1:]):
        return False
    distance = after_value[0]
    return threads.knows(distance) and int(threads.values(distance)) >= configuration.block[0] % _WARP_SIZE


def _witness(symbol: str, configuration: Configuration) -> str | None:
    width, height, _ = configuration.block
    noun, divide = ("lane", mod) if symbol == "%" else ("warp", floordiv)
    for rank in range(min(prod(configuration.block), 1024)):
        true, computed = divide(rank, _WARP_SIZE), divide(rank % width, _WARP_SIZE)
        if true != computed:
            thread = f"({rank % width},{rank // width % height},{rank // width // height})"
            return f"{noun} number: {configuration}, thread {thread} gets {computed} but is in {noun} {true}"
    return None
