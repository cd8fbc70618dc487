"""What kernels and programs print, kept within bounds."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from warplens.worker.running.job import OUTPUT_LIMIT


class Ended(NamedTuple):
    """`status` is None when the time ran out."""

    status: int | None
    output: str


def capped(output: bytes) -> str:
    text = output[:OUTPUT_LIMIT].decode(errors="replace")
    return text if len(output) <= OUTPUT_LIMIT else f"{text}\n[cut off at {OUTPUT_LIMIT // 1024} KiB]\n"


def run_capped(command: Sequence[str], seconds: float | None = None, folder: Path | None = None) -> Ended:
    """Runs a child, dropping what it prints past the limit as it comes."""
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
    )
    kept = bytearray()

    def read() -> None:
        assert process.stdout
        with process.stdout:
            while piece := process.stdout.read(OUTPUT_LIMIT):
                kept.extend(piece[: OUTPUT_LIMIT + 1 - len(kept)])

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        status = None
    # A grandchild may hold the pipe open.
    reader.join(1)
    return Ended(status, capped(bytes(kept)))
