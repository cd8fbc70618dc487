"""Holds both routes of the CPU run to a GPU's outputs: integers exactly, floats within `TOLERANCES`.

Each route runs alone with all its checks, so they also have to agree that no kernel has a fault.
"""

import numpy as np
import pytest

from tests.run.conformance.outputs import KERNELS, RECORDED, outputs
from tests.support.compiling import needs_nvrtc
from tests.support.runs import need_gpu
from warplens.worker.running.elements import differing, first_difference


@pytest.mark.parametrize(("topic", "name"), KERNELS)
@pytest.mark.parametrize("route", ["source", pytest.param("ptx", marks=needs_nvrtc), "gpu"])
def test_outputs_match_the_recorded_ones(runner, route, topic, name):
    if route == "gpu":
        need_gpu()
    result, buffers = outputs(runner, route, topic, name)
    assert bool(result.compiler) == (route != "source"), result.notes
    assert any(summary.changed for summary in result.buffers)
    with np.load(RECORDED) as recorded:
        for key, data in buffers.items():
            buffer = result.buffer(key.partition(".")[2])
            differs = differing(buffer.layout, recorded[key], data)
            assert not differs.any(), first_difference(buffer, recorded[key], data, differs)
