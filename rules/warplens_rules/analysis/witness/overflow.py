"""Finds the 32-bit arithmetic that wraps around for very large sizes, and the bound that prevents it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import log, prod

from warplens_rules.analysis.witness.found import Found, HostWrap, Need, operand_for
from warplens_rules.analysis.witness.grading import along
from warplens_rules.analysis.witness.subjects import Subject, Trial
from warplens_rules.analysis.witness.telling import with_sizes
from warplens_rules.judge.facts import Wrapped
from warplens_rules.model.types import IntType, extent
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import Allocated
from warplens_rules.values.taint import BLOCK, LOADED, SAMPLED
from warplens_rules.values.value import Value

# Just past what an `unsigned` and an `int` count. Much larger buffers are in no GPU.
_PAST_UNSIGNED, _PAST_INT = 3 << 31, 3 << 30
_MOST_FACTORS, _MOST_INPUTS = 5, 8


def goes_below_zero(fault: Wrapped) -> bool:
    """An unsigned value that should have been negative, rather than a value that grew too large."""
    return not fault.type.signed and fault.actual > fault.exact


def _widest(first: Trial) -> tuple[int, list[Input]]:
    """The most elements that the first run spans in a buffer, and the sizes that this depends on."""
    launch, run = first.launch, first.run
    spans = [(prod((*run.grid, *run.block)), taint_of(launch.grid))] * (not launch.guessed_grid)
    for index, use in run.uses.items():
        taint = use.taint | along(launch, use.taint)
        for guard in (x for x in run.guards.values() if launch.buffers[index] in x.covers):
            if guard.bound_taint & SAMPLED & ~taint_of(launch.grid) and guard.index_taint & BLOCK:
                # Where a fixed grid strides over its work, only the loop's bound says how far it gets.
                widths = (x.value for x in launch.inputs_of(use.taint & ~guard.bound_taint) if x.is_size)
                spans.append((guard.bound * prod(widths), taint | guard.bound_taint))
        spans.append(((use.high or 0) // extent(use.type or launch.buffers[index].type), taint))
    spans += [((x.size or 0) // extent(x.type), x.size_taint) for x in launch.buffers]
    sized = [(reach, [x for x in launch.inputs_of(taint) if x.is_size]) for reach, taint in spans]
    # A size that is the block's can't grow far.
    held = 0
    for size in launch.block:
        held |= size.origin.bit if isinstance(size.origin, Input) else 0
    growing = (each for each in sized if any(not item.bit & held for item in each[1]))
    return max(growing, key=lambda x: x[0], default=(0, []))


def _huge_values(subject: Subject, first: Trial, wanted_reach: int) -> dict[str, int] | None:
    reach, inputs = _widest(first)
    usual = max((item.value for item in inputs), default=0)
    if usual < 2 or reach < usual // 2:
        return None
    degree = max(round(log(reach) / log(usual)), 1)
    is_wide = any(
        isinstance(x.type, IntType) and x.type.size == 8 and x.taint & item.bit
        for x in first.launch.arguments
        for item in inputs
    )
    if degree == 1 and not is_wide:
        return None
    factor = (wanted_reach / reach) ** (1 / degree)
    # They differ a little, so that their product tells which of them it is made of.
    wanted = {
        item.name: min(-(-int(item.value * factor * (1 + at / 16)) // 32) * 32, subject.highest(item))
        for at, item in enumerate(inputs)
    }
    values = subject.fitted(wanted)
    if values is None:
        return None
    # What a check or a limit takes from one size, the others make up for.
    free = [item for item in inputs if values[item.name] >= wanted[item.name]]
    lost = prod(max(wanted[name] / (values[name] or 1), 1) for name in wanted)
    if lost < 2 or not free:
        return values
    more = {
        x.name: min(int(values[x.name] * lost ** (1 / len(free))) // 32 * 32, subject.highest(x))
        for x in free
    }
    return subject.fitted(values | more)


def overflow(subject: Subject) -> Found | None:
    """One for a launch: the narrow type is the cause, wherever else it shows."""
    found = _overflow(subject, _PAST_UNSIGNED)
    if found and isinstance(found.fault, Wrapped) and not found.fault.type.signed:
        # It may go on into an `int`, which holds only half as much.
        return _overflow(subject, _PAST_INT) or found
    return found


def _overflow(subject: Subject, reach: int) -> Found | None:
    first = subject.first
    subject.allow_more()
    values = _huge_values(subject, first, reach) if first and not first.run.of(Wrapped) else None
    if values is None:
        return None
    launch, trace = subject.launches(values)
    for site, value in _host_wraps(launch, trace):
        assert value.wrap is not None and trace is not None
        seen = launch or subject.base
        inputs = [item for item in trace.inputs if item.bit & value.taint]
        need = _bound(seen, inputs, value.wrap.exact, value.wrap.type) if launch else None
        when = with_sizes(trace, value.taint)
        return Found(seen, None, HostWrap(site, _bits(value.wrap.type)), "information", when, need)
    is_here = subject.base.kernel.at.chunk.path == subject.analysis.path
    trial = subject.replay("huge", launch, None) if launch and is_here and not launch.wrapped else None
    for fault in trial.run.of(Wrapped) if trial else ():
        assert trial is not None
        taint = fault.taint | along(trial.launch, fault.taint)
        inputs = [item for item in trial.launch.inputs_of(taint) if item.is_size]
        if inputs and not goes_below_zero(fault) and fault.exact > 0 and not fault.taint & LOADED:
            # An index that was divided after it wrapped tells less than the number of threads.
            threads = prod((*trial.run.grid, *trial.run.block))
            exact = fault.exact if fault.exact > fault.type.highest else threads
            need = _bound(trial.launch, inputs, exact, fault.type, along(trial.launch, fault.taint))
            return Found(trial.launch, trial.run, fault, "information", with_sizes(trial.launch, taint), need)
    return None


def _host_wraps(launch: Launch | None, trace: Trace | None) -> Iterator[tuple[Site, Value]]:
    """Products that wrap on their way to an allocation or the launch. A narrowing is meant, or checked."""
    uses = [(event.site, event.size) for event in trace.of(Allocated)] if trace else []
    uses += (
        [(launch.site, value) for value in (*launch.grid, *launch.wrapped)] if launch and launch.site else []
    )
    for site, value in uses:
        wrap = value.wrap
        is_product = wrap and getattr(wrap.node, "operator", "") == "*"
        if wrap and is_product and value.taint & SAMPLED and wrap.exact > wrap.type.highest:
            yield Site(wrap.node, site.calls), value


def _bits(type_: IntType) -> int:
    return type_.bits - type_.signed


def _bound(launch: Launch, inputs: list[Input], exact: int, type_: IntType, of_grid: int = 0) -> Need | None:
    """On the product of sizes that comes closest to the value that wrapped, but for a whole factor.

    None where that bound would not rule these very sizes out.
    """

    def misfit(factors: tuple[Input, ...]) -> tuple[int, bool, int, float]:
        ratio = exact / prod(item.value for item in factors)
        whole, repeats = max(round(ratio), 1), len(factors) - len({*factors})
        # The block at fault need not be the last, but the bound has to hold for that one too.
        # Among so many products, one with a large factor or a square would fit by chance.
        is_off = whole > (4 if repeats else 64) or abs(ratio - whole) > 0.01 * min(whole, 4)
        lacks_grid = bool(of_grid) and not any(item.bit & of_grid for item in factors)
        return lacks_grid, is_off, repeats, abs(log(ratio))

    options = (
        factors
        for count in range(1, _MOST_FACTORS + 1)
        for factors in combinations_with_replacement(inputs[:_MOST_INPUTS], count)
    )
    factors = min(options, key=misfit)
    reach = prod(item.value for item in factors)
    most = type_.highest // (1 if misfit(factors)[1] else max(round(exact / reach), 1))
    product = " * ".join(["{}"] * len(factors))
    form = f"{'{wide}' * (len(factors) > 1)}{product} <= {most}"
    return Need(form, tuple(operand_for(launch, item) for item in factors)) if reach > most else None
