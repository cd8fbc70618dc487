"""WMMA, `mma`, `ldmatrix` or `wgmma` is used against its rules.

All threads of the warp, or for `wgmma` of the warpgroup, have to take part. They give WMMA the same pointer
and leading dimension. Both have to be multiples of 16 bytes, and the leading dimension that of the array's
rows, padding included. An accumulator needs a value before a product is added to it, and the first `wgmma`
a `wgmma.fence`.

## Example

```cuda
#include <mma.h>
using namespace nvcuda;

__global__ void multiply(const half *a, const half *b, float *c)
{
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::load_matrix_sync(left, a, 16);
    wmma::load_matrix_sync(right, b, 16);
    wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}

void multiply_tile(const half *a, const half *b, float *c) { multiply<<<1, 32>>>(a, b, c); }
```

## Instead

```cuda
#include <mma.h>
using namespace nvcuda;

__global__ void multiply(const half *a, const half *b, float *c)
{
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0.0f);
    wmma::load_matrix_sync(left, a, 16);
    wmma::load_matrix_sync(right, b, 16);
    wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}

void multiply_tile(const half *a, const half *b, float *c) { multiply<<<1, 32>>>(a, b, c); }
```

## Fix

Fills an accumulator with zeros after its declaration, or gives the array's own row length as the leading
dimension. Both are unsafe, as they change the result.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, replace, source_text
from warplens_rules.checks.pipelines.misuses import misuses, problem, statement_of
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name
from warplens_rules.judge.facts import Misuse
from warplens_rules.model import ir

_ADVICE = {
    "absent-lanes": "Make the conditions around it the same for all of them, and launch none short.",
    "disagreement": "Compute it from the number of the warp, not of the thread.",
    "alignment": "Pad the rows, and place the tiles, by multiples of 16 bytes.",
    "stride": "The leading dimension counts the padding too.",
    "unset-accumulator": "Give it a value first, as `fill_fragment` does.",
    "product-fence": "Put `wgmma.fence.sync.aligned` before it.",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in misuses(analysis, _ADVICE):
        kind = witness.fault.kind
        mended = (
            _fill(witness) if kind == "unset-accumulator" else _use_rows(witness) if kind == "stride" else ()
        )
        # An array may be meant as mere storage, and the assembler adds a fence of its own.
        is_doubtful = kind in ("stride", "product-fence")
        yield from problem(
            witness, _ADVICE[kind], "declared here", mended, "warning" if is_doubtful else None
        )


def _fill(witness: Witness[Misuse]) -> tuple[Fix, ...]:
    analysis, call, variable = witness.analysis, witness.fault.site.node, witness.fault.breach.cause
    found = statement_of(analysis, variable)
    if not (
        found
        and isinstance(call, ir.Call)
        and isinstance(variable, ir.Variable)
        and called_name(call) == "mma_sync"
    ):
        return ()
    callee = source_text(analysis, call.callee)
    if callee is None or call.arguments[3].text != variable.name:
        return ()
    line = f"{callee.removesuffix('mma_sync')}fill_fragment({variable.name}, 0);"
    return fixes("Fill it with zeros", insert_after(analysis, found[0].function, found[1], line), safe=False)


def _use_rows(witness: Witness[Misuse]) -> tuple[Fix, ...]:
    analysis, call = witness.analysis, witness.fault.site.node
    rows = getattr(witness.fault.breach.cause, "type", None)
    while isinstance(rows, ir.ArrayOf) and isinstance(rows.element, ir.ArrayOf):
        rows = rows.element
    length = source_text(analysis, rows.length) if isinstance(rows, ir.ArrayOf) and rows.length else None
    if not (length and isinstance(call, ir.Call)):
        return ()
    return fixes(f"Use `{length}`", replace(analysis, call.arguments[2], length), safe=False)


RULE = Rule("tensor-core", "bug", _check, consequence_of=("asm-operand",))
