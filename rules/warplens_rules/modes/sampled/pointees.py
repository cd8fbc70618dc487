"""The buffers behind pointers that a kernel loads, when the host's stores to them are out of sight."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from warplens_rules.model import ir
from warplens_rules.model.types import PointerType, extent, innermost
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import GROUP_STRIDE
from warplens_rules.values.value import Value, lanes_value

# Lanes can point into only one memory, so the buffers of a table's entries lie in one, this far apart.
_PITCH = 1 << 36
_MOST_ENTRIES = GROUP_STRIDE // _PITCH


class Pointees:
    """Like arguments, pointers from different places are taken to lead to different buffers."""

    def __init__(self) -> None:
        self._memories: dict[tuple[Memory | None, int, bool], Memory] = {}
        self._entries: dict[Memory, dict[int, int]] = defaultdict(dict)

    def pointer_at(self, ref: Value, node: ir.Node) -> Value | None:
        """None past the number of entries that are told apart."""
        assert isinstance(ref.type, PointerType) and ref.memory is not None
        is_table = ref.data.__class__ is not int
        place = int(ref.data[0]) % extent(innermost(ref.memory.type)) if is_table else ref.data
        key = (ref.memory, place, is_table)
        if key not in self._memories:
            name = " ".join(node.text.split())
            fresh = self._memories[key] = Memory(name, "unknown", None, ref.type.target, None)
            fresh.foreign = fresh.may_be_null = True
            fresh.entry_pitch = _PITCH * is_table
        pointee, offsets = self._memories[key], 0
        if is_table:
            entries, (places, inverse) = self._entries[pointee], np.unique(ref.data, return_inverse=True)
            numbers = np.array([entries.setdefault(each, len(entries)) for each in places.tolist()])
            if numbers.max() >= _MOST_ENTRIES:
                return None
            offsets = numbers[inverse] * _PITCH
        pointer = lanes_value(ref.type, offsets, ref.taint)
        pointer.memory = pointee
        return pointer
