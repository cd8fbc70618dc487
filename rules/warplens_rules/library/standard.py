"""The standard library's casts, `swap`, `numeric_limits` and `array`."""

from __future__ import annotations

from warplens_rules.interpret import construction
from warplens_rules.library.table import Call, define, method, primitive
from warplens_rules.model.types import CONST, CV, PACKED, StructType
from warplens_rules.semantics.class_traits import has_identity
from warplens_rules.semantics.entities import qualified
from warplens_rules.semantics.traits import numeric_limit
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.value import NOTHING, RVALUE, Ref, Value


@primitive("__builtin_assume_aligned __builtin_expect", takes=1)
def _hint(call: Call) -> Value:
    return call.given[0]


@primitive("move forward as_const", takes=1)
def _cast(call: Call) -> Value:
    given, (name, explicit, _) = call.given[0], call.name
    if not isinstance(given, Ref):
        return given
    as_lvalue = name == "forward" and explicit and qualified(explicit[0]).reference == "&"
    added = CONST if name == "as_const" else 0 if as_lvalue else RVALUE
    return given.seen_as(given.cv & (CV | PACKED) | added)


@primitive("declval")
def _declval(call: Call) -> Value | None:
    if not call.name.arguments:
        return None
    type_, cv, reference, *_ = qualified(call.name.arguments[0])
    return Ref(type_, None).seen_as(cv | RVALUE * (reference != "&"))


def _limit(call: Call) -> Value | None:
    of = call.name.owner.arguments
    return numeric_limit(of[0], call.name.identifier) if of else None


_LIMITS = "min max lowest epsilon round_error infinity quiet_NaN signaling_NaN denorm_min"
define({f"numeric_limits::{name}": _limit for name in _LIMITS.split()})


@primitive("swap", takes=2)
def _swap(call: Call) -> Value | None:
    m, node, f, (one, other, *more) = call.m, call.node, call.f, call.given
    if more or not isinstance(one, Ref) or not isinstance(other, Ref):
        return None
    if not isinstance(one.type, StructType) or one.type.size is None or not has_identity(one.type):
        first, second = m.load(one, node), m.load(other, node)
        m.store(one, second, node)
        m.store(other, first, node)
    else:
        kept = m.coerce(one.seen_as(RVALUE), one.type, node, f)
        construction.assign(m, one, other.seen_as(RVALUE), node, f)
        construction.assign(m, other, kept, node, f)
    return NOTHING


@method("array", "size data begin end")
def _range(call: Call) -> Value:
    (first, count), name = call.m.elements(call.this, call.node), call.name.identifier
    return count if name == "size" else binary("+", first, count) if name == "end" else first
