"""The mask of a shuffle or vote disagrees with the lanes that take part.

Every lane that calls must be in the mask, every running lane in the mask must call with that same mask, and a
value read from a lane that does not take part is undefined. `__activemask()` is no substitute for a mask:
after a branch it names whichever lanes happen to run together. A width must be a power of two up to 32.

## Example

```cuda
__global__ void broadcast(float *values)
{
    values[threadIdx.x] = __shfl_sync(0xffff, values[threadIdx.x], 0);
}

void broadcast_all(float *values) { broadcast<<<1, 32>>>(values); }
```

## Instead

```cuda
__global__ void broadcast(float *values)
{
    values[threadIdx.x] = __shfl_sync(0xffffffff, values[threadIdx.x], 0);
}

void broadcast_all(float *values) { broadcast<<<1, 32>>>(values); }
```
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness, once_each, related, witnesses
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import naming, trees_in_file
from warplens_rules.judge.facts import BadWarpMask
from warplens_rules.judge.wording import sentence, thread
from warplens_rules.model import ir
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.taint import SAMPLED

_SHUFFLE = re.compile(r"\bshfl[.\w]*\.sync[.\w]*\s[^,;]+,\s*(%\d+)\s*,[^,;]+,[^,;]+,\s*(%\d+)\s*;")
_BALLOT = "Let the whole warp take part, or compute the mask with `__ballot_sync` before the branch."


def _value_for_mask(analysis: Analysis) -> Iterator[Problem]:
    """`shfl.sync` has one operand more than the old `shfl`, which a port can take from the wrong place."""
    for tree in trees_in_file(analysis, naming({"asm", "__asm__", "__asm"})):
        for asm in tree.all(ir.Asm):
            given = {f"%{at}": each.value.text for at, each in enumerate((*asm.outputs, *asm.inputs))}
            for value, mask in _SHUFFLE.findall(asm.template):
                if mask in given and given.get(value) == given[mask]:
                    yield Problem(
                        "warning",
                        analysis.span(asm),
                        f"The last operand of `shfl.sync` is its mask of lanes, but `{mask}` is "
                        f"`{given[mask]}`, the value that is shuffled. Give it a mask, such as `0xffffffff`.",
                    )


def _check(analysis: Analysis) -> Iterator[Problem]:
    yield from _value_for_mask(analysis)
    found = [
        w
        for w in witnesses(analysis, BadWarpMask)
        if (w.is_usual or not (w.taint | taint_of(w.launch.block)) & SAMPLED)
        and not (w.fault.kind == "width" and w.basis == "sampled")
    ]
    for witness in once_each(
        w
        for w in found
        if not (w.launch.guessed_block and w.basis == "sampled" and w.fault.kind in ("absent", "source"))
    ):
        fault = witness.fault
        cause, advice = _explain(analysis, witness)
        yield from witness.problem(
            advice,
            cause=sentence(cause),
            severity="warning" if fault.kind in ("active", "absent") else None,
            more=related(analysis, fault.related, "the lanes may part here"),
        )


def _explain(analysis: Analysis, witness: Witness[BadWarpMask]) -> tuple[str, str]:
    fault = witness.fault
    who, mask = thread(fault.thread, witness.run), f"{fault.mask:#010x}"
    if fault.kind == "caller":
        return f"{who} is lane {fault.lane}, which the mask {mask} leaves out", "Name every lane that calls."
    if fault.kind == "absent":
        return (
            f"{who} waits here for lane {fault.lane}, which is in the mask {mask} but goes another way",
            _BALLOT,
        )
    if fault.kind == "source":
        return (
            f"{who} reads lane {fault.lane}, which does not take part, and the undefined value is kept",
            "Let the whole warp take part, with a neutral value in idle lanes.",
        )
    if fault.kind == "differs":
        return witness.description[:-1], "All lanes that a mask names must give that same mask."
    if fault.kind == "width":
        return f"a width of {fault.lane} gives undefined results", "Use a power of two up to 32."
    branch = analysis.where(fault.related) if fault.related else "an earlier line"
    return (
        "the mask comes from `__activemask()`, "
        f"which after the branch on {branch} may name only part of the warp",
        _BALLOT,
    )


RULE = Rule("warp-mask", "bug", _check)
