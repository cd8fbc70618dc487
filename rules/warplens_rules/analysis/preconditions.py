"""What a kernel's `// warplens: assume` comments ask of its launches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from warplens_rules.model.assume_comments import (
    DISTINCT,
    SHAPES,
    called,
    conjuncts_of,
    dotted,
    kind_of,
    operands_of,
    own_names,
)
from warplens_rules.model.comment_values import Values
from warplens_rules.model.run_comments import Assumption, kernel_assumptions
from warplens_rules.model.types import IntType, Type
from warplens_rules.modes.launch import Launch
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.values.formulas import symbols_in, value_of
from warplens_rules.values.terms import ZERO, Term, built_in, constant, negated, term
from warplens_rules.values.value import Value

Constant = Callable[[str], int | float | None]


class Precondition(NamedTuple):
    """One of the conditions that a comment joins by `&&`."""

    holds: Term
    comment: Assumption


@dataclass(frozen=True)
class Preconditions:
    conditions: tuple[Precondition, ...] = ()
    # The pointer parameters whose elements all differ.
    distinct: frozenset[str] = frozenset()
    texts: tuple[str, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(each.holds for each in self.conditions)

    def broken_by(self, launch: Launch) -> Iterator[tuple[Precondition, int]]:
        """Each with what the values that break it depend on."""
        named = named_values(launch) if self.conditions else {}
        numbers = {name: value.data for name, value in named.items()}
        for condition in self.conditions:
            if value_of(condition.holds, numbers) == 0:
                taint = 0
                for name in symbols_in(condition.holds):
                    taint |= named[name].taint if name in named else 0
                yield condition, taint

    def admit(self, launch: Launch) -> bool:
        return next(self.broken_by(launch), None) is None


def _fields(name: str, type_: Type, offset: int = 0) -> Iterator[tuple[str, Type, int]]:
    if isinstance(type_, IntType):
        yield name, type_, offset
    for field in getattr(type_, "fields", {}).values():
        yield from _fields(f"{name}.{field.name}", field.type, offset + field.offset)


def named_places(launch: Launch) -> Iterator[tuple[str, int, int]]:
    """The whole numbers among the arguments: each one's name, its argument's position, and its offset."""
    for position, (parameter, value) in enumerate(
        zip(launch.kernel.parameters, launch.arguments, strict=False)
    ):
        yield from ((name, position, at) for name, _, at in _fields(parameter.name, value.type))


def named_values(launch: Launch) -> dict[str, Value]:
    """The known whole numbers of a launch, by the names that they have in its kernel."""
    found: dict[str, Any] = {}
    for name, position, at in named_places(launch):
        value = launch.arguments[position]
        found[name] = value.data.get(at) if isinstance(value.data, dict) else value
    templates = (each.name for each in launch.kernel.template or ())
    found |= zip(templates, launch.instance.arguments, strict=False)
    for shape, sizes in zip(SHAPES, (launch.block, launch.grid), strict=True):
        found |= {f"{shape}.{axis}": size for axis, size in zip("xyz", sizes, strict=True)}
    return {name: x for name, x in found.items() if name and isinstance(x, Value) and x.data.__class__ is int}


def preconditions_of(instance: Instance, constant_named: Constant) -> Preconditions:
    kernel = instance.function
    comments = kernel_assumptions(instance.scope.world.program, kernel, constant_named)
    if not comments:
        return Preconditions()
    typed = zip(kernel.parameters, parameter_types(kernel, instance.scope), strict=False)
    types = {name: type_ for each, whole in typed for name, type_, _ in _fields(each.name, whole)}
    own = own_names(kernel)

    def as_term(tree: Any) -> Term:
        path, operands = dotted(tree) or "", operands_of(tree)
        head, _, axis = path.partition(".")
        if head in SHAPES:
            return built_in(head, axis)
        if head and head in own:
            return term("parameter", types.get(path), label=path)
        if operands is None:
            return constant(int(values.name(path) if path else values.of(tree)))
        parts, op = [*map(as_term, operands)], getattr(tree, "op", "")
        if kind_of(tree) == "Cast" or (op, len(parts)) == ("+", 1):
            return parts[0]
        if kind_of(tree) == "UnaryOp":
            start = constant(-1) if op == "~" else ZERO
            return negated(parts[0]) if op == "!" else term("-", None, start, parts[0])
        return term(op or called(tree)[0] or "?", None, *parts)

    values = Values(constant_named)
    conditions, distinct = [], set()
    for comment in comments:
        for part in conjuncts_of(comment.condition):
            name, arguments = called(part)
            if name == DISTINCT:
                distinct.add(dotted(arguments[0]) or "")
            else:
                conditions.append(Precondition(as_term(part), comment))
    return Preconditions(tuple(conditions), frozenset(distinct), tuple(each.text for each in comments))
