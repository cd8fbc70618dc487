"""What a worker's machine has for compiling and running, and how to get what it lacks."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib import metadata

from warplens.worker.protocol import Method, WorkerError


@dataclass(frozen=True)
class InventoryQuery:
    toolkit: str | None
    gpu: int


@dataclass(frozen=True)
class Item:
    """`remedy` is set just when nothing was `found`."""

    name: str
    purpose: str
    found: str | None
    remedy: str | None


@dataclass(frozen=True)
class Inventory:
    system: str
    items: tuple[Item, ...]
    gpu_arch: str | None


TAKE_INVENTORY = Method("warplens.worker.inventory:take_inventory", InventoryQuery, Inventory)


def take_inventory(query: InventoryQuery) -> Inventory:
    from warplens.settings.installation import find_toolkit, why_no_toolkit
    from warplens.worker.compiling.compilers import describe_machine
    from warplens.worker.compiling.job import NO_NVRTC, MachineQuery
    from warplens.worker.running.gpu import find_gpu
    from warplens.worker.running.job import GpuQuery
    from warplens.worker.running.sanitizer import find_sanitizer

    machine, toolkit = describe_machine(MachineQuery(query.toolkit, query.gpu)), find_toolkit(query.toolkit)
    gpu = find_gpu(GpuQuery(query.gpu))
    try:
        sanitizer, no_sanitizer = find_sanitizer(query.toolkit), None
    except WorkerError as error:
        sanitizer, no_sanitizer = None, str(error)
    try:
        pycuda = metadata.version("pycuda")
    except metadata.PackageNotFoundError:
        pycuda = None
    no_gpu = f"{machine.gpu} is there, but can't be used yet. {gpu.missing}" if machine.gpu else gpu.missing
    rows = (
        ("NVRTC", "PTX as you type", machine.nvrtc, NO_NVRTC),
        ("nvdisasm", "SASS", machine.nvdisasm, "Run `pip install nvidia-cuda-nvdisasm` (Linux and Windows)."),
        (
            "toolkit",
            "compiling whole files",
            f"{machine.toolkit}, {toolkit.nvcc}" if toolkit else None,
            why_no_toolkit(query.toolkit),
        ),
        ("pycuda", "GPU runs", pycuda, "With a toolkit, run `pip install pycuda` in Warplens' environment."),
        ("GPU", "GPU runs", f"{gpu.name} ({gpu.arch})" if gpu.name else None, no_gpu),
        ("compute-sanitizer", "runs with the sanitizer", sanitizer, no_sanitizer),
    )
    items = tuple(Item(name, use, found, None if found else remedy) for name, use, found, remedy in rows)
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return Inventory(system, items, machine.gpu_arch)
