"""A kernel's arguments as terms, and what a launch fixes of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from warplens_rules.model.types import BOOL, LONG, IntType, PointerType, Type
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.layout import scalars
from warplens_rules.semantics.signatures import expanded_parameters, parameter_type
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term, term
from warplens_rules.values.value import Value, symbolic

MOST_FIELDS = 64


class Given(NamedTuple):
    """What a summary for proofs is specialised to."""

    # Sizes such as `blockDim.x`, and parameters, by name.
    numbers: tuple[tuple[str, int], ...] = ()
    # Pointers into one allocation: each with the name of the first of them.
    aliases: tuple[tuple[str, str], ...] = ()


class Scalar(NamedTuple):
    """A parameter, or the part of one that starts at `offset`."""

    position: int
    offset: int
    name: str
    type: Type

    @property
    def symbol(self) -> Term:
        return term("parameter", self.type, label=self.name)


def start_of(pointer: str) -> Term:
    """How many bytes into its allocation a pointer parameter points, where others share that."""
    return term("parameter", LONG, label=f"&{pointer}")


def is_set(pointer: str) -> Term:
    return term("parameter", BOOL, label=f"{pointer} != nullptr")


def scalars_of(instance: Instance) -> Iterator[Scalar]:
    for position, (parameter, scope) in enumerate(expanded_parameters(instance.function, instance.scope)):
        is_named, type_ = parameter.name and not parameter.pack, parameter_type(parameter, scope).type
        name = parameter.name if is_named else f"parameter {position + 1}"
        for at, part in islice(scalars(type_), MOST_FIELDS):
            yield Scalar(position, at, _name_of_part(name, type_, at), part)


def _name_of_part(name: str, type_: Type, at: int) -> str:
    if not type_.is_aggregate:
        return name
    fields = (each.name for each in getattr(type_, "fields", {}).values() if each.offset == at)
    return next((f"{name}.{each}" for each in fields), f"{name}+{at}")


def arguments_for(instance: Instance, given: Given, memory: Callable[[str, Type], Memory]) -> list[Value]:
    numbers, aliases = dict(given.numbers), dict(given.aliases)
    memories: dict[str, Memory] = {}

    def value(scalar: Scalar) -> Value:
        name, type_ = scalar.name, scalar.type
        if not isinstance(type_, PointerType):
            is_fixed = name in numbers and isinstance(type_, IntType)
            return Value(type_, numbers[name]) if is_fixed else symbolic(type_, scalar.symbol)
        pointer = symbolic(type_, start_of(name)) if name in aliases else Value(type_, 0)
        first = aliases.get(name, name)
        pointer.memory = memories[first] = memories.get(first) or memory(first, type_.target)
        return pointer

    types = [parameter_type(*each).type for each in expanded_parameters(instance.function, instance.scope)]
    parts: list[dict[int, Value]] = [{} for _ in types]
    for scalar in scalars_of(instance):
        parts[scalar.position][scalar.offset] = value(scalar)
    return [
        aggregate(type_, own) if type_.is_aggregate else own[0]
        for type_, own in zip(types, parts, strict=True)
    ]


def aggregate(type_: Type, parts: dict[int, Value]) -> Value:
    whole = Value(type_, parts)
    whole.fill = Value(type_, None)
    return whole
