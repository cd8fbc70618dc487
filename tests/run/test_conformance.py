"""Holds the CPU run to outputs recorded on a GPU: integers exactly, floats within `TOLERANCES`."""

import numpy as np
import pytest

from tests.run.conformance.outputs import KERNELS, RECORDED, outputs
from warplens.worker.running.elements import differing, first_difference


@pytest.mark.parametrize(("topic", "name"), KERNELS)
def test_outputs_match_the_recorded_ones(bench, topic, name):
    result, buffers = outputs(bench.runner, bench.on, topic, name)
    assert any(summary.changed for summary in result.buffers)
    with np.load(RECORDED) as recorded:
        for key, data in buffers.items():
            buffer = result.buffer(key.partition(".")[2])
            differs = differing(buffer.layout, recorded[key], data)
            assert not differs.any(), first_difference(buffer, recorded[key], data, differs)
