"""Among which threads a term is sure to be the same, as far as its shape tells."""

from __future__ import annotations

from collections.abc import Iterable

from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Reach
from warplens_rules.values.terms import Term

_OWN = {"thread": Reach.THREAD, "unknown": Reach.THREAD, "block": Reach.BLOCK, "common": Reach.BLOCK}


class Levels:
    def __init__(self, summary: Summary) -> None:
        self.loops = {loop.rounds[-1]: loop for loop in summary.loops}
        self._afters = {carried.label: after for carried, after in summary.recurrences.items()}
        self._found: dict[tuple[Term, tuple[Term, ...]], Reach] = {}

    def of(self, value: Term, rounds: tuple[Term, ...]) -> Reach:
        """For threads that are in the same `rounds`."""
        if (value, rounds) not in self._found:
            level = Reach.GRID
            for part in self.sources([(value, rounds)]):
                level = min(level, _OWN.get(part.op, level))
                if level == Reach.THREAD:
                    break
            self._found[value, rounds] = level
        return self._found[value, rounds]

    def sources(self, start: Iterable[tuple[Term, tuple[Term, ...]]]) -> Iterable[Term]:
        """All that the terms follow from, also by way of earlier rounds and of how long loops have run."""
        pending = list(start)
        seen = set(pending)
        while pending:
            value, rounds = pending.pop()
            yield value
            more = [(each, rounds) for each in value.operands]
            if value.op == "round" and value not in rounds and value in self.loops:
                more.append((self.loops[value].goes_on, self.loops[value].rounds))
            elif value.op == "carried":
                after, loop = self._afters.get(value.label), self.loops.get(value.operands[1])
                if after is None or loop is None:
                    yield _ANYTHING
                else:
                    more.append((after, loop.rounds))
            for each in more:
                if each not in seen:
                    seen.add(each)
                    pending.append(each)


_ANYTHING = Term("unknown", None, (), "anything")
