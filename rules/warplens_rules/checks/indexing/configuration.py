"""Gives terms their values for one launch: as numbers, or for many threads at once."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.checks.evidence import related
from warplens_rules.checks.finding import Fix, Severity
from warplens_rules.checks.rule import Problem
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import LONG
from warplens_rules.values.conversions import wrapped
from warplens_rules.values.terms import COORDINATES, Term, built_in

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# These agree with C++ for operands that are not negative.
_EXACT: dict[str, Callable[..., Any]] = {
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    # A negative left side may be a wrapped unsigned one, which fails the test.
    "<": lambda left, right: (left < right) & (left >= 0),
    "<=": lambda left, right: (left <= right) & (left >= 0),
    "&&": lambda *tests: reduce(np.logical_and, tests, True),
    "||": lambda *tests: reduce(np.logical_or, tests, False),
    "?": np.where,
    "min": np.minimum,
    "max": np.maximum,
}
# Loops are taken to run for as long as a witness needs.
_ROUNDS = 1 << 31
_LARGEST = 1 << 40


@dataclass(frozen=True)
class Configuration:
    """`launch` is None for a shape that we made up. `arguments` may be samples."""

    analysis: Analysis
    kernel: ir.Function
    grid: Shape
    block: Shape
    launch: LaunchView | None = None
    arguments: Mapping[str, object] = field(default_factory=dict)

    @property
    def block_is_fixed(self) -> bool:
        return bool(self.launch and self.launch.block_is_fixed and self.launch.template_arguments is not None)

    def __str__(self) -> str:
        grid, block = (shape_text(each) for each in (self.grid, self.block))
        return f"with{'' if self.launch else ', say,'} a grid of {grid} and blocks of {block}"

    def problem(
        self, severity: Severity, node: ir.Node, message: str, mended: tuple[Fix, ...] = ()
    ) -> Problem:
        launch = related(self.analysis, self.launch.node if self.launch else None, "launched here")
        return Problem(severity, self.analysis.span(node), message, launch, mended, (self.kernel,))

    def size(self, size: Term) -> int:
        return (self.block if size.label.startswith("block") else self.grid)["xyz".index(axis_of(size))]

    def extent(self, coordinate: Term) -> int:
        return _ROUNDS if coordinate.op == "round" else self.size(extent_of(coordinate))

    def number(self, value: Term, arguments: bool = False) -> int | None:
        """That of a uniform term. Arguments count only on request."""
        threads = Threads(self, {}, arguments)
        return int(threads.values(value)) if value.is_uniform and threads.knows(value) else None


def axis_of(symbol: Term) -> str:
    return str(symbol.label[-1])


def extent_of(coordinate: Term) -> Term:
    return built_in("blockDim" if coordinate.op == "thread" else "gridDim", axis_of(coordinate))


def shape_text(shape: Shape) -> str:
    x, y, z = shape
    return " x ".join(map(str, shape if z > 1 else (x, y) if y > 1 else (x,)))


class Threads:
    """Values of normal terms for the threads whose coordinates are given; any other coordinate is 0.

    What is not known gets a stand-in that is equal for two threads only if the true values must be.
    """

    def __init__(
        self, configuration: Configuration, coordinates: Mapping[Term, Any], arguments: bool
    ) -> None:
        self._configuration, self._coordinates = configuration, coordinates
        self._arguments = configuration.arguments if arguments else {}
        self._found: dict[Term, tuple[Any, bool]] = {}

    def knows(self, value: Term) -> bool:
        return self._evaluated(value)[1]

    def values(self, value: Term) -> Any:
        return self._evaluated(value)[0]

    def _evaluated(self, value: Term) -> tuple[Any, bool]:
        if value not in self._found:
            with np.errstate(all="ignore"):
                data, is_known = self._computed(value)
            self._found[value] = np.asarray(data, np.int64), is_known
        return self._found[value]

    def _computed(self, value: Term) -> tuple[Any, bool]:
        op, operands = value.op, value.operands
        if op in COORDINATES or op == "size":
            return self._configuration.size(value) if op == "size" else self._coordinates.get(value, 0), True
        given = self._arguments.get(value.label) if op == "parameter" else value.number
        if isinstance(given, int) and abs(given) < _LARGEST:
            return given, True
        if op == "carried" and operands[1] not in self._coordinates:
            return self._evaluated(operands[0])
        is_known = all(map(self.knows, operands))
        if op == "sum":
            parts = (
                prod(map(self.values, each), start=np.int64(wrapped(n, LONG))) for each, n in value.label
            )
            return sum(parts), is_known
        if op in _EXACT and is_known:
            return _EXACT[op](*map(self.values, operands)), True
        mixed: Any = np.int64(zlib.crc32(f"{op} {value.label}".encode(errors="replace")) | 1 << 33)
        for each in (
            self._coordinates.values() if op in ("unknown", "carried") else map(self.values, operands)
        ):
            mixed = (mixed ^ mixed >> 29) * np.int64(0x2545F4914F6CDD1D) + each
        return mixed, False
