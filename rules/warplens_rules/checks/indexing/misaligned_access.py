"""A vector type is loaded or stored at an address that its alignment forbids.

A `float4` needs an address that is a multiple of 16 bytes. Allocations start aligned, but an offset into one,
a row of odd length or a second region of shared memory need not be. The kernel then stops with "misaligned
address", and the error shows only at some later call.

## Example

```cuda
__global__ void copy_from_second(const float *in, float4 *out)
{
    out[threadIdx.x] = reinterpret_cast<const float4 *>(in + 1)[threadIdx.x];
}
```

## Instead

```cuda
__global__ void copy_from_second(const float *in, float4 *out)
{
    const float *from = in + 1 + 4 * threadIdx.x;
    out[threadIdx.x] = make_float4(from[0], from[1], from[2], from[3]);
}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import Witness, once_each, witnesses
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Misaligned
from warplens_rules.modes.launch import taint_of

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def _check(analysis: Analysis) -> Iterator[Problem]:
    found = witnesses(analysis, Misaligned)
    for witness in once_each(
        w
        for w in found
        if w.basis != "sampled" or (w.is_usual and not w.launch.inputs_of(w.fault.taint & ~_block(w)))
    ):
        alignment = witness.fault.type.alignment
        yield from witness.problem(
            f"Round the offset up to {alignment} bytes, or access the elements one by one."
        )


def _block(witness: Witness[Misaligned]) -> int:
    """A guessed block is no excuse: every shape that was tried had the fault."""
    return taint_of(witness.launch.block) if witness.launch.guessed_block else 0


RULE = Rule("misaligned-access", "bug", _check)
