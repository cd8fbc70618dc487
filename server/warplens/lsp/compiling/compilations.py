"""Compiles open documents in the background: slices while typing, and the whole file on open and save."""

from __future__ import annotations

import asyncio
from functools import cache, partial

from warplens.compile.findings import NOT_COMPILED, compiler_findings
from warplens.compile.jobs import Output
from warplens.compile.plan import Plan, Planner, keyed
from warplens.compile.results import Failure, KernelCode, Result
from warplens.lsp.compiling.plans import plan_edit, plan_kernels
from warplens.lsp.compiling.pool import CompilerPool, attempt
from warplens.lsp.compiling.state import NO_SUCH_KERNEL, FileVerdict, KernelState, Session
from warplens.lsp.documents import Document, Kernel, Snapshot
from warplens.lsp.extensions import CommandError, Event, Target
from warplens.lsp.server import Server
from warplens.lsp.shift import Shift
from warplens.project.projects import Project
from warplens.worker.compiling.job import CompileJob, Machine
from warplens_rules.syntax.limits import Refusal

# PTX has no debounce. All else waits this long, so that the next keystroke does not queue behind it.
_TYPING_PAUSE = 0.2
# nvcc takes seconds, so it is started for a failed slice or an edited header only once typing has paused.
_FALLBACK_PAUSE = 1.0
# A file with more PTX than this is assembled only for kernels whose slices failed.
_SMALL_PTX = 500_000


class Compilations:
    """`updated` tells of every change to a document's session, and `picked` of a choice of instantiation."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.sessions: dict[str, Session] = {}
        self.updated = Event[str](server.tasks)
        self.picked = Event[Snapshot](server.tasks)
        self._pool = CompilerPool()
        self._slicing: dict[str, asyncio.Task[object]] = {}
        self._editing: dict[str, asyncio.Task[str | None]] = {}
        events = server.events
        events.opened.listen(self._note_saved)
        events.saved.listen(self._on_save)
        events.changed.listen(self._on_change)
        events.closed.listen(self._on_close)
        events.analysed.listen(self._on_analysed)
        events.not_analysed.listen(lambda document: self._halt(document, "the file can't be analysed"))
        events.settings_changed.listen(self._on_settings)
        events.shutdown.listen(lambda _: self._pool.stop())

    def refresh(self, snapshot: Snapshot) -> None:
        document = snapshot.document
        session = self.sessions.get(document.uri)
        wanted = session and (document.project.settings.background_compile or session.is_watched)
        is_cuda = snapshot.program.root.endswith((".cu", ".cuh")) or snapshot.kernels
        if not session or not self._server.is_current(document):
            return
        if not is_cuda:
            self._halt(document, NO_SUCH_KERNEL)
        elif not wanted:
            self._halt(document, "`background-compile` is off")
        else:
            self._slicing[document.uri] = self._server.tasks.spawn(
                self._compile_slices(session, snapshot), key=("slices", document.uri)
            )

    def watch(self, snapshot: Snapshot) -> None:
        """Keeps the document compiled from now on, whatever `background-compile` says."""
        if session := self.sessions.get(snapshot.document.uri):
            session.is_watched, session.halted = True, None
            if not session.is_planned_for(snapshot):
                self.refresh(snapshot)

    def state_of(self, snapshot: Snapshot, kernel: Kernel) -> KernelState | None:
        session = self.sessions.get(snapshot.document.uri)
        return session.kernels.get(_key_of(snapshot, kernel)) if session else None

    async def kernel_of(self, target: Target) -> tuple[Snapshot, str]:
        """The key of the kernel that a command is for."""
        snapshot = await self._server.fresh_snapshot(target.document.uri)
        if snapshot is None:
            raise CommandError("This file could not be analysed.")
        session = self.sessions[snapshot.document.uri]
        if (key := target.options.get("key")) is not None:
            return snapshot, str(key)
        is_named = snapshot.kernel_at(target.offset) or target.options.get("kernel")
        # In a device function, a kernel that calls it will do.
        if not is_named and (users := session.users_of(snapshot.document, target.offset)):
            return snapshot, users[0]
        return snapshot, _key_of(snapshot, target.kernel(snapshot))

    async def compile_now(
        self, document: Document, key: str, output: Output, *, saved: bool = False
    ) -> KernelCode:
        """For a command: the kernel in any version of the document. Raises CommandError."""
        session, settings = self.sessions[document.uri], document.project.settings
        machine = await self._pool.machine(settings, retry=True)
        if isinstance(machine, Failure):
            raise CommandError(f"{machine.reason}.")
        job, plans = await self._server.query(
            document, partial(plan_kernels, document, session, machine, key), saved=saved
        )
        if not plans:
            raise CommandError(f"That version of the file has no kernel `{key}`.")
        async with self._server.window.progress(f"Compiling {plans[0].name}", cancellable=True):
            outcomes = await attempt(self._pool.compilers(settings).kernels, plans, job, output)
        outcome = outcomes if isinstance(outcomes, Failure) else outcomes[0]
        if isinstance(outcome, Failure):
            raise CommandError(f"`{plans[0].name}` does not compile: {outcome.reason}.")
        return outcome

    async def current_code(self, document: Document, key: str, output: Output) -> KernelCode:
        """Like `compile_now`, but takes and updates what the background has compiled."""
        session = self.sessions[document.uri]
        state, snapshot = session.kernels.get(key), self._server.snapshot(document.uri)
        is_planned = snapshot and snapshot.document is document and session.is_planned_for(snapshot)
        if (
            is_planned
            and state
            and not state.is_gone
            and state.fresh
            and (output == "ptx" or state.fresh.sass)
        ):
            return state.fresh
        code = await self.compile_now(document, key, output)
        if self._server.is_current(document):
            state = session.kernels.setdefault(key, KernelState(code.plan))
            state.replan(code.plan)
            state.record(code.plan, code)
            self.updated.emit(document.uri)
        return code

    def _note_saved(self, document: Document) -> None:
        if document.is_source:
            session = self.sessions.setdefault(document.uri, Session())
            session.text = session.saved_text = document.text
            session.file_is_due = True
            self._pool.forget_failures()

    async def _on_save(self, document: Document) -> None:
        """Other files may include this one, or have kernels that it launches."""
        self._note_saved(document)
        for uri, session in list(self.sessions.items()):
            snapshot = await self._server.fresh_snapshot(uri)
            if snapshot and snapshot.document.project is document.project:
                session.file_is_due |= document.path in snapshot.program.files
                self.refresh(snapshot)

    def _on_change(self, document: Document) -> None:
        self._cancel(document.uri, "slices", "fallback")
        if session := self.sessions.get(document.uri):
            offset, session.text = Shift(session.text, document.text).start, document.text
            if session.kernels and (document.project.settings.background_compile or session.is_watched):
                work = self._compile_edit(session, document, offset)
                self._editing[document.uri] = self._server.tasks.spawn(work, key=("edit", document.uri))

    def _on_analysed(self, snapshot: Snapshot) -> None:
        if (session := self.sessions.get(snapshot.document.uri)) is None:
            return
        if session.surroundings != (surroundings := snapshot.surroundings):
            session.surroundings = surroundings
            self._drop_verdict(snapshot.document.uri)
        # An edit anywhere in the project has every open file analysed again.
        if session.file_is_due or not session.is_planned_for(snapshot):
            self.refresh(snapshot)

    def _on_settings(self, project: Project) -> None:
        for uri, session in self.sessions.items():
            if self._server.documents[uri].project is project:
                session.planned = None
                self._drop_verdict(uri)

    def _drop_verdict(self, uri: str) -> None:
        self._cancel(uri, "file")
        self.sessions[uri].verdict, self.sessions[uri].file_is_due = None, True

    def _halt(self, document: Document, reason: str) -> None:
        """What will not be kept up to date must go."""
        if (session := self.sessions.get(document.uri)) and session.halted != reason:
            self._cancel(document.uri, "edit", "slices", "fallback")
            self._drop_verdict(document.uri)
            session.planned, session.kernels, session.halted = None, {}, reason
            self._server.window.clear_status(document)
            self.updated.emit(document.uri)

    def _on_close(self, document: Document) -> None:
        self._cancel(document.uri, "edit", "slices", "fallback", "file")
        self.sessions.pop(document.uri, None)
        self._slicing.pop(document.uri, None)
        self._editing.pop(document.uri, None)
        self.updated.emit(document.uri)

    def _cancel(self, uri: str, *kinds: str) -> None:
        for kind in kinds:
            self._server.tasks.cancel((kind, uri))

    async def _compile_edit(self, session: Session, document: Document, offset: int) -> str | None:
        """The PTX of the kernel that is being typed in, beside the static analysis. Gives its key."""
        machine = self._pool.known_machine(document.project.settings)
        if not isinstance(machine, Machine):
            return None
        ask = partial(plan_edit, document, session, dict(session.kernels), machine, offset)
        try:
            plan = await self._server.query(document, ask, speculative=True)
        except Refusal:
            return None
        if plan is None or plan.key not in session.kernels:
            return None
        state = session.kernels[plan.key]
        state.replan(plan)
        await self._compile_slice(document, state, "ptx")
        return plan.key

    async def _compile_slice(self, document: Document, state: KernelState, output: Output) -> None:
        if not state.failure and not (state.fresh if output == "ptx" else state.assembled):
            plan, compilers = state.plan, self._pool.compilers(document.project.settings)
            state.record(plan, await attempt(compilers.slice, plan, output))
            state.assembled = output != "ptx" and plan.code == state.plan.code
            self.updated.emit(document.uri)

    async def _compile_slices(self, session: Session, snapshot: Snapshot) -> None:
        document, settings = snapshot.document, snapshot.document.project.settings
        machine = await self._pool.machine(settings)
        if isinstance(machine, Failure):
            self._tell(machine)
            self._halt(document, machine.reason)
            return
        edited = None
        if editing := self._editing.get(document.uri):
            await asyncio.wait([editing])
            edited = None if editing.cancelled() else editing.result()
        if not session.file_is_due or document.text != session.saved_text:
            await asyncio.sleep(_TYPING_PAUSE)
        # An editor reloads a file that changed on disk with what looks like an edit.
        if document.text != session.saved_text and document.is_saved():
            self._note_saved(document)
        ask = partial(plan_kernels, document, session, machine, None)
        job, plans = await self._server.query(document, ask, speculative=True)
        for one in plans:
            session.kernels.setdefault(one.key, KernelState(one)).replan(one)
        present = {one.key for one in plans}
        for key, state in session.kernels.items():
            state.is_gone = key not in present
        # A kernel that half-typed code hides keeps its last result until the next save.
        if document.text == session.saved_text:
            session.kernels = {one.key: session.kernels[one.key] for one in plans}
        session.planned, session.halted = snapshot, None
        self._show_status(document, machine, plans)
        self.updated.emit(document.uri)
        is_due = session.file_is_due and document.text == session.saved_text
        session.file_is_due &= not is_due
        if is_due and machine.toolkit:
            work = self._compile_file(session, snapshot, job, plans, is_verdict=True)
            self._server.tasks.spawn(work, key=("file", document.uri))
        states = [session.kernels[one.key] for one in plans]
        for group in ([state for state in states if state.plan.key == edited], states):
            for state in group:
                await self._compile_slice(document, state, "ptx")
            for state in group:
                await self._compile_slice(document, state, "sass")

        failed = [state for state in states if state.failure and not state.fell_back]
        if not machine.toolkit:
            self._give_up(document, failed)
        elif not is_due and any(not state.plan.damaged for state in failed):
            work = self._compile_file(session, snapshot, job, [s.plan for s in failed], is_verdict=False)
            self._server.tasks.spawn(work, key=("fallback", document.uri))

    async def _compile_file(
        self, session: Session, snapshot: Snapshot, job: CompileJob, plans: list[Plan], *, is_verdict: bool
    ) -> None:
        document = snapshot.document
        compilers = self._pool.compilers(document.project.settings)
        if not is_verdict or self._has_unsaved_headers(snapshot):
            await asyncio.sleep(_FALLBACK_PAUSE)
        build = (
            plans[0].build
            if plans
            else await self._server.query(document, lambda a: Planner(a, document.project).build)
        )
        whole = await attempt(compilers.run, job, build, "ptx")
        while (slicing := self._slicing.get(document.uri)) and not slicing.done():
            await asyncio.wait([slicing])
        states = [
            (one, state)
            for one in plans
            if (state := session.kernels.get(one.key)) and state.plan.code == one.code
        ]
        failed = [(one, state) for one, state in states if state.failure]

        names = {kernel.name: kernel.name_span for kernel in snapshot.kernels}

        async def take(result: Result) -> None:
            if is_verdict and job.path.endswith(".cu"):
                findings = compiler_findings(result.compiled.messages, snapshot.program, names)
                reached = not any(finding.rule in NOT_COMPILED for finding in findings)
                session.verdict = FileVerdict(
                    document, findings, {one.key: one.code for one in plans if reached}
                )
            for one, state in states:
                own = state.fresh
                code = await asyncio.to_thread(
                    result.code, one, own.signature if own and not one.instance.guessed else None
                )
                # A slice's result stays until the file's is as complete.
                if code and not (own and own.resources and not code.resources):
                    state.record(one, code)
            self.updated.emit(document.uri)

        if isinstance(whole, Result):
            await take(whole)
            needed = any(state.fresh for _, state in failed)
            if plans and whole.compiled.ptx and (needed or len(whole.compiled.ptx) < _SMALL_PTX):
                assembled = await attempt(compilers.run, job, build, "sass")
                if isinstance(assembled, Result):
                    await take(assembled)
        elif not failed:
            self._tell(whole)
        for one, state in failed:
            if state.failure:
                state.record(one, await attempt(compilers.fallback, one, state.failure, whole, "sass"))
            state.assembled = True
        self._give_up(document, [state for one, state in failed if state.plan.code == one.code])

    def _has_unsaved_headers(self, snapshot: Snapshot) -> bool:
        return any(
            session.text != session.saved_text and self._server.documents[uri].path in snapshot.program.files
            for uri, session in self.sessions.items()
            if uri != snapshot.document.uri
        )

    def _give_up(self, document: Document, states: list[KernelState]) -> None:
        for state in states:
            state.fell_back = True
            if state.failure and state.failure.is_the_compilers:
                self._tell(state.failure)
        self.updated.emit(document.uri)

    def _tell(self, failure: Failure) -> None:
        self._server.window.tell(f"{failure.reason}.", once=True)

    def _show_status(self, document: Document, machine: Machine, plans: list[Plan]) -> None:
        compiler = " and ".join(filter(None, [machine.nvrtc, machine.toolkit]))
        self._server.window.set_status(document, gpu=machine.gpu, compiler=compiler)
        for build in (one.build for one in plans[:1]):
            self._server.window.set_status(
                document, arch=build.arch, archSource=build.arch_source, flags=build.describe()
            )
            if build.problem:
                self._server.window.tell(build.problem, once=True)


@cache
def compilations_of(server: Server) -> Compilations:
    return Compilations(server)


def _key_of(snapshot: Snapshot, kernel: Kernel) -> str:
    return list(keyed(other.function for other in snapshot.kernels))[snapshot.kernels.index(kernel)]
