"""Notices changes on disk. It polls, since no editor watches all the files that matter."""

from __future__ import annotations

import asyncio
import time

from warplens.lsp.configuration import Configuration
from warplens.lsp.peer import Peer
from warplens.lsp.scheduler import Scheduler
from warplens.lsp.tasks import contained, timed
from warplens.project.projects import Project

_POLL_SECONDS = 1.0
# A large project is surveyed less often, so that surveys take at most this share of a core.
_SURVEY_SHARE = 0.02
# The editor tells of a rename or a checkout in several messages, and an opened file is to be analysed first.
_SETTLING_SECONDS = 0.2


class Disk:
    def __init__(self, peer: Peer, configuration: Configuration, scheduler: Scheduler) -> None:
        self._peer = peer
        self._configuration = configuration
        self._scheduler = scheduler
        self._next_survey = 0.0
        self._poller: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._poller = asyncio.create_task(self._poll())

    def glance(self) -> None:
        """At the settings, and at the few files that the open documents' findings rest on."""
        self._configuration.notice_changes()
        for project in self._projects():
            snapshots = (
                self._scheduler.snapshot(d.uri) for d in self._peer.documents.values() if d.project is project
            )
            project.reader.reread({path for snapshot in snapshots if snapshot for path in snapshot.texts})
            if self._refresh_if_changed(project):
                self.survey_soon()
        self._peer.events.glanced.emit(None)

    def reread(self, path: str) -> None:
        for project in self._projects():
            project.reader.reread([path])

    def survey_soon(self) -> None:
        async def later() -> None:
            await asyncio.sleep(_SETTLING_SECONDS)
            await self.survey()

        self._peer.tasks.spawn(later(), key="survey")

    async def survey(self) -> None:
        """Of the settings, all files that were looked for, the projects' listings and the builds' flags."""
        self._configuration.notice_changes()
        spent = 0.0
        for project in self._projects():
            _, reading = await asyncio.to_thread(timed, project.reader.survey)
            self._refresh_if_changed(project)
            has_new_flags, asking = await self._scheduler.has_new_flags(project)
            if has_new_flags:
                self._scheduler.refresh(project)
            spent += reading + asking
        self._next_survey = time.monotonic() + spent / _SURVEY_SHARE

    def _projects(self) -> set[Project]:
        return {document.project for document in self._peer.documents.values() if document.is_source}

    def _refresh_if_changed(self, project: Project) -> bool:
        if not project.reader.has_changed:
            return False
        project.reader.has_changed = False
        self._scheduler.refresh(project)
        return True

    async def _poll(self) -> None:
        scheduler = self._scheduler
        while not self._peer.was_shut_down:
            with contained():
                self.glance()
                if scheduler.is_resting:
                    scheduler.catch_up()
                    if time.monotonic() >= self._next_survey:
                        await self.survey()
            await asyncio.sleep(_POLL_SECONDS)
