"""An array is indexed with a comma, as in NumPy or Fortran.

In C++, `a[i, j]` works out `i`, throws it away and means `a[j]`. Every row then reads or writes the first.

## Example

```cuda
__global__ void transpose(const float *in, float *out)
{
    __shared__ float tile[16][16];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y, threadIdx.x];
    __syncthreads();
    out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
```

## Instead

```cuda
__global__ void transpose(const float *in, float *out)
{
    __shared__ float tile[16][16];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 16 + threadIdx.x];
    __syncthreads();
    out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
```

## Fix

Writes `a[i][j]` for an array of arrays. Unsafe, as it changes the expression's type. A flat buffer gets no
fix, since the length of its rows is not known.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Edit
from warplens_rules.checks.fixing.edits import Edits, fixes, quoted, written
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import trees_in_file, typer_of
from warplens_rules.model import ir
from warplens_rules.model.types import ArrayType, PointerType
from warplens_rules.syntax.span import Span

_COMMA_IN_BRACKETS = re.compile(r"[\w\])]\s*\[(?:[^\[\];,]|\[[^\[\];]*\])*,")
_EFFECTS = (ir.Assign, ir.Step, ir.Call, ir.Cast, ir.Conditional, ir.StatementExpression)


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, lambda function: _COMMA_IN_BRACKETS.search(function.text)):
        for access in tree.all(ir.Index):
            comma = access.index
            if not isinstance(comma, ir.Binary) or comma.operator != ",":
                continue
            base = typer_of(analysis, tree.function).of(access.base)
            # A class may have an `operator[]` of several indices, and an assertion may come before an index.
            if not isinstance(base, PointerType | ArrayType) or any(
                isinstance(each, _EFFECTS) for each in comma.left.walk()
            ):
                continue
            has_rows = isinstance(base.target if isinstance(base, PointerType) else base.element, ArrayType)
            advice = "Give each index its own brackets" if has_rows else "Write `row * width + column`"
            yield Problem(
                "error",
                analysis.span(access),
                f"The comma throws {quoted(analysis, comma.left)} away, so the only index is "
                f"{quoted(analysis, comma.right)}. {advice}.",
                fixes=fixes("Index one dimension at a time", _split(analysis, comma), safe=False)
                if has_rows
                else (),
                subjects=(tree.function,),
            )


def _split(analysis: Analysis, comma: ir.Binary) -> Edits:
    left, right = written(analysis, comma.left), written(analysis, comma.right)
    if left is None or right is None or analysis.text(left.path)[left.end : right.start].strip() != ",":
        return None
    return (Edit(Span(left.path, left.end, right.start), "]["),)


RULE = Rule("comma-index", "bug", _check)
