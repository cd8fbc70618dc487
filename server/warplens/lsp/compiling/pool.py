"""The compile workers that the open documents share, and what their machines have."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from warplens.compile.results import Failure
from warplens.compile.service import Compilers, compile_location, or_failure
from warplens.settings.settings import Settings
from warplens.worker.compiling.job import NO_NVRTC, Machine

T = TypeVar("T")


class CompilerPool:
    def __init__(self) -> None:
        self._compilers: dict[object, Compilers] = {}
        self._machines: dict[Compilers, Machine | Failure] = {}

    def compilers(self, settings: Settings) -> Compilers:
        key = (compile_location(settings), settings.toolkit, settings.compile_timeout)
        if key not in self._compilers:
            self._compilers[key] = Compilers(settings)
        return self._compilers[key]

    def known_machine(self, settings: Settings) -> Machine | Failure | None:
        return self._machines.get(self.compilers(settings))

    async def machine(self, settings: Settings, *, retry: bool = False) -> Machine | Failure:
        compilers = self.compilers(settings)
        known = self._machines.get(compilers)
        if known is None or (retry and isinstance(known, Failure)):
            # Never cancelled: a worker behind a slow login would else be started anew by each keystroke.
            known = await asyncio.to_thread(or_failure, compilers.machine)
            if isinstance(known, Machine) and not (known.nvrtc or known.toolkit):
                known = Failure(NO_NVRTC.rstrip("."))
            self._machines[compilers] = known
        return known

    def forget_failures(self) -> None:
        """Gives a connection that failed another chance."""
        self._machines = {key: known for key, known in self._machines.items() if isinstance(known, Machine)}

    def stop(self) -> None:
        for compilers in self._compilers.values():
            compilers.stop()


async def attempt(work: Callable[..., T], *arguments: object) -> T | Failure:
    """Calls a method of `Compilers` on a thread. Cancelling the calling task cancels the compile."""
    cancelled = threading.Event()
    try:
        return await asyncio.to_thread(lambda: or_failure(work, *arguments, cancelled.is_set))
    finally:
        cancelled.set()
