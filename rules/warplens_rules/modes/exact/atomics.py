"""Atomic operations on real bytes, for the CPU run. Lanes take turns, in order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warplens_rules.library.device.ordering import OPERATIONS
from warplens_rules.model.types import FLOAT, UNSIGNED, FloatType, IntType, StructType, Type
from warplens_rules.modes.exact.data_memory import gather, scatter
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import computed, reinterpret, rounded, wrapped
from warplens_rules.values.taint import LOADED, VARYING
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Value, lanes_value

_LEAST_NORMAL_FLOAT = 2.0**-126


def _flushed(number: float) -> float:
    return math.copysign(0, number) if abs(number) < _LEAST_NORMAL_FLOAT else number


def apply_atomic(
    operation: str,
    data: Any,
    offsets: Any,
    type_: Type,
    operands: list[Value],
    threads: Threads,
    mask: Mask,
    space: str,
    changed: Any,
) -> Value | None:
    """What each lane found there; None if an operand is unknown. It marks the lanes that `changed` it."""
    if isinstance(type_, StructType):
        found = {}
        for at, part in scalars(type_):
            pieces = [(operand.data or {}).get(at) or Value(part, None) for operand in operands]
            found[at] = apply_atomic(
                operation, data, offsets + at, part, pieces, threads, mask, space, changed
            )
        return None if None in found.values() else Value(type_, found, LOADED | VARYING)
    if operation == "Exch" and type_ is FLOAT:
        words = [reinterpret(operand, UNSIGNED) for operand in operands]
        old = apply_atomic(operation, data, offsets, UNSIGNED, words, threads, mask, space, changed)
        return old and reinterpret(old, FLOAT)
    before = gather(data, offsets, type_, 0)
    if not isinstance(type_, (IntType, FloatType)) or any(
        v.data is None or v.memory for v in (before, *operands)
    ):
        return None
    active = threads.spread(mask)

    def column(value: Value) -> list[Any]:
        numbers = threads.spread(value.data)[active]
        return list((numbers.astype(np.uint64) if not getattr(type_, "signed", True) else numbers).tolist())

    def fit(number: Any) -> Any:
        return wrapped(number, type_) if isinstance(type_, IntType) else computed(number, type_)

    places, combine = threads.spread(offsets)[active].tolist(), OPERATIONS[operation]
    held = dict(zip(places, column(before), strict=True))
    seen, differs = [], []
    for place, *given in zip(places, *map(column, operands), strict=True):
        seen.append(held[place])
        if type_ is FLOAT and space == "global":
            # There the sum is made outside the multiprocessor, by a unit that has no subnormal numbers.
            held[place] = _flushed(fit(combine(*map(_flushed, (seen[-1], *given)))))
        else:
            held[place] = fit(combine(seen[-1], *given))
        differs.append(held[place] != seen[-1])
    changed[active] |= differs

    def spread(numbers: list[Any]) -> Value:
        if isinstance(type_, FloatType):
            real = np.zeros(threads.count)
            real[active] = numbers
            return Value(type_, rounded(real, type_), LOADED | VARYING)
        whole = np.zeros(threads.count, np.int64 if type_.signed else np.uint64)
        whole[active] = np.array(numbers, whole.dtype)
        return lanes_value(type_, whole.view(np.int64), LOADED | VARYING)

    scatter(data, offsets, spread([held[place] for place in places]), mask, threads.count)
    return spread(seen)
