"""Loads, stores, atomics and fences."""

from __future__ import annotations

from typing import cast

from warplens_rules.library.device.ordering import OPERATIONS
from warplens_rules.library.instructions.formats import unpacked, vector, vector_type
from warplens_rules.library.instructions.table import Form, Op, Refused, Step, instruction
from warplens_rules.model.types import LONG, VOLATILE, Type, extent
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.events import MemoryOrder, Reach
from warplens_rules.values.value import Ref, Value, ref_at

_SCOPES = {
    "cta": Reach.BLOCK,
    "cluster": Reach.CLUSTER,
    "gpu": Reach.GRID,
    "gl": Reach.GRID,
    "sys": Reach.SYSTEM,
}
_ATOMICS = {name.lower(): name for name in OPERATIONS}
_HINTS = r"ca cg cs lu cv wb wt nc weak mmio L1::\w+ L2::\w+"


def _order(form: Form, default: MemoryOrder) -> MemoryOrder:
    return cast(MemoryOrder, form.word("volatile relaxed acquire release acq_rel", default))


def _accessed(form: Form) -> tuple[Type, int, Type]:
    """The type of an element, their count, and the type of all."""
    type_, count = form.type(), int(form.word("v2 v4 v8", "v1")[1:])
    form.words(_HINTS)
    return type_, count, vector_type(type_, count) if count > 1 else type_


def _moved_on(pointer: Value, offset: int, type_: Type, cv: int) -> Ref:
    ref = ref_at(pointer, type_, cv)
    if offset:
        displace(pointer, ref, Value(LONG, offset), 1)
    return ref


@instruction("ld ldu")
def _load(form: Form) -> Step:
    form.takes(2, 3)
    (type_, count, whole), space, order = _accessed(form), form.space(), _order(form, "plain")
    scope, cv, targets = (
        form.pick(_SCOPES, Reach.GRID),
        VOLATILE * (order == "volatile"),
        form.operands[0].parts,
    )
    if len(targets) != count:
        raise Refused
    if order not in ("plain", "volatile"):

        def atomically(op: Op) -> None:
            value = op.lanes.atomic("Load", ref_at(op.address(1, space), whole), [], op.node, scope, order)
            op.give(0, *(unpacked(value, type_) if count > 1 else [value]))

        return atomically
    if count == 1:
        return lambda op: op.give(0, op.m.load(ref_at(op.address(1, space), whole, cv), op.node))
    if all(target.kind != "sink" for target in targets):
        return lambda op: op.give(
            0, *unpacked(op.m.load(ref_at(op.address(1, space), whole, cv), op.node), type_)
        )
    # The optimiser widens loads. An element that nothing uses is not the program's access, and can't race.
    used = [(index * extent(type_), target) for index, target in enumerate(targets) if target.kind != "sink"]

    def in_part(op: Op) -> None:
        pointer = op.address(1, space)
        for offset, target in used:
            op.write(target, op.m.load(_moved_on(pointer, offset, type_, cv), op.node))

    return in_part


@instruction("st")
def _store(form: Form) -> Step:
    form.takes(2, 3)
    (type_, count, whole), space, order = _accessed(form), form.space(), _order(form, "plain")
    scope, cv = form.pick(_SCOPES, Reach.GRID), VOLATILE * (order == "volatile")
    if len(form.operands[1].parts) != count:
        raise Refused

    def run(op: Op) -> None:
        ref, values = ref_at(op.address(0, space), whole, cv), op.values(1, type_)
        value = _joined(values, whole)
        if order in ("plain", "volatile"):
            op.m.store(ref, value, op.node)
        else:
            op.lanes.atomic("Store", ref, [value], op.node, scope, order)

    return run


def _joined(values: list[Value], whole: Type) -> Value:
    return vector(values, whole) if values[1:] else values[0]


@instruction("atom red")
def _atomic(form: Form) -> Step:
    form.words("noftz")
    (type_, count, whole), space, order = _accessed(form), form.space(), _order(form, "relaxed")
    operation, scope, at = form.pick(_ATOMICS), form.pick(_SCOPES, Reach.GRID), int(form.name == "atom")
    given = range(at + 1, at + 2 + (operation == "CAS"))
    form.takes(given.stop, given.stop + 1)

    def run(op: Op) -> None:
        ref = ref_at(op.address(at, space), whole)
        operands = [_joined(op.values(index, type_), whole) for index in given]
        old = op.lanes.atomic(operation, ref, operands, op.node, scope, order)
        if at:
            op.give(0, *(unpacked(old, type_) if count > 1 else [old]))

    return run


@instruction("membar fence")
def _fence(form: Form) -> Step:
    form.takes(0)
    form.words("sc")
    order, scope = _order(form, "seq_cst"), form.pick(_SCOPES)
    return lambda op: op.lanes.fence(op.node, scope, order)


@instruction("prefetch prefetchu applypriority griddepcontrol setmaxnreg nanosleep pmevent")
def _hint(form: Form) -> Step:
    form.words(r"\S+")
    return lambda op: None


@instruction("createpolicy")
def _cache_policy(form: Form) -> Step:
    form.words(r"\S+")
    return lambda op: op.give(0, Value(LONG, 0))
