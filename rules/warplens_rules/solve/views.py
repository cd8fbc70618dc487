"""A thread of a question, and the round that it is in of each loop."""

from __future__ import annotations

from typing import Any

from warplens_rules.solve.algebra.polynomials import Poly
from warplens_rules.values.terms import Term


class View:
    """Threads and blocks are numbered 0 and 1. Each view but a root adds one loop's round to its parent."""

    def __init__(self, thread: int, block: int) -> None:
        self.thread, self.block = thread, block
        self.parent: View | None = None
        self.rounds: tuple[Term, ...] = ()
        self.numbers: tuple[Poly, ...] = ()
        # What terms are for it.
        self.known: dict[Any, Any] = {}
        self._inner: dict[tuple[Term, Poly], View] = {}

    def at(self, round_: Term, number: Poly) -> View:
        inner = self._inner.get((round_, number))
        if inner is None:
            inner = self._inner[round_, number] = View(self.thread, self.block)
            inner.parent, inner.rounds, inner.numbers = self, (*self.rounds, round_), (*self.numbers, number)
        return inner

    def within(self, rounds: tuple[Term, ...]) -> View:
        """Without the loops that are not among those."""
        view = self
        while view.parent is not None and view.rounds != rounds[: len(view.rounds)]:
            view = view.parent
        return view
