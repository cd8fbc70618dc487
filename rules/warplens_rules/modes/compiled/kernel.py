"""The way in: a kernel of a loaded module, with the bytes of its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

from warplens_rules.library.instructions.table import Refused
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED, UNSIGNED_LONG
from warplens_rules.modes.compiled.launch_data import LaunchData, Parameter
from warplens_rules.modes.compiled.loaded import LoadedModule
from warplens_rules.modes.compiled.machine import CompiledMachine
from warplens_rules.modes.compiled.running import Unimplemented
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import run_grid
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.launch import Launch
from warplens_rules.semantics.entities import Instance
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Value, number

__all__ = ["Parameter", "bare_launch", "run_kernel"]


def bare_launch(
    kernel: ir.Function, grid: Shape, block: Shape, shared_bytes: int, cluster: Shape = (1, 1, 1)
) -> Launch:
    """For a launch that is known only by its numbers. `kernel` is the place of what has no line."""
    sizes = [tuple(Value(UNSIGNED, size) for size in shape) for shape in (grid, block)]
    instance = Instance(kernel, None, ())  # type: ignore[arg-type]
    launch = Launch(instance, None, sizes[0], sizes[1], Value(UNSIGNED_LONG, shared_bytes), [], [])
    launch.cluster_shape = cluster
    return launch


def run_kernel(
    loaded: LoadedModule,
    entry: str,
    parameters: Sequence[Parameter],
    launch: Launch,
    device: Device,
    *,
    blocks: Sequence[Shape] | None = None,
    like: Sequence[Memory] = (),
    judges: bool = True,
    budget: int | None = None,
) -> None:
    """Raises `Halt` as `run_grid` does. Of `launch` only the shape counts.

    `like` is as for `LaunchData`, and `budget` as for `CompiledMachine`. Unless it `judges`, it minds only
    bounds.
    """
    function, device.bytes = loaded.module.functions[entry], loaded.bytes
    if cluster := function.shape("reqnctapercluster"):
        launch.cluster_shape = cluster
    most = prod(function.shape("maxntid") or launch.block_shape or ())
    if (threads := prod(launch.block_shape or ())) > most:
        message = f"The block has {threads} threads, and this kernel's `__launch_bounds__` allow {most}."
        raise Halt("launch", launch.kernel, message)
    try:
        data = LaunchData(loaded, function, parameters, number(launch.shared) or 0, like)
    except (Unimplemented, Refused, ValueError) as lack:
        what = lack.what if isinstance(lack, Unimplemented) else "a declaration in this kernel's PTX"
        raise Halt("unsupported", launch.kernel, f"The simulation can't model {what}.") from None
    run_grid(launch, device, partial(CompiledMachine, data=data, judges=judges, budget=budget), blocks)
