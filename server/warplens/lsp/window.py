"""What the server shows unasked: messages, progress, views and the status."""

from __future__ import annotations

import asyncio
import re
import shutil
import tempfile
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from warplens.lsp.documents import Document
from warplens.lsp.peer import Peer

# How long to wait for a client that leaves a request unanswered.
_PATIENCE = 2.0


class Window:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._said: set[str] = set()
        self._tokens = count()
        self._folder: Path | None = None
        self._status: dict[str, dict[str, object]] = {}

    def tell(self, message: str, *, warning: bool = False, once: bool = False) -> None:
        if once and message in self._said:
            return
        if once:
            self._said.add(message)
        # VS Code turns `[text](command:...)` in a message into a link that runs the command.
        text = message.replace("](", "] (")
        kind = types.MessageType.Warning if warning else types.MessageType.Info
        self._peer.window_show_message(types.ShowMessageParams(type=kind, message=text))

    def log(self, text: str) -> None:
        self._peer.window_log_message(types.LogMessageParams(type=types.MessageType.Log, message=text))

    def set_status(self, document: Document, **fields: object) -> None:
        """Sends `warplens/status` with the document's `uri` and all fields so far, when one has changed."""
        status = self._status.get(document.uri, {})
        if document.uri in self._peer.documents and status != status | fields:
            self._status[document.uri] = status | fields
            self._peer.protocol.notify("warplens/status", self.status(document.uri))

    def clear_status(self, document: Document) -> None:
        self.set_status(document, **dict.fromkeys(self._status.get(document.uri, ())))

    def status(self, uri: str) -> dict[str, object]:
        return {"uri": uri} | self._status.get(uri, {})

    def forget(self, uri: str) -> None:
        self._status.pop(uri, None)

    def refresh(self) -> None:
        """Asks the client to fetch lenses and inlay hints again. Calls in quick succession count as one."""
        self._peer.tasks.spawn(self._refresh(), key="refresh")

    async def _refresh(self) -> None:
        await asyncio.sleep(0.02)
        if self._peer.supports("workspace.code_lens.refresh_support"):
            self._peer.workspace_code_lens_refresh(None)
        if self._peer.supports("workspace.inlay_hint.refresh_support"):
            self._peer.workspace_inlay_hint_refresh(None)

    @asynccontextmanager
    async def progress(
        self, title: str, *, cancellable: bool = False
    ) -> AsyncIterator[Callable[[str], None]]:
        """Gives a function that reports a step. The user's cancel cancels the calling task."""
        progress, token = self._peer.work_done_progress, f"warplens-{next(self._tokens)}"
        if self._peer.supports("window.work_done_progress"):
            with suppress(JsonRpcException, TimeoutError):
                await asyncio.wait_for(progress.create_async(token), _PATIENCE)
        if token not in progress.tokens:
            yield lambda message: None
            return
        if task := asyncio.current_task():
            progress.tokens[token].add_done_callback(lambda _: task.cancel())
        progress.begin(token, types.WorkDoneProgressBegin(title=title, cancellable=cancellable))
        try:
            yield lambda message: progress.report(token, types.WorkDoneProgressReport(message=message))
        finally:
            progress.end(token, types.WorkDoneProgressEnd())

    def write_view(self, source: Document, name: str, content: str | bytes) -> Path:
        """Writes a file that lasts as long as the server. The same source and name give the same path."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="warplens-views-"))
        # The same in every server, so that an editor can tell which view an old file was.
        folder = self._folder / f"{zlib.crc32(source.uri.encode(errors='replace')):08x}"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / re.sub(r"[^\w.+-]+", "_", name)[-120:]
        # Editors watch the file, and must never read half of it.
        draft = folder / ".draft"
        draft.write_bytes(content.encode("utf-8", "replace") if isinstance(content, str) else content)
        return draft.replace(path)

    async def show(self, path: Path, *, line: int | None = None) -> None:
        if self._peer.supports("window.show_document.support"):
            start = types.Position(line=line or 0, character=0)
            selection = None if line is None else types.Range(start=start, end=start)
            params = types.ShowDocumentParams(uri=path.as_uri(), take_focus=False, selection=selection)
            with suppress(JsonRpcException, TimeoutError):
                if (await asyncio.wait_for(self._peer.window_show_document_async(params), 10)).success:
                    return
        self.tell(f"Warplens wrote {path}")

    def remove_views(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
