"""An unsigned index that should go below zero becomes about four billion instead.

`threadIdx` and `blockIdx` are unsigned, and so is any `int` expression that holds one. `threadIdx.x - 1` is
4294967295 for thread 0: `max(threadIdx.x - 1, 0)` does not clamp it, `>= 0` does not catch it, and as an
index it points gigabytes away. The rule is quiet where the value wraps back, or where no thread uses it.

## Example

```cuda
__global__ void shift(const float *in, float *out)
{
    out[threadIdx.x] = in[max(threadIdx.x - 1, 0)];
}
```

## Instead

```cuda
__global__ void shift(const float *in, float *out)
{
    out[threadIdx.x] = in[max((int)threadIdx.x - 1, 0)];
}
```

## Fix

Casts the built-in indices in the expression to `int`. Unsafe: the negative index may need a guard too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.overflow import goes_below_zero
from warplens_rules.checks.evidence import related, witnesses
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Wrapped
from warplens_rules.judge.wording import thread
from warplens_rules.model import ir
from warplens_rules.modes.launch import Input
from warplens_rules.modes.symbolic.summary import Operation
from warplens_rules.semantics.typer import INDEX_VARIABLES
from warplens_rules.values.sums import normal

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_EFFECTS = {
    "max": "so `max` does not clamp it",
    "sign": "so the test against 0 can't catch it",
    "float": "and stays so as a float",
    "remainder": "so the remainder is wrong",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    reported = set()
    for witness in witnesses(analysis, Wrapped):
        fault = witness.fault
        if not goes_below_zero(fault):
            continue
        operations = {each.node: each for each in analysis.summary(witness.launch).operations}
        if (
            (fault.kind == "address" or _adds_its_modulus(operations.get(fault.use.node)))
            and witness.basis == "sampled"
            and _only_sampled(witness.launch.inputs_of(fault.taint))
        ):
            continue
        # An index that slips through a test against 0 is the same mistake again.
        wrapping = operations.get(fault.site.node)
        mistake = (witness.launch.kernel, wrapping.result if wrapping else fault.site.node)
        if fault.kind == "address" and mistake in reported:
            continue
        reported.add(mistake)
        cause = None
        if fault.kind in _EFFECTS:
            who = thread(fault.thread, witness.run)
            cause = (
                f"{quoted(analysis, fault.site.node)} is unsigned: for {who} it is {fault.actual}, "
                f"not {fault.exact}, {_EFFECTS[fault.kind]}."
            )
        yield from witness.problem(
            "Compute it in a signed type.",
            cause=cause,
            more=related(analysis, fault.use.node, "used here"),
            fixes=_cast(analysis, fault.site.node),
        )


def _only_sampled(inputs: list[Input]) -> bool:
    """With a sampled size in it, the difference may be one that real inputs never make negative."""
    return any(item.is_size for item in inputs)


def _adds_its_modulus(use: Operation | None) -> bool:
    """`(i - shift + n) % n` is right for every shift up to `n`."""
    if use is None or use.name != "%":
        return False
    added, modulus = [use.operands[0]], normal(use.operands[1])
    for each in added:
        added += each.operands if each.op in ("+", "cast") else each.operands[:1] if each.op == "-" else ()
    return modulus in map(normal, added[1:])


def _cast(analysis: Analysis, node: ir.Node) -> tuple[Fix, ...]:
    if not isinstance(node, ir.Binary):
        return ()
    operands: list[ir.Expr] = [node]
    built_ins = []
    while operands:
        operand = operands.pop()
        if isinstance(operand, ir.Binary):
            operands += [operand.left, operand.right]
        elif isinstance(operand, ir.Member) and operand.base.text in INDEX_VARIABLES:
            built_ins.append(operand)
    return fixes("Cast to `int`", *(wrap(analysis, each, "(int)", "") for each in built_ins), safe=False)


RULE = Rule("unsigned-wrap", "bug", _check)
