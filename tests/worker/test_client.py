import subprocess
import sys
from pathlib import Path

import pytest

from tests.worker.handlers import OBEY, Order, wait_for_end
from warplens.worker.client import Worker
from warplens.worker.connection import Location
from warplens.worker.protocol import (
    WorkerCancelled,
    WorkerDied,
    WorkerError,
    WorkerTimeout,
    WorkerUnavailable,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through pidfd")


@pytest.fixture(autouse=True)
def _handlers_importable(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))


@pytest.fixture
def worker():
    with Worker("test") as started:
        yield started


def assert_gone(report):
    pid, child, _, scratch = report.split(" ", 3)
    wait_for_end(pid)
    wait_for_end(child)
    assert not Path(scratch).exists()


def test_one_process_answers_every_request_with_its_data_intact(worker):
    order = Order(data=bytes(range(256)) * 4096, text="caf\udce9 \u2028\r\n")
    first, second = (worker.call(OBEY, order, timeout=60) for _ in range(2))
    assert first.order == order
    assert first.pid == second.pid


def test_what_a_library_prints_is_no_reply(worker):
    assert worker.call(OBEY, Order("print"), timeout=60).order.action == "print"


def test_a_refusal_keeps_the_process(worker):
    before = worker.call(OBEY, Order(), timeout=60)
    with pytest.raises(WorkerError, match=r"^No\.$"):
        worker.call(OBEY, Order("refuse", text="No."), timeout=60)
    assert worker.call(OBEY, Order(), timeout=60).pid == before.pid


def test_cancelling_ends_the_worker_its_children_and_its_files(worker):
    reports = []
    with pytest.raises(WorkerCancelled):
        worker.call(OBEY, Order("hang"), timeout=60, cancelled=lambda: bool(reports), progress=reports.append)
    assert_gone(reports[0])
    assert worker.call(OBEY, Order(), timeout=60)


def test_a_stuck_worker_is_replaced(worker):
    worker.call(OBEY, Order(), timeout=60)
    with pytest.raises(WorkerTimeout, match=r"no answer in 0\.5 s"):
        worker.call(OBEY, Order("hang"), timeout=0.5)
    assert worker.call(OBEY, Order(), timeout=60)


def test_a_crash_is_told_with_the_last_words_and_leaves_no_files(worker):
    before = worker.call(OBEY, Order(), timeout=60)
    with pytest.raises(WorkerDied, match=r"the last straw \(exit status 3\)"):
        worker.call(OBEY, Order("crash"), timeout=60)
    assert not Path(before.scratch).exists()
    assert worker.call(OBEY, Order(), timeout=60).pid != before.pid


def test_with_grace_a_cancelled_request_may_finish():
    asked = []

    def cancelled_once_under_way():
        asked.append(True)
        return len(asked) > 1

    with Worker("test", grace_seconds=60) as worker:
        first = worker.call(OBEY, Order(), timeout=60, cancelled=cancelled_once_under_way)
        with pytest.raises(WorkerCancelled):
            worker.call(OBEY, Order(), timeout=60, cancelled=lambda: True)
        assert worker.call(OBEY, Order(), timeout=60).pid == first.pid


def test_an_idle_worker_ends_and_comes_back():
    with Worker("test", idle_seconds=0.1) as worker:
        first = worker.call(OBEY, Order(), timeout=60)
        wait_for_end(first.pid)
        assert worker.call(OBEY, Order(), timeout=60).pid != first.pid


def test_a_busy_worker_ends_when_its_client_is_killed():
    script = (
        "from tests.worker.handlers import *; from warplens.worker.client import Worker\n"
        "Worker('test').call(OBEY, Order('hang'), timeout=60, progress=lambda text: print(text, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as client:
        report = client.stdout.readline().strip()
        client.kill()
    assert_gone(report)


def test_a_prefix_that_does_not_exist_is_named():
    with pytest.raises(WorkerUnavailable, match="Can't start `no-such-launcher`"):
        Worker("test", Location(("no-such-launcher",))).call(OBEY, Order(), timeout=60)


def test_a_prefix_that_waits_at_a_prompt_is_given_up():
    prompt = "import sys; print('[sudo] password for me: ', end='', file=sys.stderr, flush=True); input()"
    with pytest.raises(WorkerUnavailable, match="needs a password"):
        Worker("test", Location((sys.executable, "-c", prompt))).call(OBEY, Order(), timeout=60)
