"""The values that are worth a replay, whether or not the solver can follow the kernel.

data     the survey's sizes, with data: rising numbers, then repeats and what the kernel compares them with
flag     a value that the kernel tests an argument for
unequal  round sizes that all differ, in rising and in falling order
small    the least sizes that reach the launch
window   a loop that is longer than the distance between the threads that run it
odd      for a kernel that stands alone, sizes that are multiples of nothing
large    one size past what a capped grid covers (`limits.py`)
huge     sizes whose product passes 2^32 (`overflow.py`)
model    what the solver finds where its proof fails (`models.py`, and `stated.py` for a given shape)
"""

from __future__ import annotations

from collections.abc import Iterator
from math import isfinite

from warplens_rules.analysis.preconditions import named_values
from warplens_rules.analysis.witness.subjects import Subject
from warplens_rules.model.types import FloatType
from warplens_rules.modes.data import Data, bit_of
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.modes.sampled.replay import DataFlow
from warplens_rules.modes.sampler import MANY_INPUTS
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Access, Site
from warplens_rules.values.sums import conjuncts, factors, normal, stride, times, upper_bound
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import ZERO, Term

_MOST_FLAGS, _MOST_VALUES_DEALT = 4, 6
# Past this, a constant stands for infinity rather than for a value that data has.
_LARGEST_CONSTANT = 1 << 24


def contrary(data: Data, flow: DataFlow, distinct: int) -> Data | None:
    """Data that does what rising numbers don't. `distinct` has the buffers that are assumed not to repeat."""
    dealt: list[tuple[int, tuple[float, ...]]] = []
    for buffer, loads in sorted(flow.loads.items()):
        bit, is_float = bit_of(buffer), any(isinstance(each.value.type, FloatType) for each in loads)
        tests = [(x, c) for x, c in flow.tests.get(buffer, ()) if isfinite(c) and abs(c) < _LARGEST_CONSTANT]
        ends = [c for symbol, c in tests if symbol in ("<=", ">") and c > 0]
        matched = [c for symbol, c in tests if symbol in ("==", "!=")]
        if bit & (flow.bounded | distinct) or not loads:
            continue
        if bit & flow.indexed:
            dealt.append((buffer, (ends[0] if ends else 1,)))
        elif matched and buffer in data.written:
            dealt.append((buffer, (matched[0],)))
        elif bit & flow.decided:
            around = (c + step for _, c in tests for step in ((-0.5, 0.5, 0) if is_float else (-1, 0, 1)))
            natural = min((c for _, c in tests), default=0) >= 0 and not any(
                x in ("<", ">=") for x, _ in tests
            )
            values = [x for x in dict.fromkeys(around) if x >= 0 or is_float or not natural]
            dealt.append((buffer, tuple(values[:_MOST_VALUES_DEALT])))
    return data._replace(dealt=tuple(dealt)) if dealt else None


def _inputs_by_name(launch: Launch) -> dict[str, Input]:
    """The inputs that the kernel gets as they are, by the names that it has for them."""
    return {
        name: item
        for name, value in named_values(launch).items()
        for item in launch.inputs_of(value.taint)
        if value.taint & SAMPLED == item.bit and value.data == item.value and item.is_size
    }


def flags(launch: Launch, summary: Summary) -> list[tuple[Input, int]]:
    """An argument that is only ever compared for equality is no size, so its sample means nothing."""
    inputs = _inputs_by_name(launch)
    found: dict[tuple[str, int], None] = {}
    sizes = set()
    for operation in summary.operations:
        for one, other in zip(
            operation.operands, (*operation.operands[1:], *operation.operands[:1]), strict=True
        ):
            label = normal(one).label if normal(one).op == "parameter" else None
            if label not in inputs:
                continue
            if operation.name in ("==", "!=") and other.number is not None:
                found[label, other.number] = None
            elif operation.name == "if":
                found[label, 0] = None
            else:
                sizes.add(label)
    for event in summary.events:
        tests = (
            x.operands[0] if x.op == "==" and x.operands[1] is ZERO else x for x in conjuncts(event.guard)
        )
        found |= {(x.label, 0): None for x in tests if x.op == "parameter" and x.label in inputs}
    wanted = ((inputs[name], value) for name, value in found if value > 0 or name not in sizes)
    return [(item, value) for item, value in wanted if value != item.value][:_MOST_FLAGS]


def unequal(subject: Subject) -> Iterator[dict[str, int] | None]:
    sizes = subject.sizes
    unit = 256 if len(sizes) <= MANY_INPUTS else 32
    steps = [unit * (at + 1) for at in range(len(sizes))]
    for values in (steps, steps[::-1]) if len(sizes) > 1 else ():
        yield subject.fitted({item.name: value for item, value in zip(sizes, values, strict=True)})


def small(subject: Subject) -> dict[str, int] | None:
    sizes = subject.sizes
    return subject.fitted({item.name: 1 for item in sizes}) if 0 < len(sizes) <= MANY_INPUTS else None


def odd(subject: Subject) -> dict[str, int] | None:
    return subject.fitted({x.name: x.value - 3 - 20 * (x.value > 512) for x in subject.sizes if x.value > 8})


def windows(launch: Launch, summary: Summary) -> dict[Site, list[tuple[Input, Input]]]:
    """For each update, the pairs of a loop's length and the step from one thread's start to the next's."""
    inputs = _inputs_by_name(launch)
    found: dict[Site, list[tuple[Input, Input]]] = {}
    accesses = [each for each in summary.events if isinstance(each, Access) and each.offsets is not None]
    read = {(each.address.memory, each.offsets) for each in accesses if each.kind == "read"}
    for access in (x for x in accesses if x.stores and (x.address.memory, x.offsets) in read):
        offset = normal(access.offsets)
        # Threads are closer to each other than blocks are.
        positions = sorted(offset.coordinates, key=lambda each: (each.op != "thread", str(each.label)))
        starts = [stride(offset, each) for each in positions if each.op != "round"]
        for counter, length in filter(None, (upper_bound(normal(x)) for x in conjuncts(access.guard))):
            if counter.op != "round" or _label(length) not in inputs:
                continue
            unit = stride(offset, counter)
            steps = (x for start in starts for x in factors(start) if times(unit, x) is start)
            pairs = [
                (inputs[length.label], inputs[x.label])
                for x in steps
                if _label(x) in inputs and x is not length
            ]
            if pairs and pairs[0] not in found.setdefault(access.site, []):
                found[access.site].append(pairs[0])
    return found


def _label(symbol: Term) -> str | None:
    return symbol.label if symbol.op == "parameter" else None
