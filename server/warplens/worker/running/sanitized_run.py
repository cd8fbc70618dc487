"""Launches one kernel under compute-sanitizer, which has to start the process that it watches."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from warplens.worker.protocol import WorkerError, converter
from warplens.worker.running.gpu import Build, Failed, build, driver, open_gpu
from warplens.worker.running.gpu_launch import GpuLaunch
from warplens.worker.running.job import GpuRun, Launch, Outcome
from warplens.worker.running.sanitizer import find_sanitizer, run_tools
from warplens.worker.running.summaries import initial_contents


def sanitize(run: GpuRun) -> Outcome:
    sanitizer = find_sanitizer(run.jobs[0].flags.toolkit)
    try:
        built = build(run)
    except Failed as failure:
        return Outcome(faults=failure.faults)
    with tempfile.TemporaryDirectory() as folder:
        order = Path(folder, "launch.json")
        order.write_text(json.dumps(converter().unstructure((run.gpu_index, built, run.launch))))
        ended, faults = run_tools(sanitizer, [sys.executable, "-P", "-m", __name__, str(order)])
    if ended.status and not faults:
        last_line = ended.output.strip().rpartition("\n")[2]
        raise WorkerError(f"The run under compute-sanitizer ended with status {ended.status}: {last_line}")
    return Outcome(faults=tuple(faults))


def _launch_once(order: Path) -> None:
    index, built, launch = converter().structure(json.loads(order.read_text()), tuple[int, Build, Launch])
    open_gpu(index)
    with GpuLaunch(built, launch, guarded=False) as gpu, contextlib.suppress(driver().Error):
        gpu.upload(initial_contents(launch))
        gpu.run()


if __name__ == "__main__":
    _launch_once(Path(sys.argv[1]))
    # pycuda aborts at a normal exit while a context is current.
    os._exit(0)
