"""The tensors that the survey saw reach a kernel, for the rules on what is known of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.evidence import function_of, node_in_file
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_before
from warplens_rules.checks.torch.callers import callers_of, is_tested
from warplens_rules.checks.torch.extension import is_extension, is_tensor
from warplens_rules.checks.tree import tree_of
from warplens_rules.library.host.torch import Tensor, TensorMemory
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


class Doubt(NamedTuple):
    """The first launch of `function` that gets such tensors. They are parameters of `root`, or follow one."""

    function: ir.Function
    launch: ir.Node
    root: ir.Function
    # By the name of each tensor, the parameter to blame.
    tensors: dict[str, ir.Variable]


def doubts(analysis: Analysis, blamed: Callable[[Tensor], str | None], tests: Set[str]) -> Iterator[Doubt]:
    """`blamed` names the parameter whose test is missing, and `tests` are the methods that would do.

    Other files are searched for callers only in a sweep.
    """
    if not analysis.options.sweep or not is_extension(analysis):
        return
    found: dict[ir.Function, Doubt] = {}
    is_open: dict[ir.Variable, bool] = {}
    for trace in (each for each in analysis.traces if each.sample == "round"):
        root = trace.root
        parameters = {each.name: each for each in root.parameters if is_tensor(each)}
        for launch in trace.launches:
            node = node_in_file(analysis, launch.site) if launch.site and parameters else None
            function = function_of(analysis, node) if node else None
            tensors = (each.tensor for each in launch.allocations if isinstance(each, TensorMemory))
            for tensor in tensors if node and function else ():
                if (parameter := parameters.get(blamed(tensor) or "")) is None:
                    continue
                if parameter not in is_open:
                    is_open[parameter] = not _is_vouched_for(analysis, root, parameter, tests)
                if is_open[parameter] and node and function:
                    doubt = found.setdefault(function, Doubt(function, node, root, {}))
                    if doubt.root is root:
                        doubt.tensors.setdefault(tensor.name, parameter)
    yield from found.values()


def _is_vouched_for(analysis: Analysis, root: ir.Function, parameter: ir.Variable, tests: Set[str]) -> bool:
    """By what the survey has not been through: a check out of sight, or a caller."""
    program = analysis.world(root, False).program
    return is_tested(program, tree_of(root), parameter, frozenset()) or callers_of(analysis).vouch_for(
        root, parameter, tests
    )


def add_checks(analysis: Analysis, doubt: Doubt, test: str, what: str) -> tuple[Fix, ...]:
    body = doubt.root.body
    if body is None or doubt.root.at.chunk.path != analysis.path:
        return ()
    names = dict.fromkeys(each.name for each in doubt.tensors.values())
    lines = [f'TORCH_CHECK({name}.{test}(), "{name} must be {what}");' for name in names]
    edits = insert_before(analysis, doubt.root, body.block.statements[0], *lines)
    return fixes(f"Check `{test}()` first", edits, safe=False)
