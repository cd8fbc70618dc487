import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.support.compiling import needs_nvrtc, needs_toolkit, planner_for, sliced
from tests.support.sshd import needs_sshd, running_sshd
from tests.worker.handlers import OBEY, Order, wait_for_end
from warplens.compile.service import Compilers
from warplens.settings.settings import Settings
from warplens.worker.client import Worker
from warplens.worker.connection import Location
from warplens.worker.protocol import WorkerCancelled, WorkerDied, WorkerUnavailable

pytestmark = [
    needs_sshd,
    pytest.mark.skipif(sys.platform != "linux", reason="watches processes through pidfd"),
]


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as command:
        yield command


@pytest.fixture
def remote(ssh, pytestconfig):
    # With exec, the worker's parent is the session's own sshd process.
    prefix = (*ssh, "exec", "env", f"PYTHONPATH={pytestconfig.rootpath}")
    with Worker("test", Location(prefix, sys.executable)) as worker:
        yield worker


def failure_at(location):
    with pytest.raises(WorkerUnavailable) as raised:
        Worker("test", location).call(OBEY, Order(), timeout=60)
    return str(raised.value)


def test_banners_do_not_break_the_protocol(remote):
    order = Order(data=os.urandom(1 << 20), text="\n~.\n")
    assert remote.call(OBEY, order, timeout=60).order == order


def test_a_dropped_connection_is_made_again(remote):
    first = remote.call(OBEY, Order(), timeout=60)
    os.kill(first.parent, signal.SIGKILL)
    assert remote.call(OBEY, Order(), timeout=60).pid != first.pid
    wait_for_end(first.pid)
    assert not Path(first.scratch).exists()


def test_a_drop_during_a_request_is_told_and_the_next_works(remote):
    def drop(report):
        os.kill(int(report.split()[2]), signal.SIGKILL)

    with pytest.raises(WorkerDied, match="or the connection to it"):
        remote.call(OBEY, Order("hang"), timeout=60, progress=drop)
    assert remote.call(OBEY, Order(), timeout=60)


def test_cancelling_ends_the_remote_processes(remote):
    reports = []
    with pytest.raises(WorkerCancelled):
        remote.call(OBEY, Order("hang"), timeout=60, cancelled=lambda: bool(reports), progress=reports.append)
    pid, child, _, scratch = reports[0].split(" ", 3)
    wait_for_end(pid)
    wait_for_end(child)
    assert not Path(scratch).exists()


def test_a_login_that_wants_a_password_says_so(ssh):
    prefix = (ssh[0], "-o", "PubkeyAuthentication=no", *ssh[1:])
    assert "needs a password" in failure_at(Location(prefix, sys.executable))


@pytest.mark.parametrize("python", ["/no/such/python3", f"{sys.executable} -S"])
def test_a_missing_install_says_how_to_mend_it(ssh, python):
    message = failure_at(Location(ssh, python))
    assert "Warplens is not installed" in message
    assert "`remote-python`" in message


def test_another_version_is_refused(ssh, tmp_path):
    (tmp_path / "warplens-0.0.1.dist-info").mkdir()
    (tmp_path / "warplens-0.0.1.dist-info/METADATA").write_text("Name: warplens\nVersion: 0.0.1\n")
    assert "here but 0.0.1 on `ssh" in failure_at(
        Location((*ssh, "env", f"PYTHONPATH={tmp_path}"), sys.executable)
    )


@needs_nvrtc
@needs_toolkit
def test_sources_travel_in_the_request(ssh, tmp_path):
    text = '#include "../lib/twice.cuh"\n__global__ void k(float *x) { *x = twice(*x); }\n'
    files = {"lib/twice.cuh": "#pragma once\n__device__ float twice(float x) { return x * 2.5f; }\n"}
    planner = planner_for(tmp_path / "laptop", text, files, name="src/a.cu", cache_size_mb=0)
    plan, file = planner.named("k")[0], planner.file_job()
    shutil.rmtree(tmp_path / "laptop")
    settings = Settings(command_prefix=ssh, remote_python=sys.executable, compile_remotely=True)
    with Compilers(settings) as compilers:
        for code in (sliced(compilers, planner), compilers.run(file, plan.build, "ptx").code(plan)):
            (multiply,) = (line for line in code.ptx.lines if "mul.f32" in line.text)
            assert multiply.origins == (
                (f"{tmp_path}/laptop/lib/twice.cuh", 2),
                (f"{tmp_path}/laptop/src/a.cu", 2),
            )
