"""An operand of inline PTX is not what its instruction needs.

An output with `=` has no value when the statement starts, so one that the instruction also reads, as `mma`
reads its accumulators, needs `+`. An address has to lie in the memory that the instruction names: a global
pointer that is cut to 32 bits is no shared address. An asynchronous copy takes only certain sizes.

## Example

```cuda
__global__ void increment(int *values)
{
    int value = values[threadIdx.x];
    asm("add.s32 %0, %0, 1;" : "=r"(value));
    values[threadIdx.x] = value;
}
```

## Instead

```cuda
__global__ void increment(int *values)
{
    int value = values[threadIdx.x];
    asm("add.s32 %0, %0, 1;" : "+r"(value));
    values[threadIdx.x] = value;
}
```

## Fix

Turns `=` into `+`. Safe, as it only defines what was undefined.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.fixing.edits import fixes, replace
from warplens_rules.checks.pipelines.misuses import misuses, problem
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import trees_in_file
from warplens_rules.model import ir
from warplens_rules.ptx.inline import program_of
from warplens_rules.ptx.reading import Instruction

_ADVICE = {
    "space": "Check the order of the operands, and take a shared address from `__cvta_generic_to_shared`.",
    "size": "Copy in pieces of a size, and at places, that the instruction takes.",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, lambda function: function.runs_on_device and "asm" in function.text):
        for node in tree.all(ir.Asm):
            yield from _write_only(analysis, node, tree.function)
    for witness in misuses(analysis, _ADVICE):
        yield from problem(witness, _ADVICE[witness.fault.kind], "")


def _may_ignore_its_sums(instruction: Instruction, node: ir.Asm) -> bool:
    """`wgmma` reads its accumulators only if its fourth operand says so."""
    if instruction.name != "wgmma" or not instruction.operands or len(instruction.operands) < 4:
        return False
    adds, given = instruction.operands[3], (*node.outputs, *node.inputs)
    if adds.kind == "number":
        return not adds.number_as(None).data
    return not any(
        adds.name == f"%{at}" and each.value.text in ("1", "true") for at, each in enumerate(given)
    )


def _write_only(analysis: Analysis, node: ir.Asm, function: ir.Function) -> Iterator[Problem]:
    tied = {f"%{each.constraint}" for each in node.inputs}
    unset = {
        f"%{at}": each
        for at, each in enumerate(node.outputs)
        if "=" in each.constraint and f"%{at}" not in tied
    }
    for instruction in program_of(node).body.instructions if unset else ():
        read = [unset[name] for name in dict.fromkeys(instruction.read) if name in unset]
        if read and not _may_ignore_its_sums(instruction, node):
            signs = (
                ir.Place(each.at.chunk, at := each.at.start + each.text.index("="), at + 1) for each in read
            )
            first = read[0].constraint
            yield Problem(
                "error",
                analysis.span(read[0].at),
                f'`{instruction.name}` reads this operand, but `"{first}"` declares it write-only, so what '
                f'`{read[0].value.text}` held before is lost. Use `"{first.replace("=", "+")}"`.',
                fixes=fixes(
                    "Declare it read and written",
                    *(replace(analysis, each, "+") for each in signs),
                    safe=True,
                ),
                subjects=(function,),
            )
            return
        for name in instruction.written:
            unset.pop(name, None)


RULE = Rule("asm-operand", "bug", _check)
