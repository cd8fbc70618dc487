"""The protocol's messages on standard input and output."""

from __future__ import annotations

import json
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")
_LONGEST_MESSAGE = 1 << 24
# Once the client has left, work that can't be interrupted gets this long.
_GRACE_SECONDS = 5
_KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


class Refused(Exception):
    """Fails the request. `str()` is the message for the user."""


def field(arguments: dict[str, Any], name: str, kind: type[T]) -> T | None:
    """Emacs sends `false` for what is not set."""
    value = arguments.get(name)
    if value is None or (value is False and kind is not bool):
        return None
    if type(value) is not kind:
        raise Refused(f"`{name}` has to be {_KINDS[kind]}, not {json.dumps(value)[:80]}.")
    return value


def required(arguments: dict[str, Any], name: str, kind: type[T]) -> T:
    if (value := field(arguments, name, kind)) is None:
        raise Refused(f"`{name}` is missing.")
    return value


@dataclass
class Request:
    seq: int
    command: str
    arguments: dict[str, Any]


class Wire:
    """`requests` ends with None."""

    def __init__(self) -> None:
        # Anything else that is printed, here or in a child process, would corrupt the protocol.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self.is_closing = False
        self._seq = 0
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, args=(os.fdopen(os.dup(0), "rb"),), daemon=True).start()

    def answer(self, request: Request, body: dict[str, Any] | None = None) -> None:
        self._respond(request, success=True, body=body or {})

    def refuse(self, request: Request, message: str, *, shows: bool = False) -> None:
        # VS Code turns `[text](command:...)` into a link that runs the command, and fills in `{name}`.
        text = message.replace("](", "] (")
        error = (
            {"id": 1, "format": "{text}", "variables": {"text": text}}
            if "{" in text
            else {"id": 1, "format": text}
        )
        self._respond(request, success=False, message=text, body={"error": error | {"showUser": shows}})

    def event(self, name: str, **body: object) -> None:
        self._send(type="event", event=name, body=body)

    def _respond(self, request: Request, **fields: object) -> None:
        self._send(type="response", request_seq=request.seq, command=request.command, **fields)

    def _send(self, **message: object) -> None:
        with self._sending, suppress(OSError):
            self._seq += 1
            data = json.dumps({"seq": self._seq, **message}).encode()
            self._output.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
            self._output.flush()

    def _listen(self, stream: BinaryIO) -> None:
        last = None
        try:
            while (last is None or last.command != "disconnect") and (data := _frame(stream)) is not None:
                if last := _request(data):
                    self.requests.put(last)
        except (ValueError, OSError) as error:
            print(f"warplens debug: the input is not the Debug Adapter Protocol: {error}", file=sys.stderr)
        self.requests.put(None)
        self.is_closing = True
        time.sleep(_GRACE_SECONDS)
        if last and last.command == "disconnect":
            self.answer(last)
        # A worker ends when its input closes.
        os._exit(0)


def _frame(stream: BinaryIO) -> bytes | None:
    length = None
    while (line := stream.readline(1024)).strip():
        name, colon, value = line.partition(b":")
        if not colon:
            raise ValueError("expected a header")
        length = int(value) if name.strip().lower() == b"content-length" else length
    if not line:
        return None
    if length is None or not 0 <= length <= _LONGEST_MESSAGE:
        raise ValueError(f"a message needs a Content-Length of up to {_LONGEST_MESSAGE >> 20} MiB")
    return stream.read(length)


def _request(data: bytes) -> Request | None:
    """What is no request can't be answered, and the next message may be sound."""
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        message = None
    match message:
        case {"type": "request", "seq": int(seq), "command": str(command)}:
            arguments = message.get("arguments")
            return Request(seq, command, arguments if isinstance(arguments, dict) else {})
    print("warplens debug: a message that is no request was passed over", file=sys.stderr)
    return None
