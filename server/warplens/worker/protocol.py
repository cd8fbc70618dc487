"""The wire between a client and a worker: one JSON object a line.

The worker speaks first, with a greeting. Each request is acknowledged, and then answered by any number of
`progress` and `output` lines and one `result` or `error`. Lines that are not ours, such as login banners, are
skipped.
"""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from cattrs import Converter

Request = TypeVar("Request")
Result = TypeVar("Result")

_MARK = b'{"warplens": '


@dataclass(frozen=True)
class Method(Generic[Request, Result]):
    """A function that a worker runs. `handler` is `module:function`, and only the worker imports it.

    Requests and results are dataclasses of JSON's types, tuples and bytes.
    """

    handler: str
    request: type[Request]
    result: type[Result]


class WorkerError(Exception):
    """A request got no result; `str()` is the message for the user. A handler raises it to refuse one."""


class WorkerUnavailable(WorkerError):
    """No worker could be started or reached."""


class WorkerDied(WorkerError):
    """The worker ended, or its connection broke, during the request."""


class WorkerTimeout(WorkerError):
    """The request ran past its time limit, and the worker was ended."""


class WorkerCancelled(WorkerError):
    """The caller cancelled the request."""


def encode(kind: str, value: object = None) -> bytes:
    # The first line end closes whatever a login script left unfinished.
    return b"\n" + json.dumps({"warplens": kind, "value": value}).encode() + b"\n"


def decode(line: bytes) -> tuple[str, Any] | None:
    """None for a line that is not ours, or that a dying worker cut short."""
    if not line.startswith(_MARK):
        return None
    try:
        message = json.loads(line)
    except ValueError:
        return None
    return message["warplens"], message["value"]


@cache
def converter() -> Converter:
    from cattrs.preconf.json import make_converter

    made = make_converter()
    made.register_unstructure_hook(bytes, lambda data: base64.b64encode(data).decode())
    made.register_structure_hook(bytes, lambda text, _: base64.b64decode(text))
    made.register_unstructure_hook(Span, lambda span: span[:3])
    made.register_structure_hook(Span, lambda place, _: Span(*place))
    return made


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("warplens")
