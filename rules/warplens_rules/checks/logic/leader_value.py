"""One thread updates its own copy of a variable, and the whole block then uses the variable.

Each thread has its own local variables, and a barrier does not pass them on. The other threads go on with
the value that they had before. What a leader works out for the block has to go through shared memory or a
shuffle.

## Example

```cuda
__global__ void take_rows(int *next, const float *table, float *out)
{
    int row = 0;
    if (threadIdx.x == 0) row = atomicAdd(next, 1);
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = table[row * blockDim.x + threadIdx.x];
}
```

## Instead

```cuda
__global__ void take_rows(int *next, const float *table, float *out)
{
    __shared__ int row;
    if (threadIdx.x == 0) row = atomicAdd(next, 1);
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = table[row * blockDim.x + threadIdx.x];
}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.changes import changes_of, takes_values
from warplens_rules.checks.evidence import node_in_file, related
from warplens_rules.checks.logic.summaries import accesses, branch_tests, is_inside, summaries
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of
from warplens_rules.model import ir
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Access, Arrive
from warplens_rules.values.sums import conjuncts, normal
from warplens_rules.values.terms import Term


def _check(analysis: Analysis) -> Iterator[Problem]:
    def wanted(kernel: ir.Function) -> bool:
        return any(_candidates(tree_of(kernel))) if "__syncthreads" in kernel.at.chunk.identifiers else False

    for launch, summary in summaries(analysis, wanted):
        tree, tests = tree_of(launch.kernel), branch_tests(summary)
        for branch, write, barrier in _candidates(tree):
            if branch in tests and _picks_a_leader(tests[branch]):
                yield from _used_by_all(analysis, summary, branch, tests[branch], write, barrier)


def _candidates(tree: Tree) -> Iterator[tuple[ir.If, ir.Assign, ir.Call]]:
    """The branches right before a barrier that alone assign to a local, which is then used but not sent."""
    for block in tree.all(ir.Block):
        for branch, after in zip(block.statements, block.statements[1:], strict=False):
            match branch, after:
                case ir.If(otherwise=None), ir.Evaluate(expression=ir.Call() as call):
                    if called_name(call) == "__syncthreads":
                        yield from ((branch, write, call) for write in _sole_writes(tree, branch))


def _sole_writes(tree: Tree, branch: ir.If) -> Iterator[ir.Assign]:
    changes = changes_of(tree)
    for variable, writes in changes.writes.items():
        names = [called_name(call) for call, _ in changes.calls.get(variable, ())]
        is_sent = any(name.startswith("__shfl") or not takes_values(name) for name in names)
        is_private = not variable.specifiers & {"__shared__", "static"} and variable not in changes.aliased
        if (
            is_private
            and not is_sent
            and writes
            and isinstance(writes[0], ir.Assign)
            and not isinstance(variable.type, ir.ReferenceTo)
            and all(contains(branch.then, each) for each in writes)
            and any(use.at.start > branch.at.end for use in changes.uses[variable])
        ):
            yield writes[0]


def _picks_a_leader(test: Term) -> bool:
    def is_first(part: Term) -> bool:
        return part.op == "==" and {each.number == 0 or each.op for each in part.operands} == {True, "thread"}

    return any(map(is_first, conjuncts(normal(test))))


def _used_by_all(
    analysis: Analysis, summary: Summary, branch: ir.If, test: Term, write: ir.Assign, barrier: ir.Call
) -> Iterator[Problem]:
    def differs(value: Term | None) -> bool:
        """The others' value is one for the whole block, so this is no edge case of a thread's own."""
        return value is not None and any(
            each.op == "?" and test in each.operands[0].parts and "thread" not in each.operands[2].kinds
            for each in value.parts
        )

    places = [i for i, event in enumerate(summary.events) if event.site.node is barrier]
    later = set(summary.events[places[0] :] if places else ())
    by_all = [
        each
        for each in accesses(summary)
        if each in later and not is_inside(each, branch) and not _picks_a_leader(each.guard)
    ]
    addressed = [each for each in by_all if differs(each.offsets)]
    stored = [each for each in by_all if each.value and differs(each.value.term)]
    # The first thread may well add something of its own to a sum. Then the barrier has another job.
    if addressed or (stored and not _has_other_job(summary, places[0])):
        use = node_in_file(analysis, (addressed or stored)[0].site) or branch
        yield Problem(
            "warning",
            analysis.span(write),
            f"Only the first thread sets `{write.target.text}`, and each thread has its own copy. After the "
            f"barrier, the others still use their old value on {analysis.where(use)}. Pass it on through a "
            "`__shared__` variable.",
            related(analysis, use, "all threads use it here"),
        )


def _has_other_job(summary: Summary, barrier: int) -> bool:
    for event in reversed(summary.events[:barrier]):
        if isinstance(event, Arrive):
            return False
        if isinstance(event, Access) and event.kind != "read":
            return True
    return False


RULE = Rule("leader-value", "bug", _check, consequence_of=("uninitialized-read",))
