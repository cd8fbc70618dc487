"""A launch in plain terms, for those who compile, run or display it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from warplens_rules.model.ir import Function, Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import Type


@dataclass(frozen=True)
class BufferView:
    """`size` is the bytes from the pointer to the end of its allocation, when known."""

    size: int | None
    # What the launch may do with it.
    reads: bool = True
    writes: bool = True
    # What the host code wrote there, without the zeros at its end; None when that is not known.
    contents: bytes | None = None


# None is unknown, and a null pointer is 0. A struct is its fields in order, an array its elements.
ArgumentView: TypeAlias = "int | float | BufferView | tuple[ArgumentView, ...] | None"


@dataclass(frozen=True)
class ParameterView:
    name: str
    type: Type
    # Whether it points to const.
    read_only: bool


@dataclass(frozen=True)
class LaunchView:
    """`node` is the launch in the source, and None for one from a comment or made up for a lone kernel."""

    kernel: Function
    node: Node | None
    # As C++ text, defaults included; None when one could not be resolved.
    template_arguments: tuple[str, ...] | None
    grid: Shape | None
    block: Shape | None
    shared_bytes: int | None
    parameters: tuple[ParameterView, ...]
    arguments: tuple[ArgumentView, ...]
    # Whether the grid, and the block, follow from the source alone rather than from sampled inputs.
    grid_is_fixed: bool
    block_is_fixed: bool
    # What the host code wrote to `__constant__` and `__device__` variables, by name.
    symbols: dict[str, BufferView] = field(default_factory=dict, compare=False)
    # The parameters whose numbers, or whose buffer's size, do not follow from the source.
    made_up: tuple[str, ...] = ()
