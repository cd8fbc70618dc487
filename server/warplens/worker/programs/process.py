"""The running program: its output, its limits, and the line to native/runtime.cpp inside it."""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from warplens.worker.channel import report_output, report_progress
from warplens.worker.programs.job import SLOWDOWN, CpuProgram, Stopped
from warplens.worker.running.job import OUTPUT_LIMIT, Fault

_MESSAGE, _ORDER = struct.Struct("64sq20Q48Q"), struct.Struct("14Q")
_POLL_SECONDS = 0.05
_TAIL_BYTES = 2000


class Verb(IntEnum):
    RETURN, FETCH, DELIVER, MAP, PROTECT, PRINT, CALL = range(7)


class Message(NamedTuple):
    """A call, or with no `name` the answer to an order. `frames` are the thread's return addresses."""

    name: str
    thread: int
    values: tuple[int, ...]
    frames: tuple[int, ...]


class Ended(Exception):
    """The program has."""


class Process:
    """`serve` answers a call. `arena` is the file that holds the device's memory."""

    def __init__(
        self, executable: Path, request: CpuProgram, arena: int, serve: Callable[[Message], None]
    ) -> None:
        self._serve, self._seconds = serve, request.seconds
        self._line, theirs = socket.socketpair()
        source = Path(request.units[0].job.path)
        with theirs:
            self._process = subprocess.Popen(
                [source.with_suffix(""), *request.arguments],
                executable=executable,
                cwd=source.parent if source.parent.is_dir() else executable.parent,
                env={**os.environ, "WARPLENS_RUNTIME": f"{theirs.fileno()} {arena} {request.memory_bytes}"},
                stdin=subprocess.DEVNULL if request.input is None else request.input,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(theirs.fileno(), arena),
            )
        assert self._process.stdout
        self._pipe = self._process.stdout.fileno()
        os.set_blocking(self._pipe, False)
        self._open = [self._line.fileno(), self._pipe]
        self._is_attended = request.input is not None and os.isatty(request.input)
        self._host_seconds = 0.0
        self.deadline = time.monotonic() + request.seconds * SLOWDOWN
        # The start of all that it has printed, and the end.
        self.output, self.tail = bytearray(), b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unsent, self._sent_at = "", 0.0

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def run(self) -> None:
        """Serves its calls until it ends."""
        with contextlib.suppress(Ended):
            self._answer()

    def close(self, last_words: str) -> None:
        self._process.kill()
        self._process.wait()
        self._drain()
        self._take(last_words.encode())
        self.flush()
        assert self._process.stdout
        self._process.stdout.close()
        self._line.close()

    def order(self, verb: Verb, *values: int) -> int:
        return self.orders(verb, [values])[0]

    def orders(self, verb: Verb, each: Sequence[Sequence[int]]) -> list[int]:
        answers = []
        # A few at a time, so that neither side's buffer fills.
        for start in range(0, len(each), 32):
            self._send(b"".join(_packed(verb, values) for values in each[start : start + 32]))
            answers += [self._answer() for _ in each[start : start + 32]]
        return answers

    def finish_call(self, returned: int, results: Sequence[int]) -> None:
        """`results` are up to four times an address, a size and the value to store there."""
        self._send(_packed(Verb.RETURN, (returned, *results)))

    def _send(self, data: bytes) -> None:
        # If it has ended, the next read says so.
        with contextlib.suppress(OSError):
            self._line.sendall(data)

    def _answer(self) -> int:
        """A callback that was ordered may make calls of its own first."""
        while (message := self._receive()).name:
            self._serve(message)
        return message.values[0] - (message.values[0] >> 63 << 64)

    def _receive(self) -> Message:
        while True:
            start = time.monotonic()
            ready = select.select(self._open, [], [], _POLL_SECONDS)[0]
            if self._pipe in ready:
                self._drain()
            self._mind_time(time.monotonic() - start, is_idle=not ready)
            if self._line.fileno() in ready:
                data = b""
                with contextlib.suppress(OSError):
                    data = self._line.recv(_MESSAGE.size, socket.MSG_WAITALL)
                if len(data) == _MESSAGE.size:
                    name, thread, *numbers = _MESSAGE.unpack(data)
                    return Message(
                        name.rstrip(b"\0").decode(errors="replace"),
                        thread,
                        tuple(numbers[:20]),
                        tuple(numbers[20:]),
                    )
                self._open.remove(self._line.fileno())
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_SECONDS)
            if self.status is not None:
                raise Ended

    def frames(self) -> tuple[int, ...]:
        """Where the host code is now. It can't go on after this."""
        self._process.send_signal(signal.SIGXCPU)
        self._line.settimeout(1)
        with contextlib.suppress(OSError, struct.error):
            return _MESSAGE.unpack(self._line.recv(_MESSAGE.size))[22:]
        return ()

    def _mind_time(self, waited: float, is_idle: bool) -> None:
        now = time.monotonic()
        if now - self._sent_at > _POLL_SECONDS:
            self.flush()
        if self._is_attended and is_idle and self._is_asleep():
            # It may wait for the user to type, who can also cancel it.
            self.deadline += waited
            report_progress("")
            return
        self._host_seconds += waited
        if self._host_seconds > self._seconds:
            raise Overdue(f"The host code did not finish in {self._seconds:g} s")
        if now > self.deadline:
            raise Overdue(f"The program did not finish in {self._seconds * SLOWDOWN:g} s")

    def _is_asleep(self) -> bool:
        with contextlib.suppress(OSError):
            return Path(f"/proc/{self._process.pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"S")
        return False

    def _drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._pipe, 1 << 20)
            if not data and self._pipe in self._open:
                self._open.remove(self._pipe)
            self._take(data)

    def _take(self, data: bytes) -> None:
        self.output += data[: max(OUTPUT_LIMIT + 1 - len(self.output), 0)]
        self.tail = (self.tail + data)[-_TAIL_BYTES:]
        self._unsent += self._decoder.decode(data)

    def flush(self) -> None:
        """Hands on what it has printed."""
        if self._unsent:
            report_output(self._unsent)
            self._unsent, self._sent_at = "", time.monotonic()


class Overdue(Stopped):
    def __init__(self, what: str) -> None:
        super().__init__(Fault("timeout", f"{what} and was stopped; `run-timeout` sets the limit."))


def _packed(verb: Verb, values: Sequence[int]) -> bytes:
    return _ORDER.pack(verb, *(value % (1 << 64) for value in values), *[0] * (13 - len(values)))
