"""The one thread that may touch an `Analysis`, so that the event loop never waits for one."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeAlias, TypeVar

from warplens_rules.analysis.analysis import Cancelled

T = TypeVar("T")
# It is given a function that says whether to stop.
Job: TypeAlias = Callable[[Callable[[], bool]], T]

# The front end and the evaluators recurse over the source, and macOS gives threads only 512 KB.
_STACK_BYTES = 64 * 2**20


class _Demand:
    """Counts the jobs of one rank that are waiting or running."""

    def __init__(self) -> None:
        self.count = 0
        self.gone = asyncio.Event()
        self.gone.set()

    def __enter__(self) -> None:
        self.count += 1
        self.gone.clear()

    def __exit__(self, *_: object) -> None:
        self.count -= 1
        if not self.count:
            self.gone.set()


class AnalysisThread:
    def __init__(self) -> None:
        usual = threading.stack_size(_STACK_BYTES)
        self._executor = ThreadPoolExecutor(1, "analysis")
        self._executor.submit(sys.getrecursionlimit).result()
        threading.stack_size(usual)
        self._urgent, self._patient = _Demand(), _Demand()

    async def run(self, job: Job[T]) -> T:
        with self._urgent:
            return await self._submit(job, lambda: False)

    async def run_when_calm(self, job: Job[T]) -> T:
        """Makes way for other jobs: told to stop, the job raises `Cancelled`, and starts again later."""
        with self._patient:
            return await self._run_after(job, self._urgent)

    async def run_when_idle(self, job: Job[T]) -> T:
        """Makes way for those too, such as the trial of a quick fix."""
        return await self._run_after(job, self._urgent, self._patient)

    async def _run_after(self, job: Job[T], *others: _Demand) -> T:
        while True:
            for demand in others:
                await demand.gone.wait()
            if not any(demand.count for demand in others):
                with suppress(Cancelled):
                    return await self._submit(job, lambda: any(demand.count for demand in others))

    async def _submit(self, job: Job[T], must_yield: Callable[[], bool]) -> T:
        future: asyncio.Future[T] | None = None

        def cancelled() -> bool:
            return (future is not None and future.cancelled()) or must_yield()

        future = asyncio.get_running_loop().run_in_executor(self._executor, job, cancelled)
        return await future
