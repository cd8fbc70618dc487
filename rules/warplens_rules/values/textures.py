"""What a texture object stands for."""

from __future__ import annotations

from dataclasses import dataclass

from warplens_rules.model.types import Type
from warplens_rules.values.memory import Memory


@dataclass(frozen=True)
class Texture:
    memory: Memory
    # A number, or a vector of 2 or 4.
    element: Type
    # For each axis: its length in elements, and the bytes from one element to the next.
    sizes: tuple[int, ...]
    steps: tuple[int, ...]
    offset: int = 0
    # For each axis: `clamp`, `border`, `wrap` or `mirror`.
    modes: tuple[str, ...] = ("clamp",) * 3
    is_linear: bool = False
    # Whether coordinates run from 0 to 1, and whether integers are read as floats up to 1.
    is_normalised: bool = False
    reads_normalised: bool = False
