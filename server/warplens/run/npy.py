"""Buffers to and from numpy's .npy files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from warplens.run.results import CannotRun, RunResult
from warplens.worker.running.elements import Numbers, decode


def load(name: str, source: str, limit: int) -> Numbers:
    """`name` is relative to the source file. `limit` is in bytes."""
    path = Path(source).parent / name
    try:
        if not path.is_file():
            raise CannotRun(f"`{name}` is not a file in {path.parent}.")
        # Mapping checks the header against the file's size, and never unpickles.
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise CannotRun(f"`{name}` is not a .npy file of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise CannotRun(f"`{name}` holds {array.dtype}, not integers or floats.")
    if array.nbytes > limit:
        raise CannotRun(f"`{name}` is larger than `run-memory-mb` ({limit >> 20} MiB).", "out-of-memory")
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def save(result: RunResult, folder: Path) -> Iterator[Path]:
    """Writes `kernel.buffer.npy` for each buffer that came back whole. bfloat16 is widened to float32."""
    folder.mkdir(parents=True, exist_ok=True)
    for summary in result.buffers:
        if summary.data is None:
            continue
        buffer = result.buffer(summary.name)
        rows = decode(buffer.layout, np.frombuffer(summary.data, np.uint8))
        shape = (buffer.count // buffer.columns, buffer.columns) if buffer.columns else (buffer.count,)
        path = folder / (re.sub(r"[^\w.]+", "_", f"{result.kernel}.{buffer.name}") + ".npy")
        np.save(path, rows.reshape(shape if rows.shape[1] == 1 else (*shape, rows.shape[1])))
        yield path
