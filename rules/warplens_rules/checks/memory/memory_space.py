"""Memory is used on the side that can't reach it.

A kernel can't read the host's variables, nor memory from `malloc`, `new` or `std::vector`. The rule follows
such a pointer or reference into the kernel, also inside a struct or an array of pointers that was copied to
the device. The host in turn can't dereference a pointer from `cudaMalloc`. The rule also reports `&p` where a
call needs the pointer `p`, and `p` where `cudaMalloc` needs `&p`. Managed, pinned and registered memory can
be used on both sides. A CUDA array has a layout of its own, and only the calls for arrays can copy it.

## Example

```cuda
__global__ void twice(float *values) { values[threadIdx.x] *= 2.0f; }

int main()
{
    float values[32] = {};
    twice<<<1, 32>>>(values);
}
```

## Instead

```cuda
__global__ void twice(float *values) { values[threadIdx.x] *= 2.0f; }

int main()
{
    float values[32] = {}, *on_device;
    cudaMalloc(&on_device, sizeof values);
    cudaMemcpy(on_device, values, sizeof values, cudaMemcpyHostToDevice);
    twice<<<1, 32>>>(on_device);
}
```

## Fix

Drops or adds the `&`, or passes the `data()` of a vector. It is unsafe, as a call that failed then takes
effect.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import related
from warplens_rules.checks.fixing.edits import fixes, quoted, replace, source_text, wrap
from warplens_rules.checks.host_evidence import Seen, birthplace, kind_of, name, run_of, sightings, uncast
from warplens_rules.checks.memory.copies import (
    ends,
    is_pointer_variable,
    is_symbol,
    is_vector,
    mistaken_addresses,
)
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name, tree_of
from warplens_rules.judge.facts import HostAccess, KernelRun
from warplens_rules.judge.wording import thread
from warplens_rules.library.host.arrays import is_array
from warplens_rules.library.host.torch import TensorMemory
from warplens_rules.model import ir
from warplens_rules.model.types import PointerType, StructType, Type
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.values.host_records import BadArgument, Bulk, DeviceMemoryOnHost, Fill, Release, Transfer
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import Value


def _check(analysis: Analysis) -> Iterator[Problem]:
    for launched in sightings(analysis, Launched):
        if any(buffer.space == "host" and not buffer.foreign for buffer in launched.event.launch.buffers):
            yield from _reaches_kernel(launched)
    yield from _touched_on_host(analysis)
    for copy in sightings(analysis, Transfer):
        for end in mistaken_addresses(copy.event):
            yield from _address_for_pointer(copy, end.pointer, end.node)
        yield from _host_virtual_table(copy)
    for bulk in sightings(analysis, Bulk):
        yield from _array_for_pointer(bulk)
    for fill in sightings(analysis, Fill):
        yield from _filled(fill)
    for release in sightings(analysis, Release):
        call, pointer = release.event.site.node, release.event.pointer
        written = call.arguments[0] if isinstance(call, ir.Call) and call.arguments else call
        if release.event.function.startswith("cuda") and is_pointer_variable(pointer, written):
            yield from _address_for_pointer(release, pointer, written)
    for bad in sightings(analysis, BadArgument):
        if bad.event.kind == "no-address":
            yield from _pointer_for_address(bad)
        elif bad.event.kind == "host-pointer":
            yield from bad.problem(
                f"this call of `{bad.event.function}` runs on the device, but "
                f"{quoted(analysis, bad.event.argument)} is host memory.",
                "Pass device memory" + ", or the policy `thrust::host`" * bad.event.function.islower() + ".",
            )


def _array_for_pointer(seen: Seen[Bulk]) -> Iterator[Problem]:
    for end in ends(seen.event):
        if is_array(end.memory):
            yield from seen.problem(
                f"{quoted(seen.analysis, end.node)} is the handle of a CUDA array, and this call takes it "
                "for a pointer to its elements.",
                f"Use `cudaMemcpy2D{'To' if end.role == 'target' else 'From'}Array` or `cudaMemcpy3D`.",
                more=birthplace(seen.analysis, end.memory),
            )


def _reaches_kernel(seen: Seen[Launched]) -> Iterator[Problem]:
    analysis, launch = seen.analysis, seen.event.launch
    run = run_of(analysis, launch)
    for buffer, access, node in _accesses(launch, run):
        if buffer.foreign or seen.is_offloaded or not (route := _route(launch, buffer)):
            continue
        memory, (how, advice) = launch.allocations[buffer.index], route
        if isinstance(memory, TensorMemory):
            advice = "Make the tensor with options that name a GPU, such as those of an input."
        yield from seen.problem(
            f"{name(memory)} is {kind_of(analysis, memory)}, and reaches `{launch.kernel.name}` {how}: "
            f"{access} it on {analysis.where(node)}.",
            advice,
            more=(*related(analysis, node, "accessed here"), *birthplace(analysis, memory)),
            subjects=(launch.kernel,),
        )
        return


def _accesses(launch: Launch, run: KernelRun | None) -> Iterator[tuple[Buffer, str, ir.Node]]:
    for fault in run.of(HostAccess) if run else ():
        if run and isinstance(fault.memory, Buffer):
            yield (
                fault.memory,
                f"{thread(fault.thread, run)} {'writes' if fault.writes else 'reads'}",
                fault.site.node,
            )
    if (run and not run.stopped) or not launch.kernel.body:
        return
    # Where the kernel can't be followed to the end, a subscript outside any `if` has to do.
    tree = tree_of(launch.kernel)
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=False):
        if isinstance(argument.memory, Buffer) and argument.memory.space == "host":
            for use in tree.uses(parameter):
                user = tree.parent[use]
                if isinstance(user, ir.Index) and user.base is use and not tree.enclosing(use, ir.If):
                    yield argument.memory, "the kernel uses", user


def _route(launch: Launch, buffer: Buffer) -> tuple[str, str] | None:
    """How the kernel comes by the memory, and what to do. None if another branch may give other memory."""

    def leads_there(value: Value) -> bool:
        return value.memory is buffer and not value.taint & CHOSEN

    copy = "Pass a copy in memory from `cudaMalloc`, or use `cudaMallocManaged`."
    deep = (
        "Copying a struct or an array does not copy what its pointers point to: point them at device memory."
    )
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=False):
        if leads_there(argument):
            if isinstance(parameter.type, ir.ReferenceTo):
                return f"through the reference `{parameter.name}`", "Take it by value."
            if isinstance(buffer.type, PointerType) and isinstance(buffer.node, ir.Variable):
                return f"by its address, as `{parameter.name}`", "Pass the pointer itself."
            return f"as `{parameter.name}`", copy
        if isinstance(argument.data, dict) and any(map(leads_there, argument.data.values())):
            return f"inside `{parameter.name}`", deep
        frame = getattr(argument.data, "frame", None)
        if frame and frame.this is not None and leads_there(frame.this):
            return "as a lambda's `this`", "Capture `*this`, or copies of the members."
    for holder in launch.buffers:
        if any(map(leads_there, holder.slots.values())):
            return (
                ("by a lambda's capture", copy)
                if holder.space == "literal"
                else (f"inside {name(holder)}", deep)
            )
    return None


def _virtual_methods(type_: Type) -> set[str]:
    if not isinstance(type_, StructType) or type_.declaration is None:
        return set()
    own = {each.name for each in type_.declaration.members if "virtual" in each.specifiers}
    return own.union(*(_virtual_methods(base) for base, _ in type_.bases))


def _host_virtual_table(seen: Seen[Transfer]) -> Iterator[Problem]:
    target, source = ends(seen.event)
    virtual = _virtual_methods(source.element) if source.memory and source.memory.space == "host" else set()
    for launch in seen.later_launches(target.memory)[:1] if virtual else ():
        run = run_of(seen.analysis, launch)
        call = run.stopped[0] if run and run.stopped else None
        if (
            isinstance(call, ir.Call)
            and called_name(call) in virtual
            and getattr(call.callee, "arrow", False)
        ):
            yield from seen.problem(
                f"a copy of a `{source.element.name}` still points to the host's table of virtual "
                "functions, and "
                f"`{launch.kernel.name}` calls `{called_name(call)}` on {seen.analysis.where(call)}.",
                "Construct the object in a kernel, or do without `virtual`.",
                severity="warning",
                more=related(seen.analysis, call, "called here"),
            )


def _touched_on_host(analysis: Analysis) -> Iterator[Problem]:
    reported = set()
    for seen in sightings(analysis, DeviceMemoryOnHost):
        memory, writes = seen.event.memory, seen.event.writes
        if is_symbol(memory) or memory.node in reported or seen.is_offloaded:
            continue
        advice = "Prepare the data on the host and copy it over" if writes else "Copy it to the host first"
        for problem in seen.problem(
            f"the host {'writes' if writes else 'reads'} {name(memory)}, which is "
            f"{kind_of(analysis, memory)}.",
            f"{advice}, or allocate it with `cudaMallocManaged`.",
            more=birthplace(analysis, memory),
            subjects=seen.consequences(memory),
        ):
            reported.add(memory.node)
            yield problem


def _filled(seen: Seen[Fill]) -> Iterator[Problem]:
    (end,) = ends(seen.event)
    if mistaken_addresses(seen.event):
        yield from _address_for_pointer(seen, end.pointer, end.node)
    elif end.memory is not None and end.memory.space == "host" and not seen.is_offloaded:
        yield from seen.problem(
            f"`cudaMemset` sets device memory, but {name(end.memory)} is "
            f"{kind_of(seen.analysis, end.memory)}.",
            "Pass the device's pointer, or use `memset`.",
            more=birthplace(seen.analysis, end.memory),
        )


def _address_for_pointer(
    seen: Seen[Transfer] | Seen[Fill] | Seen[Release], pointer: Value, node: ir.Node
) -> Iterator[Problem]:
    analysis, written = seen.analysis, uncast(node)
    meant = source_text(analysis, written.operand) if isinstance(written, ir.Unary) else None
    if isinstance(pointer.type, PointerType) and is_vector(pointer.type.target):
        data = replace(analysis, node, f"{meant}.data()") if meant and meant.isidentifier() else None
        yield from seen.problem(
            f"{quoted(analysis, written)} points to a vector's own few bytes, and its elements lie "
            "elsewhere.",
            "Pass the `data()` of one flat vector.",
            fixes=fixes(f"Pass `{meant}.data()`", data, safe=False),
            subjects=seen.consequences(seen.event.target.memory) if isinstance(seen.event, Transfer) else (),
        )
        return
    held = pointer.origin if isinstance(pointer.origin, Value) else None
    yield from seen.problem(
        f"{quoted(analysis, written)} is the address of a pointer on the host, not the memory that it "
        "points to.",
        f"Pass `{meant}`." if meant else "Pass the pointer itself.",
        fixes=fixes(f"Pass `{meant}`", replace(analysis, node, meant) if meant else None, safe=False),
        subjects=seen.consequences(held.memory if held else None),
    )


def _pointer_for_address(seen: Seen[BadArgument]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    written = uncast(event.argument)
    is_cast = written is not event.argument and isinstance(written, ir.Name | ir.Member | ir.Index)
    yield from seen.problem(
        f"`{event.function}` stores the new pointer where {quoted(analysis, written)} points, which "
        "is nowhere.",
        "Pass the address of the pointer, with `&`.",
        fixes=fixes("Pass its address", wrap(analysis, written, "&", "") if is_cast else None, safe=False),
        subjects=(("unset", seen.trace.root),),
    )


RULE = Rule("memory-space", "bug", _check)
