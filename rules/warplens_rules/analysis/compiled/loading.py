"""Puts a launch, as the source's interpreter takes it, before the kernel's PTX."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warplens_rules.analysis.compiled.places import Places
from warplens_rules.model.types import UNSIGNED_LONG, extent
from warplens_rules.modes.compiled.kernel import Parameter, run_kernel
from warplens_rules.modes.compiled.loaded import LoadedModule
from warplens_rules.modes.exact.data_memory import scatter
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.launch import Launch
from warplens_rules.syntax.line_directive import read_path
from warplens_rules.values.memory import Memory
from warplens_rules.values.textures import Texture
from warplens_rules.values.value import Value, number


@dataclass(frozen=True)
class Ptx:
    """`entry` is the kernel's name in it, and `symbols` are those of variables, by their names in C++."""

    text: str
    entry: str
    symbols: Mapping[str, str] = field(default_factory=dict)


def write_value(data: Any, offset: int, value: Value, addresses: Mapping[Memory, int]) -> dict[int, int]:
    """Gives the taint of each scalar by its offset. What is unknown is left as it is."""
    if value.data.__class__ is dict:
        taints = (write_value(data, offset + at, item, addresses) for at, item in value.data.items())
        return {at: taint for each in taints for at, taint in each.items()}
    if value.memory is not None and value.memory in addresses and value.data is not None:
        value = Value(UNSIGNED_LONG, addresses[value.memory] + value.data, value.taint)
    if number(value) is not None and offset + extent(value.type) <= data.size:
        scatter(data, offset, value, True, 1)
    return {offset: value.taint}


def run_compiled(ptx: Ptx, places: Places, launch: Launch, device: Device, **how: Any) -> None:
    """`device` holds the bytes of the launch's buffers. It raises `Halt`, and `how` is for `run_kernel`."""
    contents = device.bytes
    loaded = LoadedModule(ptx.text, lambda path, line: places.locate(read_path(path), line))
    addresses: dict[Memory, int] = {}
    homes: dict[Memory, Memory] = {}
    for buffer in launch.buffers:
        symbol = loaded.symbol_for(ptx.symbols.get(buffer.symbol, buffer.symbol)) if buffer.symbol else None
        addresses[buffer] = (
            loaded.windows.address_of(symbol) if symbol else loaded.add(buffer, contents[buffer])
        )
        if symbol:
            given = contents[buffer][: symbol.size]
            loaded.bytes[symbol][: given.size] = given
            homes[buffer] = symbol
    for buffer in launch.buffers:
        for at, item in buffer.slots.items():
            write_value(loaded.bytes[homes.get(buffer, buffer)], at, item, addresses)
    parameters = []
    for written, value in zip(launch.kernel.parameters, launch.arguments, strict=False):
        if isinstance(value.data, Texture):
            loaded.textures[handle := len(loaded.textures) + 1] = value.data
            value = Value(UNSIGNED_LONG, handle)
        data = np.zeros(value.type.size or 8, np.uint8)
        parameters.append(Parameter(data, written.name, write_value(data, 0, value, addresses)))
    run_kernel(loaded, ptx.entry, parameters, launch, device, **how)
    for memory, home in homes.items():
        contents[memory][: home.size] = loaded.bytes[home][: memory.size]
