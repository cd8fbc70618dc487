"""A result depends on memory that nothing has written.

Shared memory, local variables and what `cudaMalloc` returns all start with arbitrary contents, which are
often zero in a first run. The rule follows such a value and reports it only when it reaches global memory or
is used as an address, so reading a slot and discarding it is fine.

## Example

```cuda
__global__ void count(int *total) { atomicAdd(total, 1); }

int main()
{
    int *total;
    cudaMalloc(&total, sizeof(int));
    count<<<4, 64>>>(total);
}
```

## Instead

```cuda
__global__ void count(int *total) { atomicAdd(total, 1); }

int main()
{
    int *total;
    cudaMalloc(&total, sizeof(int));
    cudaMemset(total, 0, sizeof(int));
    count<<<4, 64>>>(total);
}
```

## Fix

Clears an accumulator with `cudaMemset` after its allocation. Unsafe, as zero may not be the start that was
meant.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness, function_of, once_each, related, witnesses
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, source_text
from warplens_rules.checks.host_evidence import uncast
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, tree_of, trees_in_file
from warplens_rules.judge.facts import Uninitialised
from warplens_rules.judge.wording import element, sentence, thread
from warplens_rules.library.device.modelling import is_of_model
from warplens_rules.model import ir
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import SAMPLED


def _check(analysis: Analysis) -> Iterator[Problem]:
    own: set[ir.Node | None] = set()
    for tree in trees_in_file(analysis, lambda function: function.runs_on_device):
        for variable, use in _in_own_initialiser(tree):
            own.add(variable)
            message = (
                f"`{variable.name}` is read in its own initialiser, "
                "before it has a value. Start from another value."
            )
            yield Problem("error", analysis.span(use), message)
    found = [w for w in witnesses(analysis, Uninitialised) if _is_real(w) and w.fault.memory.node not in own]
    for witness in once_each(found):
        yield from _unwritten(analysis, witness)


def _is_real(witness: Witness[Uninitialised]) -> bool:
    launch, memory = witness.launch, witness.fault.memory
    if witness.replay or witness.basis == "source" or (isinstance(memory, Buffer) and memory.filled == 0):
        return True
    if is_of_model(memory, launch.instance.scope.world):
        return launch.sample == "round"
    given = (item for value in launch.arguments for item in launch.inputs_of(value.taint))
    if memory.space == "local" and any(item.is_result for item in given):
        return False
    if memory.space == "local" and _misses_every_case(witness):
        return False
    # Sampled sizes decide how much was written before, unless nothing was.
    return (witness.fault.untouched and launch.sample == "round") or (
        witness.basis == "admitted" and not launch.inputs
    )


def _misses_every_case(witness: Witness[Uninitialised]) -> bool:
    """Whether a switch would have set it for each value that it lists, but was given a sample."""

    def sets_it(case: ir.Node) -> bool:
        targets = (each.target for each in case.walk() if isinstance(each, ir.Assign))
        return any(each.text == witness.fault.memory.name for each in targets)

    return any(
        isinstance(branch, ir.Switch)
        and taint & SAMPLED
        and all(case.label for case in branch.cases)
        and all(sets_it(case) for case in branch.cases if case.statements)
        for branch, taint in witness.run.branches.items()
    )


def _in_own_initialiser(tree: Tree) -> Iterator[tuple[ir.Variable, ir.Name]]:
    for variable in tree.all(ir.Variable):
        if variable.initial is None or variable.name not in variable.initial.text:
            continue
        for use in (
            n for n in variable.initial.walk() if tree.variable(n) is variable and isinstance(n, ir.Name)
        ):
            above = [n for n in tree.ancestors(use) if isinstance(n, ir.Expr | ir.TypeOf)]
            unread = (ir.SizeOf, ir.Lambda, ir.TypeOf, ir.Call, ir.Assign)
            if not any(
                isinstance(n, unread) or (getattr(n, "operator", "") == "&" and isinstance(n, ir.Unary))
                for n in above
            ):
                yield variable, use
                break


def _unwritten(analysis: Analysis, witness: Witness[Uninitialised]) -> Iterator[Problem]:
    fault, memory = witness.fault, witness.fault.memory
    mended: tuple[Fix, ...] = ()
    if isinstance(memory, Buffer):
        memory = witness.launch.buffers[memory.index]
        why = (
            f"of which only the first {memory.filled} bytes were filled"
            if memory.filled
            else "which nothing has written since its allocation"
        )
        advice = "Clear it with `cudaMemset`, or copy data into it first."
        mended = _clear(analysis, memory.node) if fault.accumulates and not memory.filled else ()
    elif memory.space == "shared":
        why = "which no thread of its block has written"
        advice = "Write every slot that is read, with a neutral value from threads that have no data."
    elif is_of_model(memory, witness.launch.instance.scope.world):
        yield from witness.problem(
            "Use it only in the first thread, or pass it on through shared memory.",
            cause=sentence(
                f"{thread(fault.thread, witness.run)} uses the result of a reduction, which the library "
                "defines only in the first thread"
            ),
        )
        return
    else:
        why, advice = "which has no value yet", "Give it a value where it is declared."
    verb = "adds to" if fault.accumulates else "reads"
    cause = sentence(
        f"{thread(fault.thread, witness.run)} {verb} {element(memory, fault.offset, fault.type)}, {why}"
    )
    for problem in witness.problem(
        advice, cause=cause, more=related(analysis, memory.node, "it comes from here"), fixes=mended
    ):
        yield replace(problem, subjects=(*problem.subjects, ("filled", memory.name)))


def _clear(analysis: Analysis, call: ir.Node | None) -> tuple[Fix, ...]:
    function = function_of(analysis, call) if call else None
    if not isinstance(call, ir.Call) or function is None or len(call.arguments) != 2:
        return ()
    target = uncast(call.arguments[0])
    if not isinstance(target, ir.Unary) or target.operator != "&":
        return ()
    pointer, size = source_text(analysis, target.operand), source_text(analysis, call.arguments[1])
    tree = tree_of(function)
    # Inside a checking macro, the statement to follow is the macro's whole use.
    for statement in (n for n in tree.ancestors(call) if isinstance(n, ir.Statement)):
        edits = insert_after(analysis, function, statement, f"cudaMemset({pointer}, 0, {size});")
        if edits and pointer and size:
            whole = isinstance(statement, ir.Evaluate) or analysis.span(statement).from_macro
            return fixes("Clear it with `cudaMemset`", edits, safe=False) if whole else ()
    return ()


RULE = Rule(
    "uninitialized-read",
    "bug",
    _check,
    consequence_of=(
        "data-race",
        "uncalled-function",
        "warp-synchronous",
        "divergent-barrier",
        "out-of-bounds",
        "shared-size",
        "copy-size",
        "memory-space",
        "copy-direction",
        "index-formula",
        "unused-dimension",
        "unfinished-copy",
        "barrier-count",
        "tensor-core",
        "asm-operand",
    ),
)
