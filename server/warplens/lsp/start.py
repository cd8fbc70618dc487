"""Builds the server from its features, and runs it on standard input and output."""

from __future__ import annotations

import asyncio
import logging
import os
import pkgutil
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, NoReturn

from warplens.lsp import features, memory

if TYPE_CHECKING:
    from warplens.lsp.server import Server


def serve() -> NoReturn:
    # Anything printed to standard output, here or in a child process, would corrupt the protocol.
    wire = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    # What pygls logs, it also hands to `Server.report_server_error`.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    with memory.loading():
        from warplens.lsp.stdio import converse

        server = _build()
    # Each system call of the event loop then waits this long for a busy analysis.
    sys.setswitchinterval(0.0002)

    loop = asyncio.new_event_loop()
    conversation = loop.create_task(converse(server, wire))
    # An exception would be lost if the signal came during a finaliser.
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(conversation.cancel))
    try:
        # Unlike `asyncio.run`, this does not wait at the end for threads that a compiler keeps busy.
        loop.run_until_complete(conversation)
    except (KeyboardInterrupt, SystemExit, asyncio.CancelledError):
        pass
    finally:
        server.release()
    os._exit(0 if server.was_shut_down else 1)


def _build() -> Server:
    from warplens.lsp.server import Server
    from warplens.settings.selection import categories

    server = Server(version("warplens"))
    for entry in pkgutil.iter_modules(features.__path__):
        module = import_module(f"{features.__name__}.{entry.name}")
        if hasattr(module, "register"):
            module.register(server)
    # What the command line loads lazily, the first file that is opened would wait for.
    categories()
    for name in ("pathspec", "platformdirs", "pycparser"):
        import_module(name)
    return server
