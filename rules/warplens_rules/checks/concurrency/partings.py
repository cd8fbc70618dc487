"""Where the threads of a block or a warp go different ways, so that no barrier may stand."""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.tree import Tree, called_name, contains, functions_in_file, tree_of
from warplens_rules.judge.facts import Guard, KernelRun
from warplens_rules.model import ir
from warplens_rules.values.taint import (
    BLOCK,
    EXCHANGED,
    POSITION,
    SAMPLED,
    THREAD,
    THREAD_AXES,
    UNMODELLED,
    VARYING,
)
from warplens_rules.values.threads import WARP

# What may differ between the threads of one block.
_OWN = THREAD | VARYING | EXCHANGED | UNMODELLED


class Partings:
    """Those of all runs of the file."""

    def __init__(self, analysis: Analysis, within_warps: bool) -> None:
        self._analysis = analysis
        self._parted: set[ir.Node] = set()
        self._ran: set[ir.Function] = set()
        for _, run in analysis.all_outcomes:
            whole = {x.site.node for x in run.guards.values() if within_warps and _picks_warps(x, run)}
            self._parted |= {x for x in partings_in(run) if getattr(x, "condition", None) not in whole}
            self._ran |= run.functions.keys()

    def before(self, tree: Tree, node: ir.Node) -> Iterator[ir.Node]:
        """What lets some threads get to `node` less often than others, outermost first."""

        def is_partial(jump: ir.Node) -> bool:
            return not self._parted.isdisjoint(tree.ancestors(jump))

        # A thread that leaves the kernel counts as arrived.
        returns = [] if tree.function.is_kernel else tree.all(ir.Return)
        jumps = list(filter(is_partial, (*tree.all(ir.Break), *tree.all(ir.Continue), *returns)))
        yield from (each for each in returns if each.at.end <= node.at.start and each in jumps)
        for outer in reversed(list(tree.ancestors(node))):
            if outer in self._parted or (
                isinstance(outer, ir.Loop) and any(contains(outer, x) for x in jumps)
            ):
                yield outer

    def all_reach(self, tree: Tree, node: ir.Node, callees: tuple[ir.Function, ...] = ()) -> bool:
        """Whether all threads get to `node` equally often, through every caller."""
        function = tree.function
        if any(self.before(tree, node)) or tree.owner(node) is not function or function in callees:
            return False
        return function.is_kernel or (
            function in self._ran
            and not function.runs_on_host
            and all(
                self.all_reach(*call, (*callees, function)) for call in calls_of(self._analysis, function)
            )
        )


def partings_in(run: KernelRun) -> set[ir.Node]:
    """The branches and loops at which the threads of a block parted, or would for other sizes."""
    return {
        node
        for node, taint in run.branches.items()
        if (taint & THREAD and taint & SAMPLED)
        or (node in run.divergent and (taint & _OWN or not taint & BLOCK))
    }


def _picks_warps(guard: Guard, run: KernelRun) -> bool:
    """As `threadIdx.x < 32` does."""
    is_thread = (guard.index_taint & POSITION, guard.lowest, guard.highest) == (
        THREAD_AXES[0],
        0,
        run.block[0] - 1,
    )
    return is_thread and not (guard.limit % WARP or run.block[0] % WARP or guard.bound_taint)


def calls_of(analysis: Analysis, function: ir.Function) -> Iterator[tuple[Tree, ir.Call]]:
    for caller in functions_in_file(analysis):
        if function.name in caller.at.chunk.identifiers:
            tree = tree_of(caller)
            yield from ((tree, call) for call in tree.all(ir.Call) if called_name(call) == function.name)
