"""The protocol on standard input and output."""

from __future__ import annotations

import asyncio
import os
import threading
from contextlib import suppress
from typing import BinaryIO

from pygls.io_ import StdoutWriter, run_async
from pygls.lsp.server import LanguageServer


class _Input(asyncio.StreamReader):
    """pygls's own reader changes threads for each header line, and each change waits for a busy analysis."""

    def __init__(self) -> None:
        super().__init__()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._pump, args=(loop,), name="input", daemon=True).start()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):
                while chunk := os.read(0, 1 << 17):
                    loop.call_soon_threadsafe(self.feed_data, chunk)
            loop.call_soon_threadsafe(self.feed_eof)

    async def readexactly(self, n: int) -> bytes:
        # The last request starts before the next edit changes its document.
        await asyncio.sleep(0)
        return await super().readexactly(n)


async def converse(server: LanguageServer, output: BinaryIO) -> None:
    """Until the editor closes either end."""
    server.protocol.set_writer(StdoutWriter(output))
    with suppress(BrokenPipeError, asyncio.IncompleteReadError):
        await run_async(threading.Event(), _Input(), server.protocol, None, server.report_server_error)
