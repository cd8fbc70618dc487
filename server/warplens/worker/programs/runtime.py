"""The state of one program's runtime, and the way from a call to the function that answers it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias, TypeVar

from warplens.worker.programs.binary import Binary
from warplens.worker.programs.building import Built
from warplens.worker.programs.code import DeviceCode
from warplens.worker.programs.errors import Code, Failed, Lacking
from warplens.worker.programs.job import CpuProgram, Stopped
from warplens.worker.programs.memory import BadHostMemory, Block, Memory
from warplens.worker.programs.process import Message, Process, Verb
from warplens.worker.programs.streams import Operation, Stream, Streams, Unordered
from warplens.worker.running.job import Fault
from warplens_rules.analysis.programs.gpu import SimulatedGpu
from warplens_rules.analysis.programs.memory import Allocation, Touch
from warplens_rules.model.architectures import architecture

# A parameter with this annotation has 32 bits and a sign; any other is a pointer or a size.
Int: TypeAlias = int
Handler = TypeVar("Handler", bound=Callable[..., int | None])
T = TypeVar("T")

_HANDLERS: dict[str, tuple[Callable[..., int | None], bool]] = {}
_MOST_ERRORS = 20


def answers(names: str, *, always: bool = False) -> Callable[[Handler], Handler]:
    """Enters a function of the runtime. It takes the `Runtime` and the call's leading arguments.

    Unless it runs `always`, an error that has spoiled the context is returned in its place.
    """

    def enter(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(names.split(), (handler, always)))
        return handler

    return enter


@dataclass
class Error:
    """One that a call has returned. It is seen once the program has asked for it, or for its text."""

    call: Message
    failure: Failed
    is_seen: bool = False


class Runtime:
    def __init__(self, request: CpuProgram, built: Built, gpu: SimulatedGpu, files: dict[str, str]) -> None:
        self.request, self.gpu, self.files = request, gpu, files
        self.architecture = architecture(built.arch)
        self.binary = Binary(built.executable, files)
        self.memory, self.streams = Memory(gpu, request.memory_bytes), Streams()
        self.code = DeviceCode(request, built, gpu, self.memory, self.binary)
        self.call = Message("", 0, (), ())
        self._results: list[int] = []
        self.errors: list[Error] = []
        self.last_errors: dict[int, int] = {}
        self.sticky: Code | None = None
        # The faults that the program went on after, and what may explain it if it fails.
        self.faults: list[Fault] = []
        self.hints: list[tuple[str, Sequence[int]]] = []
        self.notes: dict[str, None] = {}
        self.stopped_at: tuple[str, int] | None = None
        # The call of `exit`, if it came to that.
        self.exit: Message | None = None
        # What kernels have printed since the host last waited.
        self.unprinted = ""
        # Events, graphs and the like by their handles, and the settings of the device by their names.
        self.objects: dict[object, Any] = {}
        self.settings: dict[object, int] = {}
        self.handles = count(1 << 12, 16)
        self.process = Process(built.executable, request, self.memory.file, self._serve)
        self.memory.process = self.streams.process = self.process

    def _serve(self, call: Message) -> None:
        outer = self.call, self._results
        self.call, self._results = call, []
        try:
            returned = self._answer(call)
            self.streams.guard()
        except Lacking as what:
            raise self.stop("unsupported", f"A run on the CPU does not have {what}.") from None
        except BadHostMemory as bad:
            raise self._bad_host_memory(bad) from None
        except Unordered as race:
            raise self._race(race) from None
        self.process.finish_call(returned, self._results)
        self.call, self._results = outer

    def _answer(self, call: Message) -> int:
        if call.name not in _HANDLERS:
            raise Lacking(f"`{call.name}`")
        handler, always = _HANDLERS[call.name]
        if self.sticky and not always:
            self.print_pending()
            return self.sticky
        kinds = [kind for name, kind in handler.__annotations__.items() if name != "return"][1:]
        values = [_signed(x) if kind == "Int" else x for kind, x in zip(kinds, call.values, strict=False)]
        try:
            return handler(self, *values) or 0
        except Failed as failure:
            self.last_errors[call.thread] = failure.code
            if len(self.errors) < _MOST_ERRORS:
                self.errors.append(Error(call, failure))
            return failure.code

    # For the functions

    def give(self, address: int, value: int, size: int = 8) -> None:
        """Stores one of up to four results."""
        if not address:
            raise Failed(Code.INVALID_VALUE, "it is given a null pointer for its result")
        self._results += (address, size, value)

    def give_handle(self, address: int, made: object) -> None:
        self.give(address, handle := next(self.handles))
        self.objects[handle] = made

    def behind(self, handle: int, kind: type[T]) -> T:
        if not isinstance(found := self.objects.get(handle), kind):
            raise Failed(
                Code.INVALID_HANDLE, f"its {kind.__name__.lower()} was never created, or has been destroyed"
            )
        return found

    def issue(self, stream: Stream, name: str, run: Callable[[], Sequence[Touch]]) -> None:
        self.streams.issue(stream, Operation(name, self.call.frames, run))

    def wait(self, stream: Stream | None = None) -> None:
        """The host waits for a stream, or for all."""
        if stream and stream.captured is not None:
            raise Failed(Code.CAPTURE_UNSUPPORTED, "its stream is being captured")
        self.streams.wait(self.streams.before(stream) if stream else None)
        self.print_pending()

    def print_pending(self) -> None:
        if text := self.unprinted:
            self.unprinted = ""
            self.memory.hand_over(text.encode(), lambda size: self.process.order(Verb.PRINT, 0, size))

    # Faults

    def stop(self, kind: str, message: str) -> Stopped:
        """At the call that is being answered."""
        return Stopped(Fault(kind, message, self.binary.places(self.call.frames)))

    def described(self, block: Block) -> str:
        """`the 400 bytes of device memory from main.cu:7`."""
        if block.allocation.symbol:
            return f"the {block.size} bytes of `{block.allocation.symbol}`"
        kind = "device" if block.kind == "array" else block.kind
        return f"the {block.size} bytes of {kind} memory from {self.binary.where(block.made)}"

    def block_of(self, allocation: Allocation) -> Block:
        block = self.memory.registered.get(allocation.base) or self.memory.near(allocation.base)
        assert block
        return block

    def _bad_host_memory(self, bad: BadHostMemory) -> Stopped:
        if bad.size is None:
            return self.stop(
                "fault",
                f"`{self.call.name}` goes through the host address {bad.address:#x}, "
                "and runs into memory that the program does not have.",
            )
        return self.stop(
            "out-of-bounds",
            f"`{self.call.name}` goes past the end of a host buffer that has only {bad.size} bytes.",
        )

    def _race(self, race: Unordered) -> Stopped:
        earlier, place = (
            race.earlier.operation,
            f"byte {race.offset} of {self.described(self.block_of(race.touch.allocation))}",
        )
        doing = "writing" if race.touch.writes else "reading"
        other = f"{earlier.name} on {self.binary.where(earlier.frames)} may still be {doing} it"
        if self.call.name == "signal":
            return self.stop(
                "race",
                f"The host {'writes' if race.writes else 'uses'} {place} while {other}. "
                "Wait for that first, as with `cudaDeviceSynchronize`.",
            )
        return self.stop(
            "race",
            f"This {'writes' if race.writes else 'reads'} {place} while {other} in another stream. "
            "No event or wait orders the two.",
        )


def _signed(value: int) -> int:
    return (value & 0xFFFFFFFF) - (value & 0x80000000) * 2
