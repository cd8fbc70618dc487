"""Which GPU a run would get. Asking the driver from a worker would keep the GPU open while that lives."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from itertools import takewhile
from typing import NamedTuple

from warplens.settings.installation import on_path

_ROW = re.compile(r"^(.+?), (\d+)\.(\d)\b(?:, (\S+))?", re.MULTILINE)
_PRINT_UUID = """
import ctypes, sys, uuid
driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
device, found = ctypes.c_int(), ctypes.create_string_buffer(16)
if not (
    driver.cuInit(0)
    or driver.cuDeviceGet(ctypes.byref(device), int(sys.argv[1]))
    or driver.cuDeviceGetUuid(found, device)
):
    print(f"GPU-{uuid.UUID(bytes=found.raw)}")
"""


class ListedGpu(NamedTuple):
    name: str
    arch: str
    uuid: str


def listed_gpu(index: int) -> ListedGpu | None:
    """`index` counts among those that CUDA_VISIBLE_DEVICES leaves."""
    tool = on_path("nvidia-smi")
    query = ("--query-gpu=name,compute_cap,uuid", "--format=csv,noheader")
    rows = _ROW.findall(_output(str(tool), *query)) if tool else []
    gpus = [ListedGpu(name, f"sm_{major}{minor}", uuid) for name, major, minor, uuid in rows]
    if len({gpu.name for gpu in gpus}) > 1:
        # nvidia-smi counts in the order of the bus, and CUDA puts the fastest first.
        uuid = _output(sys.executable, "-I", "-c", _PRINT_UUID, str(index)).strip()
        if found := next((gpu for gpu in gpus if uuid and gpu.uuid == uuid), None):
            return found
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    # The driver stops at the first entry that names no GPU.
    visible = (
        gpus if chosen is None else [*takewhile(bool, (_named(x.strip(), gpus) for x in chosen.split(",")))]
    )
    return visible[index] if index < len(visible) else None


def _named(entry: str, gpus: list[ListedGpu]) -> ListedGpu | None:
    for position, gpu in enumerate(gpus):
        # A MIG instance's name does not say which GPU it is on.
        if entry == str(position) or entry.startswith("MIG-") or (entry[4:] and gpu.uuid.startswith(entry)):
            return gpu
    return None


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, timeout=10, check=False).stdout.decode(
            errors="replace"
        )
    except subprocess.TimeoutExpired:
        return ""
