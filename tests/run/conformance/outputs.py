"""Records what a GPU makes of the kernels in this folder, for `test_conformance.py`.

Usage, on a machine with a GPU: python -m tests.run.conformance.outputs [TOPIC...]
"""

import re
import sys
from collections import ChainMap
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.runs import planner_for
from warplens.run.runner import Runner
from warplens.settings.settings import Settings

FOLDER = Path(__file__).parent
RECORDED = FOLDER / "gpu_outputs.npz"
KERNELS = [
    (file.stem, name)
    for file in sorted(FOLDER.glob("*.cu"))
    for name in re.findall(r"__global__ void (\w+)", file.read_text())
]


@cache
def _planner(topic):
    return planner_for(FOLDER / f"{topic}.cu")


def outputs(runner, route, topic, name):
    """The result, and the bytes of each buffer that the kernel may write, by `kernel.buffer`."""
    planner, kernels = _planner(topic)
    plan = planner.plan(kernels[name]).fetching_all()
    plan = replace(plan, cpu=replace(plan.cpu, route=route)) if route != "gpu" else plan
    result = runner.run(plan, "gpu" if route == "gpu" else "cpu")
    assert not result.failures, (name, result.problems)
    written = (summary for summary in result.buffers if not result.buffer(summary.name).read_only)
    return result, {f"{name}.{summary.name}": np.frombuffer(summary.data, np.uint8) for summary in written}


def _record(topic):
    with Runner(Settings()) as runner:
        runs = [outputs(runner, "gpu", topic, name) for its_topic, name in KERNELS if its_topic == topic]
    device = f"{runs[0][0].device}, {runs[0][0].compiler}"
    return {"recorded_on": device} | {key: data for _, buffers in runs for key, data in buffers.items()}


def main():
    with ProcessPoolExecutor() as pool:
        recorded = ChainMap(*pool.map(_record, sys.argv[1:] or dict(KERNELS)))
    if sys.argv[1:]:
        with np.load(RECORDED) as earlier:
            recorded.maps.append(dict(earlier))
    np.savez_compressed(RECORDED, **recorded)
    print(f"Recorded on {recorded['recorded_on']}.")


if __name__ == "__main__":
    main()
