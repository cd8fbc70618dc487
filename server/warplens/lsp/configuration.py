"""Takes settings from the editor, and notices when they or the settings' files change."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from warplens.lsp.peer import Peer
from warplens.lsp.scheduler import Scheduler
from warplens.lsp.window import Window
from warplens.project.projects import Project, Projects
from warplens.settings.settings import editor_layer


class Configuration:
    def __init__(self, peer: Peer, window: Window, scheduler: Scheduler) -> None:
        self._peer = peer
        self._window = window
        self._scheduler = scheduler
        self.projects = Projects()
        self._initial = self._current = editor_layer(None, trusted=False)
        self._trusts_workspace = False
        self._reported: dict[str, tuple[str, ...]] = {}

    def initialize(self, params: types.InitializeParams) -> None:
        # Emacs takes `eglot-workspace-configuration` from a repository's .dir-locals.el without asking.
        self._trusts_workspace = not (params.client_info and params.client_info.name.lower() == "eglot")
        self._initial = editor_layer(params.initialization_options, trusted=True)
        self.projects.overrides = [self._initial]

    async def fetch(self, pushed: object = None) -> None:
        section = pushed.get("warplens") if isinstance(pushed, dict) else None
        if section is None and self._peer.supports("workspace.configuration"):
            params = types.ConfigurationParams(items=[types.ConfigurationItem(section="warplens")])
            with suppress(JsonRpcException, TimeoutError):
                answers = await asyncio.wait_for(self._peer.workspace_configuration_async(params), 10)
                section = answers[0] if answers else None
        self._current = editor_layer(section, trusted=self._trusts_workspace)
        self.projects.overrides = [self._initial, self._current]
        self.notice_changes()
        self._scheduler.configured.set()

    def project_of(self, path: str) -> Project:
        project = self.projects.of(path)
        self._reload(project)
        return project

    def notice_changes(self) -> None:
        for document in list(self._peer.documents.values()):
            project = self.project_of(document.path)
            if project is not document.project:
                self._peer.documents[document.uri] = replace(document, project=project)
                self._scheduler.schedule(self._peer.documents[document.uri])
        self.projects.keep_only(document.project for document in self._peer.documents.values())

    def _reload(self, project: Project) -> None:
        before = project.settings
        if project.reload(self.projects.overrides) and project.settings != before:
            self._peer.events.settings_changed.emit(project)
            for document in self._peer.documents.values():
                if document.project is project:
                    self._scheduler.schedule(document)
            self._window.refresh()
        for problem in project.problems:
            if problem not in self._reported.get(project.root, ()):
                self._window.tell(f"Warplens: {problem}", warning=True)
        self._reported[project.root] = project.problems
