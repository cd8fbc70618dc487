"""Answers the client's requests, and tells it where each move has led."""

from __future__ import annotations

import time
import traceback
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from warplens.debug.breakpoints import Asked, Breakpoints
from warplens.debug.configuration import configuration
from warplens.debug.console import Console
from warplens.debug.inspection import Client, Inspection, Json
from warplens.debug.session import Session
from warplens.debug.targets import Target
from warplens.debug.wire import Refused, Request, Wire, field, required
from warplens.run.results import CannotRun
from warplens.run.runner import Watch
from warplens.worker.protocol import WorkerCancelled
from warplens_rules.analysis.debugging.recordings import CannotShow, Debugger, Failure, Stop
from warplens_rules.syntax.limits import Refusal

_CAPABILITIES = dict.fromkeys(
    (
        "supportsConfigurationDoneRequest",
        "supportsConditionalBreakpoints",
        "supportsLogPoints",
        "supportsEvaluateForHovers",
        "supportsStepBack",
        "supportsRestartRequest",
        "supportsTerminateRequest",
        "supportsExceptionInfoRequest",
    ),
    True,
)
_MOVES: dict[str, Callable[[Debugger], Stop]] = {
    "continue": Debugger.resume,
    "next": Debugger.step_over,
    "stepIn": Debugger.step_in,
    "stepOut": Debugger.step_out,
    "stepBack": Debugger.step_back,
    "reverseContinue": Debugger.reverse,
}
_ENDINGS = ("disconnect", "terminate", "restart")
_SECONDS_BETWEEN_LOOKS = 0.05
_FOR_THE_USER = (Refused, CannotShow, CannotRun, Refusal)
_NO_MEMORY = "The buffers of this launch do not fit into memory."


class _Interrupted(BaseException):
    """Ends a move or a search. `is_pause` unless the session is to end too."""

    def __init__(self, is_pause: bool) -> None:
        self.is_pause = is_pause


def serve() -> int:
    _Adapter(Wire()).serve()
    return 0


class _Adapter:
    def __init__(self, wire: Wire) -> None:
        self._wire, self._client, self._breakpoints = wire, Client(), Breakpoints()
        # The requests that came during a search, and wait for its end.
        self._held: deque[Request | None] = deque()
        self._launched: Json = {}
        self._live: tuple[Session, Inspection] | None = None
        self._is_configured = self._is_stopped = self._has_stopped = self._is_moving = False
        self._failure: Failure | None = None
        # How much of the kernel's output the client has. Running again prints nothing twice.
        self._printed = 0
        self._next_look = 0.0
        # What follows the answer to the request at hand.
        self._then: Callable[[], None] | None = None
        self._handlers: dict[str, Callable[[Json], Json | None]] = {
            "initialize": self._initialize,
            "launch": self._launch,
            "restart": lambda given: self._launch(field(given, "arguments", dict) or self._launched),
            "configurationDone": self._configuration_done,
            "setBreakpoints": self._set_breakpoints,
            "setExceptionBreakpoints": lambda _: None,
            "threads": lambda _: self._live[1].threads() if self._live else {"threads": []},
            "stackTrace": lambda given: self._paused()[1].stack_trace(given),
            "scopes": lambda given: self._paused()[1].scopes(given),
            "variables": lambda given: self._paused()[1].variables(given),
            "evaluate": self._evaluate,
            "exceptionInfo": self._exception_info,
            "pause": lambda _: None,
            "terminate": self._terminate,
            "disconnect": lambda _: None,
            **{name: partial(self._step, name) for name in _MOVES},
        }

    def serve(self) -> None:
        while request := self._held.popleft() if self._held else self._wire.requests.get():
            self._handle(request)

    def _handle(self, request: Request) -> None:
        shows = request.command in ("launch", "restart", "attach")
        try:
            if request.command not in self._handlers:
                raise Refused(f"Warplens's debugger does not take `{request.command}` requests.")
            self._wire.answer(request, self._handlers[request.command](request.arguments))
        except _FOR_THE_USER as error:
            self._wire.refuse(request, str(error), shows=shows)
        except (_Interrupted, WorkerCancelled):
            self._wire.refuse(request, "cancelled")
        except MemoryError:
            self._wire.refuse(request, _NO_MEMORY, shows=shows)
        except Exception as error:
            self._wire.refuse(request, _crashed(error), shows=shows)
        then, self._then = self._then, None
        if then:
            then()

    def _attend(self) -> None:
        """Between two statements of a run."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        self._pass_output()
        while not self._wire.requests.empty():
            request = self._wire.requests.get()
            if request is None or request.command in _ENDINGS:
                self._held.append(request)
                raise _Interrupted(is_pause=False)
            if request.command == "pause":
                self._wire.answer(request)
                raise _Interrupted(is_pause=True)
            if self._is_moving:
                self._handle(request)
            else:
                self._held.append(request)

    # The session's life

    def _initialize(self, arguments: Json) -> Json:
        line, column = (arguments.get(name) is not False for name in ("linesStartAt1", "columnsStartAt1"))
        self._client = Client(int(line), int(column), arguments.get("pathFormat") == "uri")
        self._then = lambda: self._wire.event("initialized")
        return _CAPABILITIES

    def _launch(self, arguments: Json) -> None:
        """A restart that fails ends the session."""
        if self._live:
            self._live[0].debugger.close()
            self._then = lambda: self._wire.event("terminated")
        self._live, self._is_stopped, self._printed = None, False, 0
        target = Target(configuration(arguments), Watch(lambda: self._wire.is_closing, output=self._print))
        session = Session(target, self._attend, self._tell)
        self._launched, self._live = arguments, (session, Inspection(session, self._client))
        self._then = self._start

    def _configuration_done(self, _: Json) -> None:
        if not self._is_configured:
            self._is_configured, self._then = True, self._start

    def _start(self) -> None:
        if self._live is None:
            return
        for changed in self._breakpoints.place_all(self._live[0].target):
            self._wire.event("breakpoint", reason="changed", breakpoint=self._breakpoint(changed))
        if self._is_configured:
            self._arm()
            self._move(self._live[0].open, announces=self._has_stopped)

    def _terminate(self, _: Json) -> None:
        self._live, self._is_stopped, self._then = None, False, lambda: self._wire.event("terminated")

    def _paused(self) -> tuple[Session, Inspection]:
        if self._live is None or not self._is_stopped:
            raise Refused(
                "The kernel is running; pause it first." if self._is_moving else "No kernel is paused."
            )
        return self._live

    # Breakpoints

    def _set_breakpoints(self, arguments: Json) -> Json:
        path = required(required(arguments, "source", dict), "path", str)
        path = url2pathname(urlparse(path).path) if self._client.takes_uris else path
        given = field(arguments, "breakpoints", list)
        given = [{"line": line} for line in field(arguments, "lines", list) or ()] if given is None else given
        if not all(isinstance(each, dict) for each in given):
            raise Refused("Each breakpoint has to be an object with a `line`.")
        wanted = [
            (
                required(each, "line", int) - self._client.first_line,
                field(each, "condition", str),
                field(each, "logMessage", str),
            )
            for each in given
        ]
        asked = self._breakpoints.set(path, wanted, self._live and self._live[0].target)
        self._arm()
        return {"breakpoints": [self._breakpoint(each) for each in asked]}

    def _breakpoint(self, asked: Asked) -> Json:
        why_not = {"message": asked.why_not, "reason": "failed"} if asked.why_not else {}
        return {
            "id": asked.id,
            "verified": not why_not,
            "line": asked.line + self._client.first_line,
            **why_not,
        }

    def _arm(self) -> None:
        if self._live and not self._live[0].target.configuration.never_stops:
            self._live[0].debugger.breakpoints.by_line = self._breakpoints.by_line()

    # Moving

    def _step(self, command: str, arguments: Json) -> Json | None:
        session, inspection = self._paused()
        thread = inspection.thread_in(arguments)
        session.debugger.check(thread)
        if session.debugger.run.position_of(thread):
            session.debugger.focus = thread
        elif command not in ("continue", "reverseContinue"):
            self._then = lambda: self._move(lambda: session.debugger.choose(thread))
            return None
        self._then = lambda: self._move(lambda: _MOVES[command](session.debugger))
        return {"allThreadsContinued": True} if command == "continue" else None

    def _evaluate(self, arguments: Json) -> Json:
        session, inspection = self._paused()
        thread, view = inspection.frame_in(arguments)
        text, context = required(arguments, "expression", str), field(arguments, "context", str)
        item, move = Console(session, thread, view).evaluate(text, context)
        if move:
            session.debugger.focus = thread
            self._then = lambda: self._move(move, announces=True)
        return {"result": item.text, **inspection.described(item)}

    def _move(self, move: Callable[[], Stop], *, announces: bool = False) -> None:
        """It `announces` a move that the client does not know to be one."""
        assert self._live is not None
        session, inspection = self._live
        if announces:
            self._wire.event(
                "continued", threadId=inspection.id_of(session.debugger.focus), allThreadsContinued=True
            )
        self._is_stopped, self._is_moving = False, True
        # A request that was sent just before a short step's end is answered after it.
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        inspection.forget()
        try:
            stop = self._stop_after(session, move)
        except MemoryError:
            stop = Stop("end", Failure("failed", _NO_MEMORY))
        except Exception as error:
            stop = Stop("end", Failure("failed", _crashed(error)))
        finally:
            self._is_moving = False
        if stop is not None:
            self._report(session, inspection, stop)

    def _stop_after(self, session: Session, move: Callable[[], Stop]) -> Stop | None:
        """None if the session is ending."""
        while True:
            try:
                stop = session.judged(move())
            except CannotShow as error:
                self._tell(str(error))
                move = session.debugger.paused
            except WorkerCancelled:
                return None
            except _Interrupted as interruption:
                if not interruption.is_pause:
                    return None
                move = session.debugger.paused
            else:
                is_passed = session.target.configuration.never_stops and stop.reason == "exception"
                return stop._replace(reason="end") if is_passed else stop

    def _report(self, session: Session, inspection: Inspection, stop: Stop) -> None:
        self._pass_output()
        failure = self._failure = stop.failure
        if failure:
            self._tell(failure.message, "stderr")
        if stop.reason == "end":
            name = session.target.recording.launch.kernel.name
            self._tell(f"`{name}` has {'failed' if failure else 'ended'}.")
            self._live = None
            self._wire.event("exited", exitCode=int(bool(failure)))
            self._wire.event("terminated")
            return
        details: dict[str, Any] = {"hitBreakpointIds": [stop.breakpoint]} if stop.breakpoint else {}
        if failure:
            details |= {"description": f"Paused before the fault ({failure.kind})", "text": failure.message}
        self._is_stopped = self._has_stopped = True
        thread = inspection.id_of(session.debugger.focus)
        self._wire.event("stopped", reason=stop.reason, threadId=thread, allThreadsStopped=True, **details)

    def _exception_info(self, _: Json) -> Json:
        self._paused()
        if self._failure is None:
            raise Refused("The kernel is not paused at a fault.")
        return {
            "exceptionId": self._failure.kind,
            "description": self._failure.message,
            "breakMode": "always",
        }

    # Output

    def _tell(self, text: str, category: str = "console") -> None:
        self._pass_output()
        self._wire.event("output", category=category, output=text + "\n")

    def _pass_output(self) -> None:
        output = self._live[0].debugger.run.device.output if self._live else ""
        if len(output) > self._printed:
            self._print(output[self._printed :])
            self._printed = len(output)

    def _print(self, output: str) -> None:
        self._wire.event("output", category="stdout", output=output)


def _crashed(error: Exception) -> str:
    traceback.print_exc()
    return f"An internal error, which is a bug in Warplens: {type(error).__name__}: {error}"
