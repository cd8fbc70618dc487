"""Why and where an exact run stops."""

from __future__ import annotations

from typing import Any, Literal, NoReturn, TypeAlias

from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.judge import facts, wording
from warplens_rules.model import ir
from warplens_rules.model.types import VOID
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.transfers import MISCOUNTS, TOO_EARLY
from warplens_rules.values.value import Ref, Value, both, unknown_from

StopKind: TypeAlias = Literal[
    "race",
    "access",
    "uninitialized",
    "barrier",
    "deadlock",
    "assert",
    "launch",
    "fault",
    "unsupported",
    "limit",
]

_STOPS: dict[type[facts.Fault], StopKind] = {
    facts.Race: "race",
    facts.DivergentBarrier: "barrier",
    facts.Deadlock: "deadlock",
    facts.RemoteAccess: "access",
    facts.FailedAssertion: "assert",
    facts.OutOfBounds: "access",
    facts.Misaligned: "access",
    facts.NullAccess: "access",
}
_MISUSES: dict[str, StopKind] = {
    **dict.fromkeys(TOO_EARLY, "race"),
    **dict.fromkeys(MISCOUNTS, "barrier"),
    "proxy-fence": "race",
    "unset-accumulator": "uninitialized",
}


class Halt(Exception):
    def __init__(self, kind: StopKind, node: ir.Node, message: str, fault: facts.Fault | None = None) -> None:
        self.kind, self.node, self.message, self.fault = kind, node, message, fault
        # The `ExactLanes` of the batch that it ended.
        self.lanes: Any = None

    @property
    def run(self) -> facts.KernelRun | None:
        return self.lanes.run if self.lanes else None


def _stop_for(fault: facts.Fault) -> StopKind | None:
    if isinstance(fault, facts.Wrapped | facts.BadWarpMask):
        return "access" if fault.kind == "address" else "barrier" if fault.kind == "differs" else None
    if isinstance(fault, facts.Race) and fault.flaw and fault.flaw.is_mild:
        return None
    if isinstance(fault, facts.Misuse):
        return _MISUSES.get(fault.kind, "fault")
    return _STOPS.get(type(fault))


def _kind_of(fault: facts.Fault) -> object:
    if isinstance(fault, facts.Race):
        return fault.first.site, fault.site, fault.level, fault.flaw and (fault.flaw.kind, fault.flaw.is_mild)
    return type(fault), fault.site


def excerpt(node: ir.Node) -> str:
    return " ".join(node.text.split())[:60]


class Stops:
    def __init__(
        self, m: Interpreter, run: facts.KernelRun, where: wording.Where, passed: dict[object, facts.Fault]
    ) -> None:
        self._m, self._run, self._where, self._passed = m, run, where, passed
        self.goes_past_races = False
        # The last thing whose value is not modelled, to name when an unknown value comes to matter.
        self._unknown: tuple[ir.Node, str] | None = None

    def at_fault(self) -> None:
        for fault in self._run.faults:
            if (kind := _stop_for(fault)) and not (kind == "race" and self.goes_past_races):
                message = wording.describe_fault(fault, self._run, self._where)
                raise Halt(kind, fault.site.node, message, fault)
            self._passed.setdefault(_kind_of(fault), fault)
        self._run.faults.clear()

    def halt_for(self, read: facts.Uninitialised) -> Halt:
        message = wording.describe_fault(read, self._run, self._where)
        return Halt(
            "uninitialized", read.site.node, f"{message[:-1]} before anything was written to it.", read
        )

    def refuse(self, node: ir.Node, what: str) -> NoReturn:
        self.at_fault()
        raise Halt("unsupported", node, f"The simulation can't model {what}.")

    def lacks(self, value: Value, node: ir.Node, role: str) -> NoReturn:
        """`value` is unknown, and `role` says what it was needed for."""
        self.at_fault()
        garbage = unknown_from(value.type, value).garbage
        if garbage is not None and isinstance(read := garbage.fact, facts.Uninitialised):
            raise self.halt_for(read)
        if self._unknown is not None:
            self.refuse(*self._unknown)
        self.refuse(node, f"{role} in `{excerpt(node)}`")

    def if_undefined(self, value: Value) -> None:
        """A known value is about to matter, and some lanes may hold a stand-in for what nothing defines."""
        garbage = (unknown_from(VOID, value) if value.data.__class__ is dict else value).garbage
        if garbage is None or self._m.quiet or both(self._m.mask, garbage.lanes) is False:
            return
        self.at_fault()
        fact = garbage.fact
        if isinstance(fact, facts.BadWarpMask):
            who = wording.thread(fact.thread, self._run)
            message = wording.sentence(
                f"{who} reads a lane that takes no part, and that undefined value is used"
            )
            raise Halt("uninitialized", fact.site.node, message, fact)
        if fact.memory.space == "local":
            raise self.halt_for(fact)

    def noted(self, result: Value, given: list[Value], node: ir.Node, name: str) -> Value:
        if result.data is None and result.type is not VOID and not self._m.quiet:
            from_unknown = self._unknown is not None and unknown_from(VOID, result, *given).taint & UNMODELLED
            self._unknown = self._unknown if from_unknown else (self._m.site(node).node, f"`{name}`")
            return result if isinstance(result, Ref) else result.retyped(result.type, UNMODELLED)
        return result
