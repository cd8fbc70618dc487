"""Background work on the event loop: a crash in it is logged, and the server knows when none is left."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from warplens.lsp import memory

T = TypeVar("T")

log = logging.getLogger("warplens")


@contextmanager
def contained() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("Warplens hit an internal error and carries on")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """With the seconds of CPU that it took."""
    start = time.thread_time()
    return work(), time.thread_time() - start


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._by_key: dict[Hashable, asyncio.Task[Any]] = {}
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, object], key: Hashable = None) -> asyncio.Task[Any]:
        """Work with a `key` supersedes, and so cancels, earlier work with the same key."""
        task = asyncio.create_task(work)
        self._running.add(task)
        if self._closed:
            task.cancel()
        if key is not None:
            self.cancel(key)
            self._by_key[key] = task
        task.add_done_callback(lambda _: self._finished(task, key))
        return task

    def adopt(self, result: object) -> None:
        if isinstance(result, Coroutine):
            self.spawn(result)

    def cancel(self, key: Hashable) -> None:
        if task := self._by_key.pop(key, None):
            task.cancel()

    def close(self) -> None:
        """Cancels all work, also what is yet to be spawned."""
        self._closed = True
        for task in self._running:
            task.cancel()

    def is_running(self, key: Hashable) -> bool:
        return key in self._by_key

    async def idle(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any], key: Hashable) -> None:
        self._running.discard(task)
        if self._by_key.get(key) is task:
            del self._by_key[key]
        if not self._running:
            memory.give_back()
        if not task.cancelled():
            with contained():
                task.result()
