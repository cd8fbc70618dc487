"""Objects that no variable holds: they end with their statement, and their destructor may wait."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.evaluate._conversions import convert
from warplens_rules.evaluate._entities import Frame, Instance
from warplens_rules.evaluate._expressions import BRACES
from warplens_rules.evaluate._host_objects import HostObjects
from warplens_rules.evaluate._objects import constructors, methods, needs_destruction
from warplens_rules.evaluate._values import Ref, Value
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import DIM3, NO_RANK, UNKNOWN, StructType, Type

_STATEMENT_STARTS = re.compile(r"(?:[;{})]|\belse)\s*\Z")
_STATEMENT_ENDS = re.compile(r"\s*;")
_CAST_IN_VALUE = re.compile(r"(?:=|\breturn)\s*\([^()]*\)\s*\Z")
_WAITS = re.compile(r"(?i)sync|wait|cudaMemcpy|cudaFree")


def _is_statement(node: ir.Node) -> bool:
    chunk, start, end = node.at
    before = chunk.text[max(start - 80, 0) : start]
    return bool(
        _STATEMENT_ENDS.match(chunk.text, end)
        and _STATEMENT_STARTS.search(before)
        and not _CAST_IN_VALUE.search(before)
    )


def _waits_when_destroyed(type_: Type) -> bool:
    declaration = type_.declaration if isinstance(type_, StructType) else None
    found = methods(type_, f"~{declaration.name}") if declaration else None
    return found is not None and any(_WAITS.search(each.text.partition("{")[2]) for each in found.functions)


class HostTemporaries(HostObjects):
    def call(self, callee: Any, given: list[Value], node: ir.Node, f: Frame) -> Value:
        result = super().call(callee, given, node, f)
        if result.type.__class__ is StructType and isinstance(node, ir.Call):
            self._discard(result, node)
        return result

    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value:
        result = super().call_method(base, name, explicit, given, node, f)
        if result.type.__class__ is StructType and isinstance(getattr(node, "callee", None), ir.Member):
            self._discard(result, node)
        return result

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        if type_.rank != NO_RANK and given.type.rank != NO_RANK:
            return convert(self.read(given, node), type_, node)
        if type_.__class__ is not StructType or type_ is DIM3:
            return super().coerce(given, type_, node, f)
        if given.type is UNKNOWN and needs_destruction(type_) and constructors(type_):
            # It may convert by a way of its own, so that none of the constructors tells what it holds.
            return self.free_value(node.text[:40], type_)
        result = super().coerce(given, type_, node, f)
        if given.type is BRACES and isinstance(node, ir.Braces):
            self._discard(result, node)
        return result

    def _discard(self, result: Value, node: ir.Node) -> None:
        waits = self.schedule.in_flight and not isinstance(result, Ref) and _waits_when_destroyed(result.type)
        if waits and _is_statement(node):
            self.schedule.wait()

    def invoke(
        self, instance: Instance, declared: Instance, given: list[Value], node: ir.Node, this: Ref | None
    ) -> Value:
        result = super().invoke(instance, declared, given, node, this)
        for item in given if self.schedule.in_flight else ():
            if not isinstance(item, Ref) and _waits_when_destroyed(item.type):
                self.schedule.wait()
        return result

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        result = super().run_body(function, f, outer)
        for ref in f.temporaries:
            # A body's only statement, or its `return`, leaves them behind.
            if _waits_when_destroyed(ref.type):
                self.schedule.wait()
        return result
