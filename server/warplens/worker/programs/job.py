"""What the worker of a program on the CPU is asked and what it answers."""

from __future__ import annotations

from dataclasses import dataclass

from warplens.worker.compiling.job import CompileJob
from warplens.worker.protocol import Method
from warplens.worker.running.job import CpuRun, Fault, Outcome
from warplens_rules.syntax.build_options import BuildOptions

# A whole run may take this many times what its host code, or one batch of blocks, may.
SLOWDOWN = 10


class Stopped(Exception):
    """The run ends here."""

    def __init__(self, *faults: Fault, log: str = "") -> None:
        self.faults, self.log = faults, log


@dataclass(frozen=True)
class Unit:
    """One source file."""

    job: CompileJob
    build: BuildOptions


@dataclass(frozen=True)
class CpuProgram:
    """The first of the `units` has `main`. `input` is a file descriptor that the worker has inherited."""

    units: tuple[Unit, ...]
    arguments: tuple[str, ...]
    seconds: float
    memory_bytes: int
    input: int | None = None
    # The launch to stop at and give back: a kernel's name, or "" for any, and a number from 1.
    capture: tuple[str, int] | None = None


@dataclass(frozen=True)
class ProgramOutcome:
    outcome: Outcome
    # The kernel that it stopped in, and the number of that launch.
    stopped_at: tuple[str, int] | None = None
    captured: CpuRun | None = None


@dataclass(frozen=True)
class ReferenceCall:
    """`job` is a slice of the function. `pieces` are the bytes of its arguments, and room for its results."""

    job: CompileJob
    pieces: tuple[bytes, ...]
    calls: int
    files: tuple[str, ...]
    seconds: float
    memory_bytes: int


@dataclass(frozen=True)
class ReferenceOutcome:
    pieces: tuple[bytes, ...] = ()
    fault: Fault | None = None


CALL_REFERENCE = Method("warplens.worker.programs.reference:call_reference", ReferenceCall, ReferenceOutcome)
SIMULATE_PROGRAM = Method("warplens.worker.programs.session:simulate_program", CpuProgram, ProgramOutcome)
