"""What the lanes of a replay have stored in one memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.values.threads import ascending

_MOST_CELLS = 1 << 16


class Stores:
    """Its cells are all of one size. Whatever does not fit that, or is not known, makes it forget."""

    def __init__(self) -> None:
        self.taint = self.size = 0
        # Whether the cells that are not listed still hold what they did at the launch.
        self.is_whole = True
        self._keys: Any = np.zeros(0, np.int64)
        self._bits: Any = np.zeros(0, np.int64)
        self._known: Any = np.zeros(0, bool)

    def forget(self) -> None:
        self.is_whole, self.size = False, 0
        self._keys, self._bits, self._known = self._keys[:0], self._bits[:0], self._known[:0]

    def write(self, keys: Any, bits: Any, size: int) -> None:
        """`bits` is None for unknown values."""
        if self.size not in (0, size) or len(self._keys) > _MOST_CELLS:
            self.forget()
        self.size = size
        at, present = self._find(keys)
        if not present.all():
            new = ascending(keys[~present])
            before = self._keys.searchsorted(new)
            self._keys = np.insert(self._keys, before, new)
            self._bits, self._known = (np.insert(each, before, 0) for each in (self._bits, self._known))
            at = self._keys.searchsorted(keys)
        self._known[at] = bits is not None
        if bits is not None:
            self._bits[at] = bits

    def read(self, keys: Any, size: int) -> tuple[Any, Any] | None:
        """The bits, and which of the keys were stored to. None if one of those is not known."""
        if self.size not in (0, size):
            return None
        at, present = self._find(keys)
        if not present.any():
            return keys, present
        return (self._bits[at], present) if self._known[at[present]].all() else None

    def _find(self, keys: Any) -> tuple[Any, Any]:
        if not len(self._keys):
            return keys, np.zeros(len(keys), bool)
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return at, self._keys[at] == keys
