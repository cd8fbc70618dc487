"""Gives polynomials their values for one launch: as numbers, or for many threads at once."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.checks.finding import Related
from warplens_rules.checks.indexing.polynomial import INTEGER_OPERATORS, Atom, Polynomial, extent_of
from warplens_rules.checks.tree import remembered
from warplens_rules.model.run_request import Shape

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_EXACT = {*INTEGER_OPERATORS, "&&", "||", "?", "min", "max", "first"}
_INTEGER = re.compile(r"(-?\d+)[uUlL]*")
# Loops are taken to run for as long as a witness needs.
_ROUNDS = 1 << 31


@dataclass(frozen=True)
class Configuration:
    """`launch` is None for a shape that we made up."""

    grid: Shape
    block: Shape
    constant: Callable[[str], object]
    arguments: Mapping[str, object]
    launch: LaunchView | None = None

    @property
    def grid_is_fixed(self) -> bool:
        return bool(self.launch and self.launch.grid_is_fixed)

    @property
    def block_is_fixed(self) -> bool:
        return bool(self.launch and self.launch.block_is_fixed)

    def __str__(self) -> str:
        grid, block = (shape_text(each) for each in (self.grid, self.block))
        return f"with{'' if self.launch else ', say,'} a grid of {grid} and blocks of {block}"

    def related(self, analysis: Analysis) -> tuple[Related, ...]:
        node = self.launch.node if self.launch else None
        return (Related(analysis.span(node), "launched here"),) if node else ()

    def leaf(self, atom: Atom, arguments: bool = False) -> int | None:
        value: object = None
        if atom.kind == "size":
            value = (self.block if atom.name.startswith("block") else self.grid)["xyz".index(atom.axis)]
        elif atom.kind == "constant":
            value = self.constant(atom.name)
        elif atom.kind == "parameter" and arguments:
            value = self.arguments.get(atom.name)
        return value if isinstance(value, int) and abs(value) < 1 << 40 else None

    def extent(self, coordinate: Atom) -> int:
        return _ROUNDS if coordinate.kind == "counter" else self.leaf(extent_of(coordinate)) or 1

    def number(self, polynomial: Polynomial, arguments: bool = False) -> int | None:
        """The value of a uniform polynomial. Arguments count only on request, as they may be samples."""
        threads = Threads(self, {}, arguments)
        return (
            int(threads.values(polynomial)) if polynomial.is_uniform and threads.knows(polynomial) else None
        )


def shape_text(shape: Shape) -> str:
    x, y, z = shape
    return " x ".join(map(str, shape if z > 1 else (x, y) if y > 1 else (x,)))


@remembered
def _constants(analysis: Analysis) -> Callable[[str], object]:
    return cache(analysis.constant)


def configuration_of(analysis: Analysis, launch: LaunchView, grid: Shape, block: Shape) -> Configuration:
    names = [each.name for each in launch.kernel.template or ()]
    template = dict.fromkeys(names, "") | dict(zip(names, launch.template_arguments or (), strict=False))

    def constant(name: str) -> object:
        if name not in template:
            return _constants(analysis)(name)
        digits = _INTEGER.fullmatch(template[name])
        return int(digits[1]) if digits else {"true": 1, "false": 0}.get(template[name])

    arguments = {each.name: value for each, value in zip(launch.parameters, launch.arguments, strict=False)}
    return Configuration(grid, block, constant, arguments, launch)


class Threads:
    """Values for the threads whose coordinates are given; a coordinate that is not given is 0.

    What is not known gets a stand-in that is equal for two threads only if the true values must be.
    """

    def __init__(
        self, configuration: Configuration, coordinates: Mapping[Atom, Any], arguments: bool
    ) -> None:
        self._configuration = configuration
        self._coordinates = coordinates
        self._arguments = arguments
        self._values: dict[Atom, Any] = {}

    def knows(self, polynomial: Polynomial) -> bool:
        return all(map(self._knows, polynomial.atoms))

    def _knows(self, atom: Atom) -> bool:
        if atom.kind != "operator":
            return atom.is_coordinate or self._configuration.leaf(atom, self._arguments) is not None
        if atom.kind == "operator" and atom.name == "first":
            return atom.operands[1].atom not in self._coordinates
        return atom.name in _EXACT

    def values(self, polynomial: Polynomial) -> Any:
        with np.errstate(all="ignore"):
            return polynomial.evaluate(self._value)

    def _value(self, atom: Atom) -> Any:
        if atom not in self._values:
            self._values[atom] = np.asarray(self._computed(atom), np.int64)
        return self._values[atom]

    def _computed(self, atom: Atom) -> Any:
        if atom.is_coordinate:
            return self._coordinates.get(atom, 0)
        if atom.kind == "unknown":
            return _stand_in(atom.name, list(self._coordinates.values()))
        if atom.kind != "operator":
            value = self._configuration.leaf(atom, self._arguments)
            return _stand_in(atom.name, []) if value is None else value
        operands = [np.asarray(self.values(each), np.int64) for each in atom.operands]
        if self._knows(atom) and (atom.name == "first" or all(map(self.knows, atom.operands))):
            return _exact(atom.name, operands)
        return _stand_in(atom.name, operands)


def _exact(name: str, operands: list[Any]) -> Any:
    match name:
        case "first":
            return operands[0]
        case "?":
            return np.where(*operands)
        case "&&" | "||":
            return reduce(np.logical_and if name == "&&" else np.logical_or, operands, name == "&&")
        case "min" | "max":
            return (np.minimum if name == "min" else np.maximum)(*operands)
        case "<" | "<=":
            # A negative left side may be a wrapped unsigned one, which fails the test.
            return INTEGER_OPERATORS[name](*operands) & (operands[0] >= 0)
    return INTEGER_OPERATORS[name](*operands)


def _stand_in(name: str, inputs: list[Any]) -> Any:
    mixed: Any = np.int64(zlib.crc32(name.encode(errors="replace")) | 1 << 33)
    for each in inputs:
        mixed = (mixed ^ mixed >> 29) * np.int64(0x2545F4914F6CDD1D) + each
    return mixed
