"""What a run worker is asked and what it answers, as plain data that can travel to another machine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from warplens.worker.compiling.job import CompileJob
from warplens.worker.protocol import Method
from warplens_rules.checks.finding import Finding
from warplens_rules.syntax.build_options import BuildOptions

Shape: TypeAlias = tuple[int, int, int]
Severity: TypeAlias = Literal["error", "warning", "information"]

# The progress report that starts the clock of the user's time limit; any other report stops it.
RUNNING = "Running"
OUTPUT_LIMIT = 64 * 1024


@dataclass(frozen=True)
class Scalar:
    """One number inside an element. `kind` is a numpy type name, "bfloat16", "e4m3" or "e5m2"."""

    field: str
    kind: str
    offset: int


@dataclass(frozen=True)
class Layout:
    """The element type of a buffer."""

    name: str
    size: int
    scalars: tuple[Scalar, ...]


@dataclass(frozen=True)
class Buffer:
    """Workers fill buffers themselves, so that only literal and loaded `data` has to travel."""

    name: str
    layout: Layout
    count: int
    fill: Literal["zeros", "ones", "iota", "random", "empty", "data"]
    data: bytes = b""
    seed: int = 0
    read_only: bool = False
    # Whether it is a `__constant__` or `__device__` variable.
    is_symbol: bool = False
    # The length of a row, when the buffer is to be pictured in two dimensions.
    columns: int | None = None

    @property
    def size(self) -> int:
        return self.count * self.layout.size


@dataclass(frozen=True)
class Launch:
    """The arguments come twice. `arguments` has a number, a buffer's name or a list of those for each
    parameter. `packed` is the same as the GPU takes it, less the addresses that `pointers` places.

    In a launch that a program made, a pointer into the middle of a buffer has a `buffer` and an `offset`.
    """

    grid: Shape
    block: Shape
    shared_bytes: int
    buffers: tuple[Buffer, ...]
    arguments: tuple[Any, ...]
    packed: bytes
    pointers: tuple[tuple[int, str], ...]
    # The buffers to send back whole.
    fetch: tuple[str, ...] = ()
    # From each pointer that shares another's buffer to that buffer's name.
    aliases: dict[str, str] = field(default_factory=dict)
    # For each buffer behind a texture object: its element's type, and the length of each axis.
    textures: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    # Where in `packed` each parameter starts, and each tensor map, which is still in our own layout there.
    starts: tuple[int, ...] = ()
    tensor_maps: tuple[int, ...] = ()


@dataclass(frozen=True)
class Picture:
    """Row by row, each cell's least and greatest value as float32, and one of the marks below."""

    width: int
    height: int
    is_plot: bool
    low: bytes
    high: bytes
    marks: bytes


PLAIN, UNWRITTEN, NOT_FINITE = range(3)


@dataclass(frozen=True)
class Summary:
    """The range and the sum leave out NaN and what was never written; in `head` the latter is None."""

    name: str
    type: str
    count: int
    head: tuple[Any, ...]
    min: Any
    max: Any
    sum: Any
    nan: int
    unwritten: int
    # The first stretches of written elements, ends included, when some are not.
    written: tuple[tuple[int, int], ...]
    changed: int
    picture: Picture | None = None
    data: bytes | None = None


@dataclass(frozen=True)
class Fault:
    """`kind` is the run's status. `places` are paths and lines from 1: the line at fault comes first."""

    kind: str
    message: str
    places: tuple[tuple[str, int], ...] = ()
    severity: Severity = "error"
    # The offsets of the text at fault, when known.
    extent: tuple[int, int] | None = None


@dataclass(frozen=True)
class Timing:
    """In milliseconds. The spread is from the 10th to the 90th percentile."""

    median: float
    low: float
    high: float
    launches: int


@dataclass(frozen=True)
class Outcome:
    device: str = ""
    compiler: str = ""
    buffers: tuple[Summary, ...] = ()
    output: str = ""
    timing: Timing | None = None
    faults: tuple[Fault, ...] = ()
    # Whether the worker has to be replaced, as after a fault that spoils its GPU context.
    poisoned: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class GpuRun:
    """The first of `jobs` that compiles and loads is run, built for the GPU unless `keep_arch` is set."""

    jobs: tuple[CompileJob, ...]
    keep_arch: bool
    launch: Launch
    gpu_index: int = 0


@dataclass(frozen=True)
class CpuRun:
    """`files` are the sources as the editor has them. The kernel's name starts at `kernel_offset`."""

    path: str
    kernel_offset: int
    template_arguments: tuple[str, ...]
    launch: Launch
    build: BuildOptions
    arch: str
    files: dict[str, str]
    seconds: float = 0
    # The ways to its PTX, the quickest first.
    jobs: tuple[CompileJob, ...] = ()
    # One route alone is for holding it to the other.
    route: Literal["both", "source", "ptx"] = "both"


@dataclass(frozen=True)
class DeepCheck:
    """Of one kernel, with fields as in `CpuRun`. `jobs` are by the template arguments of its launches."""

    path: str
    kernel_offset: int
    jobs: tuple[tuple[tuple[str, ...], tuple[CompileJob, ...]], ...]
    build: BuildOptions
    arch: str
    block: Shape | None
    grid: Shape | None
    toolkit: tuple[int, int]
    files: dict[str, str]
    rules: tuple[str, ...]
    memory_bytes: int


@dataclass(frozen=True)
class DeepOutcome:
    """`findings` are those that the PTX adds. `obstacle` is a clause that says why it was not run."""

    findings: tuple[Finding, ...] = ()
    obstacle: str | None = None


@dataclass(frozen=True)
class ProgramRun:
    job: CompileJob
    keep_arch: bool
    sanitize: bool
    seconds: float
    # The program's other source files.
    others: tuple[CompileJob, ...] = ()
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class GpuQuery:
    index: int = 0


@dataclass(frozen=True)
class Gpu:
    """`missing` says what is lacking and how to get it, and then there is no `name`."""

    name: str = ""
    arch: str = ""
    missing: str | None = None
    # Whether there may be a GPU all the same, which a program could use.
    lacks_only_pycuda: bool = False


FIND_GPU = Method("warplens.worker.running.gpu:find_gpu", GpuQuery, Gpu)
RUN_ON_GPU = Method("warplens.worker.running.gpu_run:run_on_gpu", GpuRun, Outcome)
RUN_ON_CPU = Method("warplens.worker.running.cpu_run:run_on_cpu", CpuRun, Outcome)
CHECK_DEEPLY = Method("warplens.worker.running.deep_check:check_deeply", DeepCheck, DeepOutcome)
SANITIZE = Method("warplens.worker.running.sanitized_run:sanitize", GpuRun, Outcome)
RUN_PROGRAM = Method("warplens.worker.running.program_run:run_program", ProgramRun, Outcome)
