"""A tensor map breaks a rule of `cuTensorMapEncodeTiled`, or lies where a bulk copy can't read it.

Strides are in bytes and multiples of 16. A box has up to 256 elements along each axis, and its rows are a
multiple of 16 bytes and no wider than the swizzle. The tensor has to fit its allocation. A map that is passed
by value needs `__grid_constant__`, or its address is that of a copy in local memory.

## Example

```cuda
#include <cuda.h>

__global__ void use(const __grid_constant__ CUtensorMap map) {}

void launch(float *matrix)
{
    CUtensorMap map;
    cuuint64_t sizes[] = {512, 256}, strides[] = {512};
    cuuint32_t box[] = {32, 32}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix, sizes, strides, box, steps,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                           CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    use<<<1, 32>>>(map);
}
```

## Instead

```cuda
#include <cuda.h>

__global__ void use(const __grid_constant__ CUtensorMap map) {}

void launch(float *matrix)
{
    CUtensorMap map;
    cuuint64_t sizes[] = {512, 256}, strides[] = {512 * sizeof(float)};
    cuuint32_t box[] = {32, 32}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix, sizes, strides, box, steps,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                           CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    use<<<1, 32>>>(map);
}
```

## Fix

Adds `__grid_constant__` to a `const` parameter. Unsafe, as the kernel's other declarations need it too.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, wrap
from warplens_rules.checks.host_evidence import sightings
from warplens_rules.checks.pipelines.misuses import misuses, problem
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Misuse
from warplens_rules.library.host.tensor_maps import BadTensorMap
from warplens_rules.values.taint import SAMPLED


def _check(analysis: Analysis) -> Iterator[Problem]:
    places = set()
    for seen in sightings(analysis, BadTensorMap):
        event = seen.event
        if not event.taint & SAMPLED and event.site.node not in places:
            places.add(event.site.node)
            effect = (
                "Copies would reach the wrong bytes."
                if event.mistake.is_accepted
                else "The driver refuses it."
            )
            kernels = tuple(launch.kernel for launch, _ in analysis.all_outcomes)
            yield from seen.problem(
                f"In this tensor map, {event.mistake.text}.", effect, taint=event.taint, subjects=kernels
            )
    for witness in misuses(analysis, ("map-place",) if places else ("map-place", "map-contents")):
        if witness.fault.kind == "map-contents":
            yield from problem(witness, "Make the map fit the copy.", "")
        else:
            advice = (
                "Pass it as a `const __grid_constant__` parameter, or keep it in global or constant memory."
            )
            yield from problem(witness, advice, "declared here", _make_constant(witness))


def _make_constant(witness: Witness[Misuse]) -> tuple[Fix, ...]:
    analysis, parameter = witness.analysis, witness.fault.breach.cause
    if (
        parameter not in witness.launch.kernel.parameters
        or parameter is None
        or "const" not in parameter.text.split()
    ):
        return ()
    return fixes("Add `__grid_constant__`", wrap(analysis, parameter, "__grid_constant__ ", ""), safe=False)


RULE = Rule("tensor-map", "bug", _check)
