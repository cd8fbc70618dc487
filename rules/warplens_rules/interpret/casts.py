"""What the four named casts and `(T)x` do."""

from __future__ import annotations

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.interpret.proxies import moved_by
from warplens_rules.model import ir
from warplens_rules.model.types import CONST, NO_RANK, VOID, PointerType, StructType, base_offset
from warplens_rules.semantics.entities import Qualified
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import RVALUE, Ref, Value, ref_at


def cast(m: Interpreter, source: Value, wanted: Qualified, node: ir.Cast, f: Frame) -> Value:
    type_, keyword = wanted.type, node.keyword
    if wanted.reference:
        found = _as_reference(m, source, wanted, node, f)
        return found.seen_as(wanted.cv | RVALUE * (wanted.reference == "&&"))
    if type_ is VOID:
        return source if source.type.__class__ is StructType else m.read(source, node.operand)
    if isinstance(type_, StructType) and type_.declaration is not None:
        return m.make(type_, [source], node, f)
    if source.type.__class__ is StructType and (found_ := m.converted(source, type_, node, f, explicit=True)):
        return found_
    source = m.read(source, node.operand)
    if isinstance(type_, PointerType) and isinstance(source.type, PointerType):
        if keyword == "reinterpret_cast":
            return convert(source, type_, node)
        if keyword == "dynamic_cast" and base_offset(source.type.target, type_.target) is None:
            return Value(type_, None, UNMODELLED)
    return m.narrowed(m.coerce(source, type_, node, f), wanted)


def _as_reference(m: Interpreter, source: Value, wanted: Qualified, node: ir.Cast, f: Frame) -> Ref:
    type_, place = wanted.type, source if isinstance(source, Ref) else m.temporary(source, node)
    if node.keyword != "reinterpret_cast":
        if (offset := base_offset(type_, source.type)) is not None:
            return moved_by(place, -offset, type_) if offset or type_ is not source.type else place
        takes_copy = wanted.cv == CONST or wanted.reference == "&&"
        converts = node.keyword == "static_cast" or (takes_copy and type_.rank != NO_RANK != source.type.rank)
        if converts or base_offset(source.type, type_) is not None:
            return m.reference_to(place, wanted, node, f)
    return ref_at(place, type_)
