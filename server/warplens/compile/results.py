"""What a compiler made of a kernel, and of a whole file."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from warplens.compile.listing import Listing, SourceLine
from warplens.compile.names import readable, short_name
from warplens.compile.plan import Plan
from warplens.compile.ptx import PtxModule
from warplens.compile.sass import sass_listing
from warplens.worker.compiling.job import Compiled, CompileJob, CompilerMessage, Resources
from warplens.worker.compiling.occupancy import Occupancy, occupancy
from warplens_rules.model.architectures import architecture

# The block size for occupancy when no launch gives one.
_USUAL_THREADS = 256


@dataclass(frozen=True, eq=False)
class KernelCode:
    """`resources` and `sass` come later than the PTX, and stay None if the assembler fails."""

    plan: Plan
    # The instantiation that was compiled, which a whole file may choose differently from the plan.
    name: str
    signature: str
    compiler: str
    from_whole_file: bool
    arch: str
    ptx: Listing
    sass: Listing | None
    resources: Resources | None
    messages: tuple[CompilerMessage, ...]

    @cached_property
    def occupancy(self) -> Occupancy | None:
        if not self.resources:
            return None
        bound = re.search(r"\.(?:max|req)ntid (\d+)(?:, (\d+), (\d+))?", self.ptx.text)
        usual = int(bound[1]) * int(bound[2] or 1) * int(bound[3] or 1) if bound else _USUAL_THREADS
        threads, shared = self.plan.instance.threads or usual, self.plan.instance.dynamic_shared or 0
        return occupancy(architecture(self.arch), self.resources, threads, shared)

    def moved_to(self, plan: Plan) -> KernelCode:
        """For a plan with the same `code`, whose lines may have moved."""
        if plan.lines == self.plan.lines:
            return replace(self, plan=plan)
        moves = dict(zip(self.plan.lines, plan.lines, strict=True))
        return replace(
            self,
            plan=plan,
            ptx=self.ptx.moved(moves),
            sass=self.sass.moved(moves) if self.sass else None,
            messages=tuple(_moved(message, moves) for message in self.messages),
        )


def _moved(message: CompilerMessage, moves: dict[SourceLine, SourceLine]) -> CompilerMessage:
    old = SourceLine(message.path or "", message.line)
    context = tuple(moves.get(SourceLine(*line), line) for line in message.context)
    return replace(message, line=moves.get(old, old).number, context=context)


@dataclass(frozen=True)
class Failure:
    """`reason` is one line for the user."""

    reason: str
    messages: tuple[CompilerMessage, ...] = ()
    missing_headers: tuple[str, ...] = ()
    # Whether the compiler is missing, stuck or dead, rather than the code wrong.
    is_the_compilers: bool = False

    def moved(self, old: Plan, new: Plan) -> Failure:
        moves = dict(zip(old.lines, new.lines, strict=True))
        return replace(self, messages=tuple(_moved(message, moves) for message in self.messages))


class Result:
    """A compiler's answer to a job."""

    def __init__(self, job: CompileJob, compiled: Compiled) -> None:
        self.job = job
        self.compiled = compiled
        self._module = PtxModule(compiled.ptx)

    @property
    def failure(self) -> Failure:
        """Why a kernel has no PTX here."""
        compiled = self.compiled
        missing = (
            tuple(m.missing_header for m in compiled.errors if m.missing_header) or compiled.missing_headers
        )
        if not compiled.errors:
            return Failure("nothing in the file instantiates it")
        first = compiled.errors[0]
        place = (
            f" ({Path(first.path).name}:{first.line})"
            if first.path and Path(first.path).is_absolute()
            else ""
        )
        if first.missing_header:
            return Failure(f"`{first.missing_header}` was not found{place}", compiled.messages, missing)
        absent = f"; not installed: {', '.join(f'`{header}`' for header in missing[:3])}" if missing else ""
        return Failure(f"{first.text}{place}{absent}", compiled.messages, missing)

    def code(self, plan: Plan, signature: str | None = None) -> KernelCode | None:
        """Of a whole file's instantiations, this takes the one with `signature` if that is given."""
        compiled, module = self.compiled, self._module
        whole = self.job.headers is None
        mangled = self._instantiation(plan, signature) if whole else compiled.names.get(plan.name)
        if mangled is None or mangled not in module.kernels:
            return None

        def rename(text: str) -> str:
            return readable(text, compiled.demangled, mangled, plan.parameters)

        found = compiled.demangled.get(mangled, mangled)
        return KernelCode(
            plan=plan,
            name=short_name(found) if whole and not signature else plan.name,
            signature=found,
            compiler=compiled.compiler,
            from_whole_file=whole,
            arch=self.job.flags.arch,
            ptx=module.listing(mangled, rename),
            sass=sass_listing(compiled.sass, mangled, rename),
            resources=compiled.resources.get(mangled),
            messages=() if whole else compiled.messages,
        )

    def _instantiation(self, plan: Plan, signature: str | None) -> str | None:
        demangled, module = self.compiled.demangled, self._module
        if signature:
            return next((name for name in module.kernels if demangled.get(name, name) == signature), None)
        own = {
            name: "".join(short_name(demangled.get(name, name)).split())
            for name in module.kernels
            if plan.holds(module.origin(name))
        }
        wanted = "".join(plan.name.split())
        template = wanted.partition("<")[0]
        return max(
            own, key=lambda name: (own[name] == wanted, own[name].partition("<")[0] == template), default=None
        )
