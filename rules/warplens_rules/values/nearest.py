"""Moves wanted values of inputs as little as it takes to meet conditions on them.

It needs no solver, so a keystroke can use it. It tries what conditions on sizes mostly ask for: a bound, a
multiple, one of a few values, or the value of another input.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import log

from warplens_rules.values.formulas import symbols_in, value_of
from warplens_rules.values.terms import Term

_MOST_MOVES = 12
_SMALL = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 1024)


def broken(conditions: Sequence[Term], values: Mapping[str, int]) -> list[Term]:
    """A condition on an input that has no value counts as met."""
    return [each for each in conditions if value_of(each, values, wraps=False) == 0]


def nearest(
    wanted: Mapping[str, int], conditions: Sequence[Term], kept: Collection[str] = ()
) -> dict[str, int] | None:
    """The inputs in `kept` move only where nothing else helps. None if no such values were found."""
    values = dict(wanted)
    for _ in range(_MOST_MOVES):
        if not (left := broken(conditions, values)):
            return values
        moves = [
            (
                len(broken(conditions, moved)),
                name in kept,
                abs(log(value / max(wanted[name], 1))),
                name,
                value,
            )
            for name in symbols_in(left[0]).keys() & values.keys()
            for value in {*_candidates(name, left, values)} - {values[name]}
            if value > 0 and not broken(left[:1], moved := values | {name: value})
        ]
        if not moves:
            return None
        *_, name, value = min(moves)
        values[name] = value
    return None


def _candidates(name: str, conditions: Sequence[Term], values: dict[str, int]) -> Iterator[int]:
    now = values[name]
    yield from _SMALL
    sides = (part for each in conditions if name in symbols_in(each) for part in each.parts)
    for side in sides:
        number = None if name in symbols_in(side) else value_of(side, values, wraps=False)
        for step in (number, number + 1) if number is not None and number > 0 else ():
            yield from (step - 1, step, now // step * step, -(-now // step) * step)
    for far in (1, now * 1024):
        if (edge := boundary(conditions[0], values, name, far)) is not None:
            yield edge


def boundary(condition: Term, values: Mapping[str, int], name: str, far: int) -> int | None:
    """The value closest to the present one, on the way to `far`, at which a broken condition holds."""
    near = values[name]
    if broken([condition], {**values, name: far}):
        return None
    while abs(far - near) > 1:
        middle = (far + near) // 2
        near, far = (middle, far) if broken([condition], {**values, name: middle}) else (near, middle)
    return far
