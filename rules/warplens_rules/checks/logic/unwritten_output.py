"""A kernel reads elements that the launch before it left unwritten.

Memory from `cudaMalloc` holds arbitrary values, which are often zero in a first run. If one kernel fills only
part of a new buffer, or stores only where a test on the data holds, the next kernel reads those values.

## Example

```cuda
__global__ void mark(const float *in, int *flags) { if (in[threadIdx.x] > 0) flags[threadIdx.x] = 1; }
__global__ void count(const int *flags, int *total) { atomicAdd(total, flags[threadIdx.x]); }

void count_positive(const float *in, int *total)
{
    int *flags;
    cudaMalloc(&flags, 256 * sizeof(int));
    mark<<<1, 256>>>(in, flags);
    count<<<1, 256>>>(flags, total);
}
```

## Instead

```cuda
__global__ void mark(const float *in, int *flags) { flags[threadIdx.x] = in[threadIdx.x] > 0; }
__global__ void count(const int *flags, int *total) { atomicAdd(total, flags[threadIdx.x]); }

void count_positive(const float *in, int *total)
{
    int *flags;
    cudaMalloc(&flags, 256 * sizeof(int));
    mark<<<1, 256>>>(in, flags);
    count<<<1, 256>>>(flags, total);
}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness, related
from warplens_rules.checks.host_evidence import run_of
from warplens_rules.checks.logic.summaries import stores_to
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Uninitialised
from warplens_rules.judge.wording import element, sentence, thread
from warplens_rules.modes.launch import Launch
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.sums import conjuncts, is_linear, normal
from warplens_rules.values.value import Value


def _check(analysis: Analysis) -> Iterator[Problem]:
    seen = set()
    for trace in analysis.traces if analysis.options.sweep else ():
        for reader in trace.launches if trace.sample == "round" and not trace.forced else ():
            for buffer in (each for each in reader.buffers if each.only_writer):
                writers = [each for each in trace.launches if each.site == buffer.only_writer]
                key = (buffer.only_writer.node, reader.kernel, buffer.index)
                if len(writers) == 1 and key not in seen:
                    seen.add(key)
                    yield from _handed_on(analysis, writers[0], reader, buffer)


def _stores(analysis: Analysis, writer: Launch, memory: Memory) -> list[Access]:
    """Empty unless they are all known, and each lane's address is a linear formula."""
    stores = stores_to(analysis, writer, memory)
    is_plain = all(is_linear(normal(x.offsets)) and "load" not in x.offsets.kinds for x in stores)
    return stores if is_plain else []


def _is_picky(stores: list[Access]) -> bool:
    """Whether all are under one test of the element's own data."""
    tests = [set(conjuncts(normal(each.guard))) for each in stores]
    # A test against a loaded count or offset is a bound, which the reader may have too.
    return any(
        part.op == "load" and "thread" in part.kinds and not test.coordinates - part.coordinates
        for test in set.intersection(*tests)
        for part in test.parts
    )


def _handed_on(analysis: Analysis, writer: Launch, reader: Launch, buffer: Buffer) -> Iterator[Problem]:
    memory = reader.allocations[buffer.index]
    stores = _stores(analysis, writer, memory)
    runs = [run_of(analysis, each) for each in (writer, reader)] if stores else [None]
    if runs[0] is None or runs[1] is None or runs[0].stopped or runs[1].stopped:
        return
    written, read = runs[0].uses.get(writer.allocations.index(memory)), runs[1].uses.get(buffer.index)
    if not written or not read or written.vague or not read.reads:
        return
    is_picky = _is_picky(stores)
    if not is_picky and (runs[0].gaps or (read.high or 0) <= written.written_end):
        return
    launch = _filled_to(reader, buffer, 0 if is_picky else written.written_end)
    run = analysis.runner.run(launch)
    for fault in run.of(Uninitialised):
        if isinstance(fault.memory, Buffer) and fault.memory.index == buffer.index:
            store = analysis.where(stores[0].site.node)
            why = f"writes only where the data passes the test before {store}" if is_picky else "leaves out"
            cause = sentence(
                f"{thread(fault.thread, run)} reads {element(buffer, fault.offset, fault.type)}, which "
                f"`{writer.kernel.name}` {why}, and which nothing else has written since its allocation"
            )
            witness = Witness(analysis, launch, run, fault)
            for problem in witness.problem(
                "Write every element, or clear the buffer first.",
                cause=cause,
                severity="warning" if is_picky or witness.basis != "sampled" else "information",
                more=related(analysis, stores[0].site.node, "written here"),
            ):
                yield replace(problem, subjects=(*problem.subjects, writer.kernel))
            return


def _filled_to(launch: Launch, buffer: Buffer, end: int) -> Launch:
    changed = copy(buffer)
    changed.filled = end

    def redirected(value: Value) -> Value:
        if value.memory is not buffer:
            return value
        value = value.retyped(value.type)
        value.memory = changed
        return value

    buffers = [changed if each is buffer else each for each in launch.buffers]
    return replace(launch, arguments=[*map(redirected, launch.arguments)], buffers=buffers)


RULE = Rule(
    "unwritten-output",
    "bug",
    _check,
    consequence_of=("grid-coverage", "index-formula", "out-of-bounds", "unused-dimension", "launch-config"),
)
