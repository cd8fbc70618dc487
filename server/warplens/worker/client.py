"""Calls a worker, starting one when needed and replacing it when it is cancelled, stuck or dead."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

from warplens.worker.connection import Connection, Location
from warplens.worker.protocol import (
    Method,
    Request,
    Result,
    WorkerCancelled,
    WorkerDied,
    WorkerError,
    WorkerTimeout,
    converter,
)

# A connection that does not take a request in this time is held to be broken.
_ACCEPT_SECONDS = 15
_SLOWEST_BYTES_PER_SECOND = 100_000


class Worker:
    """Safe to share between threads, which take turns. `role` names it in messages: "compile" or "run".

    With `idle_seconds`, the process ends after that long without a request. A request that is under way
    when it is cancelled gets `grace_seconds` to finish, which spares a process that is costly to replace.
    """

    def __init__(
        self,
        role: str,
        location: Location | None = None,
        idle_seconds: float | None = None,
        grace_seconds: float = 0,
    ) -> None:
        self._grace_seconds = grace_seconds
        self.location = location or Location()
        self._role = role
        self._idle_seconds = idle_seconds
        self._idle_timer: threading.Timer | None = None
        self._connection: Connection | None = None
        self._turn = threading.Lock()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(
        self,
        method: Method[Request, Result],
        request: Request,
        *,
        timeout: float,
        cancelled: Callable[[], bool] = lambda: False,
        progress: Callable[[str], None] = lambda _: None,
        output: Callable[[str], None] = lambda _: None,
    ) -> Result:
        """Blocks until the result comes. Raises a `WorkerError`, after which the next call works."""
        message = {"handler": method.handler, "request": converter().unstructure(request, method.request)}
        while not self._turn.acquire(timeout=0.02):
            if cancelled():
                raise WorkerCancelled("Cancelled.")
        if cancelled():
            self._turn.release()
            raise WorkerCancelled("Cancelled.")
        try:
            listeners = {"progress": progress, "output": output}
            kind, value = self._exchange(message, timeout, self._with_grace(cancelled), listeners)
        except BaseException:
            self.stop()
            raise
        finally:
            self._watch_idleness()
            self._turn.release()
        if kind == "error":
            raise WorkerError(value)
        return converter().structure(value, method.result)

    def stop(self) -> None:
        """Ends the process. The next call starts another."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _with_grace(self, cancelled: Callable[[], bool]) -> Callable[[], bool]:
        deadline = math.inf

        def overdue() -> bool:
            nonlocal deadline
            if cancelled():
                deadline = min(deadline, time.monotonic() + self._grace_seconds)
            return time.monotonic() >= deadline

        return overdue

    def _exchange(
        self,
        message: object,
        timeout: float,
        cancelled: Callable[[], bool],
        listeners: dict[str, Callable[[str], None]],
    ) -> tuple[str, Any]:
        # A worker acknowledges a request before it starts on it, so one that went unheard can be sent again.
        for _ in range(2):
            connection = self._connect(cancelled)
            size = connection.send(message)
            kind, value = connection.receive(_ACCEPT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND, cancelled)
            if kind in ("accepted", "cancelled"):
                break
            self.stop()
        while kind in ("accepted", *listeners):
            kind, value = connection.receive(timeout, cancelled)
            if kind in listeners:
                listeners[kind](value)
        if kind == "cancelled":
            raise WorkerCancelled("Cancelled.")
        if kind == "timeout":
            raise WorkerTimeout(f"The {self._role} worker gave no answer in {timeout:g} s and was stopped.")
        if kind == "ended":
            where = f" on {self.location}, or the connection to it," if self.location.prefix else ""
            raise WorkerDied(f"The {self._role} worker{where} ended unexpectedly: {connection.last_words()}.")
        return kind, value

    def _connect(self, cancelled: Callable[[], bool]) -> Connection:
        connection = self._connection
        if connection is None or not connection.alive:
            self.stop()
            connection = self._connection = Connection(self.location)
            connection.greet(cancelled)
        return connection

    def _watch_idleness(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._idle_seconds is not None and self._connection:
            self._idle_timer = threading.Timer(self._idle_seconds, self._stop_if_idle)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _stop_if_idle(self) -> None:
        if self._turn.acquire(blocking=False):
            try:
                self.stop()
            finally:
                self._turn.release()
