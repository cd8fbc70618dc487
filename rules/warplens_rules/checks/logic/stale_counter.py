"""A loop launches a kernel again and again, and never resets the counter or flag that the kernel raises.

Each launch starts from what the last one left. If the loop goes on until the value is zero or small, it
never ends, or it overruns the queue that the counter indexes. If the host only reads the value, it gets a
running total, which may be meant: that is a note.

## Example

```cuda
__global__ void relax(int *levels, int *changed)
{
    if (levels[threadIdx.x] > 0) {
        levels[threadIdx.x] -= 1;
        atomicOr(changed, 1);
    }
}

void settle(int *levels, int *changed)
{
    int again = 1;
    cudaMemset(changed, 0, sizeof(int));
    while (again) {
        relax<<<1, 64>>>(levels, changed);
        cudaMemcpy(&again, changed, sizeof(int), cudaMemcpyDeviceToHost);
    }
}
```

## Instead

```cuda
__global__ void relax(int *levels, int *changed)
{
    if (levels[threadIdx.x] > 0) {
        levels[threadIdx.x] -= 1;
        atomicOr(changed, 1);
    }
}

void settle(int *levels, int *changed)
{
    int again = 1;
    while (again) {
        cudaMemset(changed, 0, sizeof(int));
        relax<<<1, 64>>>(levels, changed);
        cudaMemcpy(&again, changed, sizeof(int), cudaMemcpyDeviceToHost);
    }
}
```

## Fix

Clears the value with `cudaMemset` before a launch on the default stream. Unsafe, as zero may not be the
start that was meant.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import function_of, related
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_before, source_text
from warplens_rules.checks.host_evidence import name
from warplens_rules.checks.logic.summaries import stores_to
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, contains, tree_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import Launched, Trace
from warplens_rules.values.events import Access
from warplens_rules.values.host_records import Bulk, Record, Transfer
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import number


def _check(analysis: Analysis) -> Iterator[Problem]:
    for trace in (each for each in analysis.traces if each.sample == "round" and not each.forced):
        for launch, between in _rounds(trace):
            for copy in (each for each in between if isinstance(each, Transfer)):
                if (memory := copy.source.memory) and not any(_may_reset(each, memory) for each in between):
                    yield from _left_raised(analysis, launch, copy, memory)


def _rounds(trace: Trace) -> Iterator[tuple[Launch, list[Record]]]:
    """Each launch that is repeated, with what happens from its first time to its second."""
    first: dict[object, int | None] = {}
    for place, event in enumerate(trace.events):
        if isinstance(event, Launched):
            start = first.setdefault(event.site, place)
            if start is not None and start < place:
                first[event.site] = None
                yield event.launch, trace.events[start + 1 : place]


def _may_reset(event: Record, memory: Memory) -> bool:
    if isinstance(event, Launched):
        return memory in event.launch.allocations or bool(getattr(memory, "symbol", None))
    return isinstance(event, Bulk) and event.target.memory is memory


def _raises(access: Access) -> bool:
    amount = number(access.value) if access.value else None
    if access.operation in ("Add", "Or", "Max"):
        return amount is None or amount > 0
    return access.kind == "write" and bool(amount)


def _left_raised(analysis: Analysis, launch: Launch, copy: Transfer, memory: Memory) -> Iterator[Problem]:
    assert launch.site
    node = launch.site.node
    function = function_of(analysis, node)
    tree = tree_of(function) if function else None
    loop = tree.enclosing(node, ir.Loop) if tree else None
    if not tree or not loop or copy.site.node not in tree.parent or not contains(loop, copy.site.node):
        return
    # The host, or a library that it calls, can reset it with no record.
    handles = _identifiers(copy.nodes["source"])
    elsewhere = [each for each in loop.walk() if isinstance(each, ir.Name) and each.identifier in handles]
    if any(not contains(node, each) and not contains(copy.site.node, each) for each in elsewhere):
        return
    stores = stores_to(analysis, launch, memory)
    if not (stores and all(_raises(each) and each.offsets.is_uniform for each in stores)):
        return
    test = _test_for_going_on(tree, loop, _identifiers(copy.nodes["target"]), copy.site.node)
    if test is None and not any(each.operation == "Add" for each in stores):
        return
    effect = (
        f"It never falls again, so the test on {analysis.where(test)} can't end the loop."
        if test
        else f"So the copy on {analysis.where(copy.site.node)} gets the total of all rounds so far."
    )
    yield Problem(
        "warning" if test else "information",
        analysis.span(node),
        f"`{launch.kernel.name}` only raises {name(memory)}, and nothing resets it between the rounds of the "
        f"loop on {analysis.where(loop)}. {effect} Clear it before each launch.",
        related(analysis, stores[0].site.node, "raised here"),
        _clear(analysis, tree, node, copy),
    )


def _identifiers(expression: ir.Node) -> set[str]:
    return {each.identifier for each in expression.walk() if isinstance(each, ir.Name)}


def _test_for_going_on(tree: Tree, loop: ir.Loop, read: set[str], copy: ir.Node) -> ir.Expr | None:
    """A test that lets the loop go on while the value that was `read` back is above zero or a limit."""
    changed = [each.target for each in loop.walk() if isinstance(each, ir.Assign | ir.Step)]
    if any(each.at.start > copy.at.end and _identifiers(each) & read for each in changed):
        return None
    tests = [(loop.condition, True)] if loop.condition else []
    for branch in (each for each in tree.all(ir.If) if tree.enclosing(each, ir.Loop) is loop):
        if any(isinstance(each, ir.Break) for each in (branch.then, *branch.then.children())):
            tests.append((branch.condition, False))
    # A limit that the loop moves, such as the last round's value, makes it a test for change.
    moving = {name for each in changed for name in _identifiers(each)} - read
    fixed = (pair for pair in tests if not _compares_with(pair[0], read, moving))
    return next((test for test, goes_on in fixed if _when_large(test, read) is goes_on), None)


def _compares_with(test: ir.Expr, read: set[str], others: set[str]) -> bool:
    comparisons = (x for x in test.walk() if isinstance(x, ir.Binary) and x.operator not in ("&&", "||"))
    return any(_identifiers(each) & read and _identifiers(each) & others for each in comparisons)


def _when_large(test: ir.Expr, read: set[str]) -> bool | None:
    """What the test gives once the value is large, where the value has a say in it."""
    match test:
        case ir.Unary(operator="!", operand=operand):
            return {True: False, False: True, None: None}[_when_large(operand, read)]
        case ir.Binary(operator="&&" | "||", left=left, right=right):
            return next(
                (each for side in (left, right) if (each := _when_large(side, read)) is not None), None
            )
        case ir.Binary(operator=operator, left=left, right=right) if _when_large(left, read):
            if isinstance(right, ir.Number) and operator in ("==", "!="):
                return (operator == "==") == bool(right.value) if right.value in (0, 1) else None
            return {">": True, ">=": True, "<": False, "<=": False}.get(operator)
        case ir.Name() | ir.Index() | ir.Unary(operator="*"):
            return True if _identifiers(test) & read else None
    return None


def _clear(analysis: Analysis, tree: Tree, launch: ir.Node, copy: Transfer) -> tuple[Fix, ...]:
    pointer, size = (source_text(analysis, copy.nodes[role]) for role in ("source", "size"))
    statement = tree.parent[launch]
    is_plain = isinstance(launch, ir.KernelCall) and len(launch.configuration) < 4
    if (
        not (pointer and size and is_plain and isinstance(statement, ir.Evaluate))
        or "Symbol" in copy.function
    ):
        return ()
    edits = insert_before(analysis, tree.function, statement, f"cudaMemset({pointer}, 0, {size});")
    return fixes("Clear it before the launch", edits, safe=False)


RULE = Rule("stale-counter", "bug", _check)
