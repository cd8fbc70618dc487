"""Chooses values for free inputs, each when its value is first needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from warplens_rules.model.types import LONG, IntType, Type
from warplens_rules.modes.launch import Input
from warplens_rules.values.formulas import input_symbol
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import FIRST_INPUT
from warplens_rules.values.value import Value

# All sizes get one value, so that those which have to agree do.
ROUND_SIZE = 1024
# With many sizes, their product has to stay below 2^31.
SMALL_ROUND_SIZE = 128
MANY_INPUTS = 3


class Sampler:
    def __init__(
        self, size: int = ROUND_SIZE, chosen: Mapping[str, int] | None = None, *, keeps_terms: bool = False
    ) -> None:
        self.keeps_terms = keeps_terms
        self.size = size
        self.chosen = chosen or {}
        self.inputs: list[Input] = []
        self._values: dict[Symbol, Value] = {}
        self._names: Counter[str] = Counter()
        self._repeated: dict[str, Input] = {}

    def repeat(self, inputs: Sequence[Input]) -> None:
        """The inputs of an earlier evaluation keep their bits, and have their values from the start."""
        self.inputs += [item._replace(value=self.chosen.get(item.name, item.value)) for item in inputs]
        self._repeated = {item.name: item for item in self.inputs}

    def is_repeated(self, symbol: Symbol) -> bool:
        return symbol.name + "'" * self._names[symbol.name] in self._repeated

    def has(self, symbol: Symbol) -> bool:
        return symbol in self._values

    def value(self, symbol: Symbol, type_: Type) -> Value:
        value = self._values.get(symbol)
        if value is None:
            self._names[symbol.name] += 1
            name = symbol.name + "'" * (self._names[symbol.name] - 1)
            number = self.chosen.get(name, self.size if symbol.usual is None else symbol.usual)
            bit, whole = 1 << FIRST_INPUT + len(self.inputs), type_ if isinstance(type_, IntType) else LONG
            if (sampled := self._repeated.get(name)) is None:
                sampled = Input(name, number, bit, symbol.usual is None, not symbol.ordered, symbol.source)
                self.inputs.append(sampled)
            value = self._values[symbol] = Value(whole, number, sampled.bit)
            value.origin = sampled
            if self.keeps_terms:
                value.term = input_symbol(name, whole)
        return value

    def fresh(self, name: str, type_: Type, usual: int | None = None) -> Value:
        return self.value(Symbol(name, usual=usual), type_)
