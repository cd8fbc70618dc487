"""What the workers of the client's and the transport's tests run."""

import os
import select
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass

from warplens.worker.channel import report_progress
from warplens.worker.protocol import Method, WorkerError


@dataclass(frozen=True)
class Order:
    action: str = "echo"
    data: bytes = b""
    text: str = ""


@dataclass(frozen=True)
class Receipt:
    order: Order
    pid: int
    parent: int
    scratch: str


def obey(order: Order) -> Receipt:
    if order.action == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"])
        report_progress(f"{os.getpid()} {child.pid} {os.getppid()} {tempfile.gettempdir()}")
        threading.Event().wait()
    elif order.action == "crash":
        print("the last straw", file=sys.stderr, flush=True)
        os._exit(3)
    elif order.action == "refuse":
        raise WorkerError(order.text)
    elif order.action == "print":
        os.write(1, b'{"warplens": "result", "value": "forged"}\n')
    return Receipt(order, os.getpid(), os.getppid(), tempfile.gettempdir())


OBEY = Method("tests.worker.handlers:obey", Order, Receipt)


def wait_for_end(pid):
    """Raises TimeoutError if the process lives on."""
    try:
        handle = os.pidfd_open(int(pid))
    except ProcessLookupError:
        return
    try:
        if not select.select([handle], [], [], 20)[0]:
            raise TimeoutError(f"process {pid} is still running")
    finally:
        os.close(handle)
