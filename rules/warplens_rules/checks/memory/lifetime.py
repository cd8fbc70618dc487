"""Memory is used before it is allocated or after it is freed, freed twice, or freed by the wrong call.

Memory from `cudaMalloc` and `cudaMallocManaged` goes back through `cudaFree`, and pinned memory through
`cudaFreeHost`. The rule follows destructors, so it sees a wrapper that is copied field by field and then
frees its pointer twice. It reports `cudaMalloc` into a pointer that was passed by value, which leaves the
caller's pointer as it was, a stream that is used after it was destroyed, and a kernel or a copy that gets a
pointer that was never set. Mistakes that involve neither the GPU's memory nor a CUDA call are left to C++
tools.

## Example

```cuda
void stage(int n)
{
    float *staging;
    cudaMallocHost(&staging, n * sizeof(float));
    free(staging);
}
```

## Instead

```cuda
void stage(int n)
{
    float *staging;
    cudaMallocHost(&staging, n * sizeof(float));
    cudaFreeHost(staging);
}
```

## Fix

Writes the matching call, or makes the parameter a reference. Both are unsafe: other callers may rely on the
code as it is.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import related
from warplens_rules.checks.fixing.edits import Edits, fixes, quoted, replace, source_text, wrap
from warplens_rules.checks.host_evidence import (
    Seen,
    birthplace,
    kind_of,
    name,
    run_of,
    scalars_of,
    sightings,
    use_of,
)
from warplens_rules.checks.memory.copies import is_pointer_variable, is_symbol
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name
from warplens_rules.judge.facts import NullAccess
from warplens_rules.judge.wording import thread
from warplens_rules.library.host.arrays import is_array
from warplens_rules.model import ir
from warplens_rules.model.types import PointerType
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import (
    Allocation,
    BadArgument,
    DeadStream,
    LostAllocation,
    Release,
    UseAfterFree,
)
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import UNSET
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE
from warplens_rules.values.value import Value, number

_ON_HOST = {"new": "delete", "new[]": "delete[]"} | dict.fromkeys(
    ("malloc", "calloc", "aligned_alloc", "posix_memalign"), "free"
)
_BY_SPACE = {"global": "cudaFree", "managed": "cudaFree", "pinned": "cudaFreeHost"}
_UNALLOCATED = {"unset-pointer": "was never given a value", "null-pointer": "is null"}


def _check(analysis: Analysis) -> Iterator[Problem]:
    yield from _releases(analysis)
    yield from _late_uses(analysis)
    for dead in sightings(analysis, DeadStream):
        destroyed = dead.event.destroyed
        yield from dead.problem(
            f"the stream was destroyed {_place(analysis, destroyed)}.",
            _remedy(dead.event.site, destroyed, "Destroy it once, after its last use."),
            more=related(analysis, destroyed.node, "destroyed here"),
        )
    lost = [*sightings(analysis, LostAllocation)]
    for seen in lost:
        yield from _lost(seen)
    explained = {seen.trace for seen in lost}
    for bad in sightings(analysis, BadArgument):
        state = _UNALLOCATED.get(bad.event.kind)
        if state and bad.trace not in explained:
            explained.add(bad.trace)
            yield from bad.problem(
                f"`{bad.event.function}` gets {quoted(analysis, bad.event.argument)}, which {state}.",
                "Allocate it first.",
                subjects=(("unset", bad.trace.root),),
            )
    for launched in sightings(analysis, Launched):
        if launched.trace not in explained:
            yield from _null(launched)


def _deallocator(memory: Memory) -> str | None:
    """Empty for memory that the program must not free; None when that is unknown."""
    if not isinstance(memory, Allocation):
        return "" if memory.space == "host" else None
    if is_array(memory):
        return "cudaFreeArray"
    if memory.allocator.startswith("cuda"):
        return _BY_SPACE.get(memory.space)
    return "" if "::" in memory.allocator else _ON_HOST.get(memory.allocator)


def _involves_gpu(memory: Memory, node: ir.Node) -> bool:
    call = isinstance(node, ir.KernelCall) or (
        isinstance(node, ir.Call) and called_name(node).startswith("cuda")
    )
    return call or memory.space in _BY_SPACE


def _releases(analysis: Analysis) -> Iterator[Problem]:
    found = [seen for seen in sightings(analysis, Release) if not seen.event.pointer.taint & CHOSEN]
    needed: dict[ir.Node, set[str | None]] = defaultdict(set)
    for seen in found:
        if seen.event.pointer.memory:
            needed[seen.event.site.node].add(_deallocator(seen.event.pointer.memory))
    for seen in found:
        event, node = seen.event, seen.event.site.node
        memory = event.pointer.memory
        argument = node.arguments[0] if isinstance(node, ir.Call) and node.arguments else node
        if memory is None or is_symbol(memory) or is_pointer_variable(event.pointer, argument):
            continue
        if not _involves_gpu(memory, node):
            continue
        right = _deallocator(memory)
        if right is not None and right != event.function.removesuffix("Async"):
            if not _is_guessed_way(seen, right):
                yield from _mismatch(seen, memory, right, len(needed[node]) == 1)
        elif event.earlier is not None:
            yield from _second_release(seen, memory, event.earlier)
        elif right and event.pointer.data and not event.pointer.taint & NOT_FROM_SOURCE:
            yield from seen.problem(
                f"this frees a pointer {event.pointer.data} bytes into {name(memory)}.",
                "Free the pointer that the allocation gave.",
                more=birthplace(analysis, memory),
            )


def _is_guessed_way(seen: Seen[Release], right: str) -> bool:
    """Whether a test that was not decided chose it, over the right release of the same pointer."""
    node = seen.event.site.node
    operand = (
        node.arguments[0] if isinstance(node, ir.Call) and node.arguments else getattr(node, "operand", node)
    )
    spelt = re.escape(right).replace(r"\[", r"\s*\[")
    other = rf"\b{spelt}[\s(]*{re.escape(operand.text)}\s*[);]"
    return (
        bool(seen.event.context or seen.event.path & CHOSEN)
        and re.search(other, node.at.chunk.text) is not None
    )


def _mismatch(seen: Seen[Release], memory: Memory, right: str, only_kind: bool) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    written = isinstance(event.site.node, ir.Delete) or not event.function.startswith("delete")
    advice = f"Use `{right}`." if written else f"Give the smart pointer a deleter that calls `{right}`."
    edits = _with_call(analysis, event.site.node, right) if right and only_kind and written else None
    yield from seen.problem(
        f"{name(memory)} is {kind_of(analysis, memory)}, but `{event.function}` releases it.",
        advice if right else "It frees itself: drop this call.",
        more=birthplace(analysis, memory),
        fixes=fixes(f"Use `{right}`", edits, safe=False),
    )


def _with_call(analysis: Analysis, node: ir.Node, right: str) -> Edits:
    if isinstance(node, ir.Delete):
        operand = source_text(analysis, node.operand)
        return replace(analysis, node, f"{right}({operand})") if operand else None
    if not isinstance(node, ir.Call) or len(node.arguments) != 1:
        return None
    if right.startswith("cuda"):
        return replace(analysis, node.callee, right)
    # The others give no status, so a call whose status is used has to be rewritten by hand.
    operand = source_text(analysis, node.arguments[0])
    text = f"free({operand})" if right == "free" else f"{right} {operand}"
    return replace(analysis, node, text) if operand and _stands_alone(node) else None


def _second_release(seen: Seen[Release], memory: Memory, earlier: Site) -> Iterator[Problem]:
    analysis, site = seen.analysis, seen.event.site
    if _is_reset(earlier) and _stands_alone(site.node):
        # It only returns an error, which nothing looks at.
        return
    yield from seen.problem(
        f"{name(memory)} is freed{_by_destructor(analysis, site)}, but was already freed "
        f"{_place(analysis, earlier)}.",
        _remedy(site, earlier, "Free it once, or set the pointer to `nullptr` after freeing it."),
        more=related(analysis, earlier.node, "first freed here"),
    )


def _stands_alone(node: ir.Node) -> bool:
    return node.at.chunk.text[: node.at.start].rstrip().endswith((";", "{", "}", ")"))


def _is_reset(site: Site) -> bool:
    return isinstance(site.node, ir.Call) and called_name(site.node) in ("cudaDeviceReset", "cudaThreadExit")


def _destroyed(site: Site) -> ir.Node | None:
    """The variable, or the expression with a copy or a temporary, whose destructor leads to the site."""
    owners = (
        node for node in (*reversed(site.calls), site.node) if isinstance(node, ir.Variable | ir.Temporary)
    )
    launches = (call for call in site.calls if isinstance(call, ir.KernelCall))
    return next(owners, None) or next(launches, None)


def _by_destructor(analysis: Analysis, site: Site) -> str:
    owner = _destroyed(site)
    if owner is None:
        return ""
    if isinstance(owner, ir.Variable):
        return f" by the destructor of `{owner.name}`"
    kind = "a copy made" if isinstance(owner, ir.KernelCall) else "a temporary"
    return f" by the destructor of {kind} on {analysis.where(owner)}"


def _place(analysis: Analysis, site: Site) -> str:
    by = "" if _is_reset(site) else _by_destructor(analysis, site)
    if by and _destroyed(site) is site.node:
        return by.strip()
    call = f" by `{called_name(site.node)}`" if isinstance(site.node, ir.Call) else ""
    return f"on {analysis.where(site.node)}{by or call}"


def _remedy(site: Site, freed: Site, otherwise: str) -> str:
    if _is_reset(freed):
        return "Reset the device only after everything on it has been released."
    owner = _destroyed(freed)
    if owner and (_destroyed(site) or isinstance(owner, ir.KernelCall | ir.Assign)):
        return "Copies share the pointer: pass a reference or the bare pointer, and forbid copying."
    return otherwise


def _late_uses(analysis: Analysis) -> Iterator[Problem]:
    freed_twice = {seen.event.earlier for seen in sightings(analysis, Release)}
    reported: set[ir.Node] = set()
    for seen in sightings(analysis, UseAfterFree):
        event, memory = seen.event, seen.event.allocation
        if event.freed.node in reported or not _involves_gpu(memory, event.site.node):
            continue
        if (event.freed in freed_twice and _destroyed(event.freed)) or not _is_touched(seen):
            continue
        for problem in seen.problem(
            f"{name(memory)} is used here, but was freed {_place(analysis, event.freed)}.",
            _remedy(event.site, event.freed, "Keep it alive until after its last use."),
            more=related(analysis, event.freed.node, "freed here"),
            subjects=seen.consequences(memory),
        ):
            reported.add(event.freed.node)
            yield problem


def _is_touched(seen: Seen[UseAfterFree]) -> bool:
    """A kernel may be handed a stale pointer that it never uses."""
    launch = seen.event.launch
    return launch is None or use_of(seen.analysis, launch, seen.event.allocation) is not None


def _lost(seen: Seen[LostAllocation]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    parameter, function = event.parameter, event.function
    declared_once = len(analysis.program.declarations(function.name)) == 1
    edits = wrap(analysis, parameter.name_at, "&", "") if declared_once else None
    yield from seen.problem(
        f"`{parameter.name}` is passed by value, so this allocates into a copy, and the caller of "
        f"`{function.name}` keeps its old pointer.",
        "Take the pointer by reference, or return it.",
        more=related(analysis, parameter, "passed by value here"),
        fixes=fixes(f"Take `{parameter.name}` by reference", edits, safe=False),
    )


def _is_null(value: Value) -> bool:
    return isinstance(value.type, PointerType) and number(value) == 0 and not value.taint & NOT_FROM_SOURCE


def _null(seen: Seen[Launched]) -> Iterator[Problem]:
    analysis, launch = seen.analysis, seen.event.launch
    pairs = zip(launch.kernel.parameters, launch.arguments, strict=False)
    empty = {parameter.name: value for parameter, value in pairs if any(map(_is_null, scalars_of(value)))}
    run = run_of(analysis, launch) if empty else None
    fault = next(iter(run.of(NullAccess)), None) if run else None
    if run is None or fault is None or (run.path | launch.path) & CHOSEN:
        return
    unset = any(value.origin is UNSET for value in empty.values())
    yield from seen.problem(
        f"`{launch.kernel.name}` gets {'a pointer that was never set' if unset else 'a null pointer'} in "
        f"`{'` or `'.join(empty)}`, and {thread(fault.thread, run)} goes through it on "
        f"{analysis.where(fault.site.node)}.",
        "Allocate it before the launch.",
        taint=run.path,
        more=related(analysis, fault.site.node, "accessed here"),
        subjects=(("unset", seen.trace.root),),
    )


RULE = Rule("lifetime", "bug", _check, consequence_of=("memory-space",))
