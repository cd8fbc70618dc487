"""What the compilers have made of an open document so far."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from warplens.compile.plan import Plan
from warplens.compile.results import Failure, KernelCode
from warplens.lsp.documents import Document, Snapshot
from warplens_rules.checks.finding import Finding

NO_SUCH_KERNEL = "the file no longer has this kernel"


@dataclass
class KernelState:
    """`code` is the last that compiled, however old; all else is of `plan`."""

    plan: Plan
    code: KernelCode | None = None
    # The last with registers and spills, which come later than the PTX.
    measured: KernelCode | None = None
    failure: Failure | None = None
    # Whether the assembler has had its turn, and whether the whole file has.
    assembled: bool = False
    fell_back: bool = False
    # Once the slice has compiled, a later error is the user's and not one of slicing.
    slice_has_worked: bool = False
    # It was renamed or removed, or half-typed code hides it.
    is_gone: bool = False

    @property
    def fresh(self) -> KernelCode | None:
        return self.code if self.code and self.code.plan is self.plan else None

    def replan(self, plan: Plan) -> None:
        """Keeps the results where only lines have moved, or an edit was undone."""
        if plan.code != self.plan.code:
            self.failure, self.fell_back = None, False
            self.assembled = bool(self.code and self.code.resources and self.code.plan.code == plan.code)
        elif self.failure:
            self.failure = self.failure.moved(self.plan, plan)
        self.plan = plan
        if self.code and self.code.plan.code == plan.code:
            self._take(self.code)

    def record(self, plan: Plan, outcome: KernelCode | Failure) -> None:
        """An outcome for code that has changed since is dropped."""
        if plan.code != self.plan.code:
            return
        if isinstance(outcome, KernelCode):
            self._take(outcome)
            self.slice_has_worked |= outcome.compiler.startswith("NVRTC")
        elif not self.fresh:
            self.failure = outcome.moved(plan, self.plan)

    def _take(self, code: KernelCode) -> None:
        self.code, self.failure = code.moved_to(self.plan), None
        if code.resources:
            self.measured = self.code

    def why_stale(self, document: Document) -> str | None:
        if self.is_gone:
            return NO_SUCH_KERNEL
        if self.failure:
            return f"the code as it is now does not compile: {self.failure.reason}"
        texts = self.plan.texts
        if not self.fresh or texts.get(document.path, document.text) != document.text:
            return "the code has changed since"
        return None


@dataclass(frozen=True)
class FileVerdict:
    """What the toolkit said of the whole file when it was last opened or saved."""

    document: Document
    findings: list[Finding]
    # Each kernel's code at the time; empty when a missing header ended the compile before the kernels.
    codes: dict[str, Hashable]


@dataclass
class Session:
    # What all `kernels` were last planned for.
    planned: Snapshot | None = None
    # Why nothing is compiled, where something could be expected.
    halted: str | None = None
    kernels: dict[str, KernelState] = field(default_factory=dict)
    # The template arguments that the user picked, by kernel.
    chosen: dict[str, tuple[str, ...]] = field(default_factory=dict)
    verdict: FileVerdict | None = None
    # The flags and headers of the last analysis. The verdict holds for no others.
    surroundings: object = None
    text: str = ""
    # The text as last opened or saved, and whether the whole file is yet to be compiled for it.
    saved_text: str = ""
    file_is_due: bool = True
    # Whether views are open, which follow edits even with background compiles off.
    is_watched: bool = False

    @property
    def document(self) -> Document | None:
        return self.planned.document if self.planned else None

    def is_planned_for(self, snapshot: Snapshot) -> bool:
        planned = self.planned
        return bool(planned and planned.document is snapshot.document and planned.rests_on_the_same(snapshot))

    def users_of(self, document: Document, offset: int) -> list[str]:
        """The kernels whose slices hold this line."""
        line = (document.path, document.line(offset) + 1)
        return [key for key, state in self.kernels.items() if line in state.plan.lines]
