"""Finds the tensor behind an argument, and what the code is about to ask of it."""

from __future__ import annotations

import re

from warplens_rules.library.host.api import ApiCall
from warplens_rules.library.host.torch import HANDLE, Shape, Tensor
from warplens_rules.model import ir
from warplens_rules.model.types import StructType
from warplens_rules.values.value import Ref, Value, number

_AXIS = r"\s*\.\s*(?:size\s*\(|sizes\s*\(\s*\)\s*\[)\s*(-?\d)\s*[)\]]"
_RANK = r"\s*\.\s*\w*accessor\w*\s*<[^,<>]+,\s*([1-9])"


def handle(tensor: Tensor) -> Value:
    return Value(HANDLE, tensor)


def first_field(call: ApiCall, given: Value) -> Value:
    """Each struct of the model has only one."""
    if isinstance(given.type, StructType) and given.type.fields:
        return call.m.field_of(given, next(iter(given.type.fields.values())), call.node)
    return given


def tensor_of(call: ApiCall, given: Value) -> Tensor:
    """A handle that the survey has lost track of gets a tensor of which nothing is known."""
    given = first_field(call, given)
    held = call.m.read(given, call.node)
    if isinstance(held.data, Tensor):
        return held.data
    tensor = Tensor.unknown(receiver(call) or "a tensor")
    if isinstance(given, Ref):
        call.m.store(given, Value(given.type, tensor), call.node)
    return tensor


def receiver(call: ApiCall) -> str:
    """The object of the user's call, as written; empty if that is no call of a method."""
    callee = getattr(call.node, "callee", None)
    return " ".join(callee.base.text.split()) if isinstance(callee, ir.Member) else ""


def axis_of(call: ApiCall, index: int) -> int | None:
    axis: int | None = number(call.size(index))
    return axis


def foresee(call: ApiCall, shape: Shape) -> None:
    """Adds the axes that the function asks for further down, so that a count taken now agrees with them."""
    name, text = receiver(call), call.node.at.chunk.text
    if name and shape.rank is None and not shape.counted:
        start = rf"(?<![\w.>]){re.escape(name)}"
        axes = [int(each) for each in re.findall(start + _AXIS, text)]
        for axis in (*axes, *(int(each) - 1 for each in re.findall(start + _RANK, text)[:1])):
            shape.extent(call.h, axis)
