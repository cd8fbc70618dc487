"""The worker process: answers requests in order, and ends with all its children when stdin closes."""

from __future__ import annotations

import contextlib
import importlib
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn, get_type_hints

from warplens.worker import channel
from warplens.worker.protocol import WorkerError, converter, decode, version


def main() -> NoReturn:
    requests = os.fdopen(os.dup(0), "rb")
    channel.take_over_stdio()
    scratch = tempfile.mkdtemp(prefix="warplens-")
    # Whatever a compiler or a library leaves behind lands in the one folder that is removed at the end.
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ["TEMP"] = os.environ["TMP"] = scratch
    os.chdir(scratch)
    if sys.platform != "win32":
        with contextlib.suppress(PermissionError):  # A session leader has its own group already.
            os.setpgid(0, 0)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: _end(scratch))

    pending: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(OSError):
            for line in requests:
                if message := decode(line):
                    channel.send("accepted")
                    pending.put(message[1])
        _end(scratch)

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(OSError):
        channel.send("hello", {"version": version(), "scratch": scratch})
        while True:
            channel.send(*_answer(pending.get()))
    _end(scratch)


def _answer(request: dict[str, Any]) -> tuple[str, object]:
    module, _, name = request["handler"].partition(":")
    try:
        handler = getattr(importlib.import_module(module), name)
        request_type = next(iter(get_type_hints(handler).values()))
        result = handler(converter().structure(request["request"], request_type))
        return "result", converter().unstructure(result)
    except WorkerError as error:
        return "error", str(error)
    except Exception as error:
        traceback.print_exc()
        return "error", f"The worker failed: {type(error).__name__}: {error}"


def _end(scratch: str) -> NoReturn:
    os.chdir(Path(scratch).parent)
    if sys.platform == "win32":
        shutil.rmtree(scratch, ignore_errors=True)
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(os.getpid())], check=False)
    else:
        # Children stop first, so that none writes to the folder while it is removed.
        if _ending.acquire(blocking=False):
            os.killpg(0, signal.SIGTERM)
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


_ending = threading.Lock()

if __name__ == "__main__":
    main()
