"""The session's start and end, and the documents' opening, edits and closing."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.uris import to_fs_path

from warplens.lsp.documents import Document
from warplens.lsp.server import Server
from warplens.project.files import absolute


def register(server: Server) -> None:
    _register_session(server)
    _register_documents(server)


def _register_session(server: Server) -> None:
    configuration = server.configuration

    def note_folders(_: types.DidChangeWorkspaceFoldersParams | None = None) -> None:
        uris = [*server.workspace.folders, server.workspace.root_uri or ""]
        configuration.projects.folders = [absolute(path) for uri in uris if (path := to_fs_path(uri))]

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        configuration.initialize(params)
        note_folders()
        server.disk.start()

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        server.tasks.spawn(configuration.fetch(), key="settings")

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        server.tasks.spawn(configuration.fetch(params.settings), key="settings")

    server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(note_folders)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(_: types.DidChangeWatchedFilesParams) -> None:
        server.disk.survey_soon()

    @server.feature("warplens/idle")
    async def idle(*_: Any) -> None:
        """Answers once no analysis, compile or run is left."""
        server.disk.glance()
        server.scheduler.catch_up()
        await server.tasks.idle()
        await server.disk.survey()
        await server.tasks.idle()

    @server.feature("warplens/status")
    def status(params: Any) -> dict[str, object]:
        if not isinstance(uri := getattr(getattr(params, "textDocument", None), "uri", None), str):
            raise JsonRpcInvalidParams('warplens/status takes {"textDocument": {"uri": ...}}')
        return server.window.status(uri)

    @server.feature(types.SHUTDOWN)
    def shutdown(*_: Any) -> None:
        server.was_shut_down = True
        server.release()


def _register_documents(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item, path = params.text_document, _path(params.text_document.uri)
        encoding = types.PositionEncodingKind(server.workspace.position_encoding).value
        project = server.configuration.project_of(path)
        document = Document(item.uri, path, item.version, item.text, item.language_id, encoding, project)
        # Others may rest on an older text from disk, which the editor's will hide from now on.
        server.disk.reread(path)
        server.documents[item.uri] = document
        server.scheduler.schedule(document)
        server.events.opened.emit(document)
        if document.is_source:
            server.disk.survey_soon()
            if document.on_disk() != document.text:
                server.scheduler.follow_edit(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        if (document := server.documents.get(params.text_document.uri)) is None:
            return
        for change in params.content_changes:
            text = change.text
            if isinstance(change, types.TextDocumentContentChangePartial):
                start, end = document.offset(change.range.start), document.offset(change.range.end)
                text = document.text[:start] + text + document.text[end:]
            document = replace(document, version=params.text_document.version, text=text)
        server.documents[document.uri] = document
        # Listeners go first, so that a compiler can start on the edit while the analysis runs.
        server.events.changed.emit(document)
        server.scheduler.schedule(document)
        if document.is_source:
            server.scheduler.follow_edit(document)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.configuration.notice_changes()
        if document := server.documents.get(params.text_document.uri):
            server.events.saved.emit(document)
            if (snapshot := server.snapshot(document.uri)) and any(
                gap.unparsed for gap in snapshot.report.gaps
            ):
                server.scheduler.schedule(document)
            if document.is_source:
                server.disk.survey_soon()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if document := server.documents.pop(params.text_document.uri, None):
            server.scheduler.forget(document.uri)
            server.diagnostics.close(document.uri)
            server.window.forget(document.uri)
            if document.is_source:
                server.scheduler.follow_edit(document)
                server.disk.survey_soon()
            server.events.closed.emit(document)


def _path(uri: str) -> str:
    """A buffer that is no file gets a path in a folder that does not exist."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return absolute(path or Path(tempfile.gettempdir(), "warplens-unsaved", quote(uri, safe="")))
