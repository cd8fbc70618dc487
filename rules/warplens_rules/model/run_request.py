"""What a `// warplens: run` comment asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from warplens_rules.syntax.span import Span

Shape: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class BufferRequest:
    """`count` is in elements, and None for `load`, whose file only a run may open.

    No comment can ask for `host`, which holds `data` that the host code wrote and then zeros.
    A `formula` applies an `operation`, which is an operator or a function, to numbers and other buffers.
    """

    fill: Literal["zeros", "ones", "iota", "random", "empty", "load", "host", "formula"]
    count: int | None
    file: str | None = None
    data: bytes = b""
    operation: str = ""
    operands: tuple[int | float | BufferRequest, ...] = ()
    # How many operations it takes, with those of its operands.
    steps: int = 0


# A tuple is `{...}`: a buffer's elements for a pointer, the fields in order for a struct or a vector type.
ArgumentRequest: TypeAlias = "int | float | BufferRequest | tuple[ArgumentRequest, ...]"


@dataclass(frozen=True)
class RunRequest:
    """`arguments` are by name: parameters, `__constant__` or `__device__` variables, and helper values."""

    span: Span | None
    template_arguments: tuple[str, ...]
    grid: Shape
    block: Shape
    shared_bytes: int
    arguments: dict[str, ArgumentRequest]
