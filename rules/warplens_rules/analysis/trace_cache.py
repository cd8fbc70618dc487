"""Keeps host traces across edits to device code, which the host evaluator never reads."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from warplens_rules.interpret.frames import Closure
from warplens_rules.model.program import Program
from warplens_rules.model.unit import KEYWORDS
from warplens_rules.modes.constants import declares_unset_constants, names_behind
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.semantics.entities import Instance
from warplens_rules.values.host_records import Record, Work

_UNITS_KEPT = 4


def host_code(program: Program) -> tuple[object, ...]:
    """Equal for two versions of a unit that differ only in the bodies of kernels and device functions."""
    heads = (chunk.head if _is_device_only(chunk) else chunk for chunk in program.chunks())
    code = (program.streams_per_thread, *heads)
    constants = list(filter(declares_unset_constants, program.chunks()))
    if not constants:
        return code
    # A launch makes inputs of the constants that its kernel reads, and of their fields.
    declaring = set().union(*map(program.units[0].closure, constants))
    data = frozenset().union(*(x.identifiers for x in declaring)) - KEYWORDS
    return code, *(data & names_behind(x, program) for x in program.chunks() if "__global__" in x.head)


def _is_device_only(chunk: Any) -> bool:
    head = chunk.head
    marked = "__global__" in head or "__device__" in head
    return marked and "__host__" not in head and "constexpr" not in head and chunk.is_function


class TraceCache:
    def __init__(self) -> None:
        self._units: OrderedDict[str, tuple[tuple[object, ...], dict[Any, Trace]]] = OrderedDict()

    def fork(self) -> TraceCache:
        other = TraceCache()
        other._units.update((root, (code, dict(traces))) for root, (code, traces) in self._units.items())
        return other

    def of(self, program: Program) -> dict[Any, Trace]:
        """The traces that hold for this version of the unit, to look up and to add to."""
        code, kept = host_code(program), self._units.pop(program.root, None)
        self._units[program.root] = kept if kept and kept[0] == code else (code, {})
        while len(self._units) > _UNITS_KEPT:
            self._units.popitem(last=False)
        return self._units[program.root][1]


def is_self_contained(trace: Trace, program: Program) -> bool:
    """Whether the trace rests on nothing but the unit's host code."""
    kernels = (launch.instance.scope.world.program for launch in trace.launches)
    lambdas = (isinstance(value.data, Closure) for launch in trace.launches for value in launch.arguments)
    return (
        all(program.owns(function) for function in trace.executed)
        and all(unit.root == program.root for unit in kernels)
        and not any(lambdas)
    )


def with_kernels(trace: Trace, current: Callable[[Instance], Instance]) -> Trace:
    """A copy of the trace whose launches are of the kernels as they are now."""
    launches = {launch: replace(launch, instance=current(launch.instance)) for launch in trace.launches}
    works: dict[Work, Work] = {}

    def renewed(item: Any) -> Any:
        if isinstance(item, Work) and item.launch is not None:
            return works.setdefault(item, replace(item, launch=renewed(item.launch)))
        return launches.get(item, item) if isinstance(item, Launch) else item

    def renewed_event(event: Record) -> Record:
        changes = {name: new for name, old in vars(event).items() if (new := renewed(old)) is not old}
        return replace(event, **changes) if changes else event

    return replace(trace, launches=[*launches.values()], events=[*map(renewed_event, trace.events)])
