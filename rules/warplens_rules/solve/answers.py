"""What the solver says."""

from __future__ import annotations

from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import Type
from warplens_rules.solve.algebra.atoms import Evaluation
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.terms import Term, built_in


class NoModel(Enum):
    IMPOSSIBLE = "impossible"
    OPEN = "out of budget"


IMPOSSIBLE: Literal[NoModel.IMPOSSIBLE] = NoModel.IMPOSSIBLE
OPEN: Literal[NoModel.OPEN] = NoModel.OPEN


class Load(NamedTuple):
    """What a memory holds before the launch. A float gets a whole number."""

    memory: str
    offset: int
    type: Type
    value: int


class Model:
    """Values for which a question holds, as far as the summary can tell: only a replay is sure."""

    def __init__(self, symbols: Symbols, views: tuple[View, ...], known: dict[int, int]) -> None:
        self._symbols, self._views = symbols, views
        self._evaluation = Evaluation(symbols.algebra, dict(known))
        atoms = [(symbols.algebra.atoms[index], value) for index, value in known.items()]
        given = [(atom, value) for atom, value in atoms if isinstance(atom.source, Term)]
        # The free parameters, inputs and sizes that the question mentions.
        self.symbols = {x.source: value for x, value in given if x.source.op in ("parameter", "size")}
        loads = (
            Load(x.source.label, self._evaluation.value(x.operands[0]), x.source.type, value)
            for x, value in given
            if x.source.op == "load"
        )
        self.loads = sorted(dict.fromkeys(loads), key=lambda load: load[:2])
        # Those from memory that the kernel also stores to, which may still hold what it did at first.
        self.later_loads = [
            Load(
                x.source.label.partition(" ")[0], self._evaluation.value(x.operands[3]), x.source.type, value
            )
            for x, value in given
            if x.source.op == "common"
        ]

    def value(self, value: Term, thread: int = 0) -> int:
        """A symbol that the question leaves free is as near 0 as it can be."""
        return self._evaluation.value(self._symbols.value(value, self._views[thread]))

    def shape(self, variable: str, thread: int = 0) -> Shape:
        x, y, z = (self.value(built_in(variable, axis), thread) for axis in "xyz")
        return x, y, z

    def thread(self, which: int) -> Shape:
        return self.shape("threadIdx", which)

    def block(self, which: int) -> Shape:
        return self.shape("blockIdx", which)


Answer: TypeAlias = Model | NoModel
