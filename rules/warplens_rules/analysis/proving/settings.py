"""The sets of launches that the solver is asked about: one in sight, all like it, or any."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import IntType, PointerType
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.arguments import Given, Scalar, is_set, scalars_of, start_of
from warplens_rules.modes.symbolic.summary import DYNAMIC
from warplens_rules.solve.context import Context
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.terms import ONE, ZERO, Term, built_in, constant, term
from warplens_rules.values.value import Value

BLOCK, GRID = ([built_in(variable, axis) for axis in "xyz"] for variable in ("blockDim", "gridDim"))


@dataclass(frozen=True)
class Setting:
    """Of `launch`, only the instantiation counts."""

    launch: Launch = field(compare=False)
    instantiation: Any
    aliases: tuple[tuple[str, str], ...] = ()
    context: Context = field(default_factory=Context)
    # What it takes for granted beyond the code, in words.
    assumes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def given(self) -> Given:
        sizes = ((x.label, value.number) for x, value in self.context.values if x in BLOCK)
        return Given(tuple((name, size) for name, size in sizes if size), self.aliases)

    def shape(self, sizes: Sequence[Term]) -> tuple[int | None, ...]:
        values = dict(self.context.values)
        return tuple(values[each].number if each in values else None for each in sizes)

    def with_shape(self, sizes: Sequence[Term], shape: Sequence[int | None]) -> Setting:
        values = dict(self.context.values)
        values |= {x: constant(size) for x, size in zip(sizes, shape, strict=True) if size}
        return replace(self, context=self.context._replace(values=tuple(values.items())))

    def with_value(self, symbol: Term, number: int) -> Setting:
        values = (*self.context.values, (symbol, constant(number)))
        return replace(self, context=self.context._replace(values=values))


def _fixed(value: Value | None) -> Term | None:
    is_fixed = value is not None and value.data.__class__ is int and not value.taint & NOT_FROM_SOURCE
    return constant(value.data) if value and is_fixed else None


def _arguments(launch: Launch) -> Iterator[tuple[Scalar, Value]]:
    for scalar in scalars_of(launch.instance):
        if scalar.position < len(launch.arguments):
            value: Value | None = launch.arguments[scalar.position]
            if value is not None and value.data.__class__ is dict:
                value = value.data.get(scalar.offset)
            if value is not None and value.type.size == scalar.type.size:
                yield scalar, value


def of_launch(launch: Launch) -> Setting:
    """With the host's own formulas where it has them. What it only sampled is free."""
    formulas = launch.formulas
    sizes = (*formulas.block, *formulas.grid) if formulas else map(_fixed, (*launch.block, *launch.grid))
    values: dict[Term, Term | None] = dict(zip((*BLOCK, *GRID), sizes, strict=True))
    lengths = {DYNAMIC: formulas.shared if formulas else _fixed(launch.shared)}
    starts: dict[str, Term] = {}
    pointers: dict[Any, list[tuple[str, Value]]] = {}
    for scalar, value in _arguments(launch):
        if isinstance(scalar.type, IntType) and value.memory is None:
            own = formulas.arguments[scalar.position].get(scalar.offset) if formulas else _fixed(value)
            values[scalar.symbol] = own if value.type is scalar.type else None
        elif isinstance(scalar.type, PointerType) and value.memory is not None:
            pointers.setdefault(value.memory, []).append((scalar.name, value))
        elif isinstance(scalar.type, PointerType) and _fixed(value) is ZERO:
            values[is_set(scalar.name)] = lengths[scalar.name] = ZERO
    aliases = []
    for buffer, users in pointers.items():
        (first, pointer), length = users[0], _length(launch, buffer)
        values[is_set(first)] = None if buffer.may_be_null else ONE
        if len(users) > 1:
            aliases += [(name, first) for name, _ in users]
            values |= {start_of(name): _fixed(each) for name, each in users}
            lengths[first] = length
        elif length and (start := _fixed(pointer)):
            lengths[first], starts[first] = term("-", None, length, start), start
    for buffer in (each for each in launch.buffers if each.symbol and each.space == "constant"):
        numbers = ((at, item) for at, item in buffer.slots.items() if isinstance(item.type, IntType))
        values |= {term("load", x.type, constant(at), label=buffer.name): _fixed(x) for at, x in numbers}
    known = tuple((symbol, value) for symbol, value in values.items() if value)
    measured = tuple((name, length) for name, length in lengths.items() if length)
    constraints, assumes = _on_the_way(launch, [value for _, value in (*known, *measured)])
    context = Context(known, constraints, measured, tuple(starts.items()))
    return Setting(launch, launch.key[1], tuple(aliases), context, assumes)


def _length(launch: Launch, buffer: Buffer) -> Term | None:
    if buffer.freed or buffer.space == "host":
        return None
    if launch.formulas:
        return launch.formulas.lengths[buffer.index]
    return None if buffer.size is None or buffer.size_taint & NOT_FROM_SOURCE else constant(buffer.size)


def _on_the_way(launch: Launch, used: list[Term]) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    """The host's conditions on the inputs that the launch is made of, and what is assumed of those."""
    inputs = {name: symbol for each in used for name, symbol in symbols_in(each).items()}
    if not inputs or launch.formulas is None:
        return (), ()
    sampled = [each for each in launch.inputs if each.name in inputs]
    signed = [x.name for x in sampled if x.is_size and getattr(inputs[x.name].type, "signed", False)]
    assumes = [f"`{name}` is not negative" for name in signed]
    conditions = (
        [] if launch.forced else [x for x in launch.formulas.conditions if inputs.keys() & symbols_in(x)]
    )
    if not set(conditions) <= set(launch.formulas.required):
        assumes.append("the host code takes one of the paths that were followed to the launch")
    return (*conditions, *(term(">=", None, inputs[name], ZERO) for name in signed)), tuple(assumes)


def in_sight(launches: Sequence[Launch]) -> list[Setting]:
    """The survey leaves out rounds of long loops, so what differs between those of one launch is free."""
    groups: dict[Any, list[Setting]] = {}
    for launch in launches:
        setting = of_launch(launch)
        key = (launch.site or launch, launch.sample, launch.formulas and launch.formulas.required)
        groups.setdefault((*key, setting.instantiation, setting.aliases, setting.shape(BLOCK)), []).append(
            setting
        )
    return [*dict.fromkeys(_in_common([*dict.fromkeys(each)]) for each in groups.values())]


def _in_common(settings: list[Setting]) -> Setting:
    first, contexts = settings[0], [each.context for each in settings]
    if len(settings) == 1:
        return first
    shared: list[Any] = [
        tuple(x for x in own if all(x in each[at] for each in contexts)) for at, own in enumerate(contexts[0])
    ]
    context, bounds = Context(*shared), []
    for symbol, _ in (pair for pair in first.context.values if pair not in context.values):
        numbers = [dict(each.values).get(symbol, symbol).number for each in contexts]
        if known := [] if None in numbers else [each for each in numbers if each is not None]:
            bounds += [
                term("<=", None, constant(min(known)), symbol),
                term("<=", None, symbol, constant(max(known))),
            ]
    starts = dict(context.starts)
    lengths = tuple(x for x in context.lengths if x[0] in starts or x[0] not in dict(first.context.starts))
    return replace(
        first, context=context._replace(constraints=(*context.constraints, *bounds), lengths=lengths)
    )


def like(setting: Setting, unused: Sequence[Term]) -> Setting:
    """All launches with the same block and the same overlaps, whatever their sizes."""
    offsets = {start_of(name) for name, _ in setting.aliases}
    values = tuple(
        (symbol, value)
        for symbol, value in setting.context.values
        if value.number is not None
        if symbol in BLOCK or symbol in offsets or (symbol in unused and value is ONE)
    )
    return replace(setting, context=Context(values), assumes=())


def anywhere(launch: Launch, block: Shape | None, grid: Shape | None) -> Setting:
    """Of a kernel with no launch in sight."""
    setting = Setting(launch, launch.key[1]).with_shape(BLOCK, block or (None,) * 3)
    return setting.with_shape(GRID, grid or (None,) * 3)
