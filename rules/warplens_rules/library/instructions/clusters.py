"""The instructions and special registers of clusters."""

from __future__ import annotations

from warplens_rules.library.device import clusters
from warplens_rules.library.instructions.table import Form, Op, Step, instruction
from warplens_rules.values.value import Value

_INDICES = {
    "%cluster_ctaid": ("%", "blockIdx"),
    "%clusterid": ("/", "blockIdx"),
    "%nclusterid": ("/", "gridDim"),
}
_NUMBERS = {"%cluster_ctarank": clusters.rank_of, "%cluster_nctarank": clusters.size_of}


def cluster_register(op: Op, name: str) -> Value | None:
    index, _, axis = name.partition(".")
    if index in _INDICES and axis in ("x", "y", "z"):
        return clusters.index_of(op.lanes, op.node, *_INDICES[index])["xyz".index(axis)]
    if index == "%cluster_nctaid" and axis in ("x", "y", "z"):
        return clusters.shape_of(op.lanes, op.node)["xyz".index(axis)]
    return _NUMBERS[name](op.lanes, op.node) if name in _NUMBERS else None


@instruction("barrier.cluster.arrive")
def _arrive(form: Form) -> Step:
    form.takes(0)
    form.words("aligned release")
    releases = not form.has("relaxed")
    return lambda op: clusters.arrive(op.lanes, op.node, releases)


@instruction("barrier.cluster.wait")
def _wait(form: Form) -> Step:
    form.takes(0)
    form.words("aligned acquire")
    return lambda op: clusters.wait(op.lanes, op.node)


@instruction("mapa")
def _map(form: Form) -> Step:
    form.takes(3)
    space, _ = form.space(), form.type()
    return lambda op: op.give(
        0, clusters.mapped(op.lanes, op.node, op.pointer(op.value(1), space), op.value(2))
    )
