"""The one thread that may touch an `Analysis`, so that the event loop never waits for one."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

from warplens_rules.analysis.analysis import Cancelled

T = TypeVar("T")
# It is given a function that says whether to stop.
Job: TypeAlias = Callable[[Callable[[], bool]], T]

# The front end and the evaluators recurse over the source, and macOS gives threads only 512 KB.
_STACK_BYTES = 64 * 2**20


class AnalysisThread:
    def __init__(self) -> None:
        usual = threading.stack_size(_STACK_BYTES)
        self._executor = ThreadPoolExecutor(1, "analysis")
        self._executor.submit(sys.getrecursionlimit).result()
        threading.stack_size(usual)
        self._urgent = 0
        self._calm = asyncio.Event()
        self._calm.set()

    async def run(self, job: Job[T]) -> T:
        self._urgent += 1
        self._calm.clear()
        try:
            return await self._submit(job, lambda: False)
        finally:
            self._urgent -= 1
            if not self._urgent:
                self._calm.set()

    async def run_when_calm(self, job: Job[T]) -> T:
        """Makes way for other jobs: told to stop, the job raises `Cancelled`, and starts again later."""
        while True:
            await self._calm.wait()
            try:
                return await self._submit(job, lambda: self._urgent > 0)
            except Cancelled:
                continue

    async def _submit(self, job: Job[T], must_yield: Callable[[], bool]) -> T:
        future: asyncio.Future[T] | None = None

        def cancelled() -> bool:
            return (future is not None and future.cancelled()) or must_yield()

        future = asyncio.get_running_loop().run_in_executor(self._executor, job, cancelled)
        return await future
