"""The accesses of asynchronous copies and of matrix instructions, without their values."""

from __future__ import annotations

from warplens_rules.library.instructions.table import Form, Op, Step, instruction
from warplens_rules.model.types import UNSIGNED, Type
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD
from warplens_rules.values.value import Value, both, number, ref_at

_BLOBS = {size: Type(f"{size} bytes", size) for size in (4, 8, 16)}


def _approximate(form: Form, op: Op) -> None:
    what = f"the PTX instruction `{'.'.join((form.name, *form.modifiers))}`"
    op.lanes.approximate(op.node, what)


@instruction("cp.async.ca cp.async.cg")
def _copy(form: Form) -> Step:
    form.words(r"\S+")

    def run(op: Op) -> None:
        _approximate(form, op)
        target, source, size = op.address(0), op.address(1), number(op.value(2))
        if size not in _BLOBS:
            op.lanes.unknown_write(op.node)
            return
        op.lanes.issue_copy(ref_at(target, _BLOBS[size]), op.node)
        if len(op.operands) == 3:
            op.lanes.access(ref_at(source, _BLOBS[size]), op.node, "read")

    return run


@instruction("cp.async.commit_group cp.async.wait_group cp.async.wait_all")
def _pace(form: Form) -> Step:
    def run(op: Op) -> None:
        _approximate(form, op)
        if not form.name.endswith("wait_group"):
            op.lanes.commit_copies(op.node)
        if not form.name.endswith("commit_group"):
            op.lanes.wait_for_copies(op.node, number(op.value(0)) if op.operands else 0)

    return run


@instruction("ldmatrix stmatrix mma movmatrix")
def _matrix(form: Form) -> Step:
    rows, stores = 8 * int(form.word(r"x\d", "x1")[1:]), form.name == "stmatrix"
    form.words(r"\S+")

    def run(op: Op) -> None:
        _approximate(form, op)
        m, lanes, mask = op.m, op.lanes, op.m.mask
        if form.name[0] == "m":
            lanes.warp_exchange(op.node)
        else:
            ref = ref_at(op.address(not stores), _BLOBS[16])
            lanes.warp_barrier(op.node)
            m.mask = both(mask, lanes.threads.lane_in_warp < rows)
            m.store(ref, Value(ref.type, None, EXCHANGED), op.node) if stores else lanes.access(
                ref, op.node, "read"
            )
            m.mask = mask
            lanes.warp_barrier(op.node)
        if not stores:
            op.give(0, *[Value(UNSIGNED, None, EXCHANGED | THREAD | LOADED)] * len(op.operands[0].parts))

    return run
