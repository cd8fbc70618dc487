"""One launch of a program with all its data, as a run of that kernel alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warplens.worker.programs.runtime import Runtime
from warplens.worker.running.job import Buffer, CpuRun, Launch, Layout, Scalar
from warplens_rules.analysis.programs.kernels import Kernel, plain_argument, pointers_in
from warplens_rules.analysis.programs.launching import Configuration
from warplens_rules.analysis.programs.memory import Allocation

_BYTES = Layout("unsigned char", 1, (Scalar("", "uint8", 0),))


class Captured(Exception):
    def __init__(self, run: CpuRun) -> None:
        self.run = run


def captured(rt: Runtime, kernel: Kernel, shape: Configuration, parameters: Sequence[bytes]) -> CpuRun:
    source = kernel.runnable_source
    if source is None or source.types is None:
        raise rt.stop(
            "unsupported", f"The source of `{kernel.name}` can't be run with this launch's arguments."
        )
    arrays = [np.frombuffer(each, np.uint8) for each in parameters]
    names: dict[Allocation, str] = {}
    # A buffer goes by the name of a parameter that points to its start, if any does.
    for name, _, address in sorted(pointers_in(source, arrays), key=lambda each: each[2]):
        if memory := rt.gpu.owner(address):
            is_taken = not name or name in names.values()
            names.setdefault(memory, f"{name}#{len(names)}" if is_taken else name)

    def pointer(address: int) -> Any:
        if (memory := rt.gpu.owner(address)) is None:
            return 0
        offset = address - memory.base
        return {"buffer": names[memory], "offset": offset} if offset else names[memory]

    arguments = tuple(
        plain_argument(type_, data, pointer) for type_, data in zip(source.types, arrays, strict=True)
    )
    buffers = [Buffer(name, _BYTES, x.data.size, "data", x.data.tobytes()) for x, name in names.items()]
    buffers += [
        Buffer(x.symbol, _BYTES, x.data.size, "data", x.data.tobytes(), is_symbol=True)
        for x in rt.gpu.variables
        if x.symbol and rt.code.is_declared(x.symbol)
    ]
    analysis = source.analysis
    place = analysis.span(source.function.name_at)
    launch = Launch(*shape[:3], tuple(buffers), arguments, b"", ())
    return CpuRun(
        place.path,
        place.start,
        source.template_arguments,
        launch,
        analysis.program.build,
        analysis.options.arch,
        rt.files,
    )
