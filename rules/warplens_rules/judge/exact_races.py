"""Judges the conflicts in one memory of an exact log: each is ordered, lacks a fence or a scope, or races."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from warplens_rules.judge.batches import Batches, Clash
from warplens_rules.judge.conflicts import Conflicts, Pair, differing
from warplens_rules.judge.facts import Flaw, Race
from warplens_rules.judge.precedence.search import Hop, Lack
from warplens_rules.judge.races import Races, party, too_narrow
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.value import at_lane


class ExactRaces(Races):
    def judge(self) -> None:
        seen: set[object] = set()
        for pair, is_narrow in self._suspects():
            sites = frozenset((pair.one.site, pair.other.site))
            if sites in seen or (not is_narrow and self.order.purposes.are_meant(pair.one, pair.other)):
                continue
            if race := self._judged(pair):
                seen.update(() if race.flaw and race.flaw.is_mild else [sites])
                self.run.faults.append(race)

    def _suspects(self) -> Iterator[tuple[Pair, bool]]:
        threads, conflicts = self.threads, Conflicts(self.threads, self.memory, self.accesses)
        for stretch in self.order.stretches(self.accesses, 1 if self._shared else 2):
            yield from ((pair, True) for pair in conflicts.out_of_scope(stretch))
            atomics = [each for each in stretch if each.kind == "atomic"]
            if len(atomics) == len(stretch) or not conflicts.may_meet(stretch):
                continue
            pairs = [conflicts.in_turn([each for each in stretch if each.stores], stretch)]
            if atomics and (reads := [x for x in stretch if x.kind == "read" and not x.operation]):
                # Atomics are in no order among themselves, so the nearest does not stand for the others.
                pairs.append(conflicts.in_turn(atomics, [x for x in stretch if not x.stores]))
                group = threads.block_of if self._shared else 0
                pairs.append(conflicts.against(atomics, reads, group, threads.lanes, False))
            yield from ((pair, False) for some in pairs for pair in some)

    def _judged(self, pair: Pair) -> Race | None:
        threads, line = self.threads, self.order.line
        (first, sources), (second, targets) = sorted((pair[:2], pair[2:]), key=lambda side: side[0].serial)
        differs = differing(pair)
        if differs is None:
            return None
        apart = [of[sources] != of[targets] for of in (threads.warp_of, threads.block_of)]
        for level in (0, 1):
            if first.epochs[level] != second.epochs[level]:
                differs = differs & apart[level]
        # The widest race says most about what would end it.
        left = np.flatnonzero(differs)
        left = left[np.argsort(-(apart[0][left].astype(int) + apart[1][left]), kind="stable")]
        found = self._worst(first, sources[left] + line.first, second, targets[left]) if left.size else None
        if found is None:
            return None
        at = int(left[found[0]])
        source, target = int(sources[at]), int(targets[at])
        race = self._explained(self._race(pair, at, self._level(source, target)), pair, at)
        race.flaw = too_narrow(race, first, second, line.reach(source, line, target)) or found[1]
        return race

    def across(self, clash: Clash, batches: Batches) -> None:
        """Judges what an access meets of an earlier batch of blocks."""
        first, sources, second, targets = clash
        is_narrow = "plain" not in (first.order, second.order) and min(first.scope, second.scope) < Reach.GRID
        if not is_narrow and self.order.purposes.are_meant(first, second):
            return
        if found := self._worst(first, sources, second, targets):
            target, ref = int(targets[found[0]]), second.address
            one, other = (
                party(first, batches.thread(int(sources[found[0]]))),
                party(second, self.threads.thread(target)),
            )
            offset = int(at_lane(second.offsets, target))
            race = Race(
                other.site, other.thread, ref.taint, self.memory, offset, ref.type, one, other, "grid"
            )
            race.flaw = too_narrow(race, first, second, Reach.GRID) or found[1]
            self.run.faults.append(race)

    def _worst(
        self, first: Access, sources: Any, second: Access, targets: Any
    ) -> tuple[int, Flaw | None] | None:
        """The position of the two lanes that are furthest from being ordered, and what they lack."""
        few = np.array([0, len(sources) - 1])
        # Where many pairs race, a few show it, and the search of each is long.
        if (
            len(sources) > 2
            and self.order.last_wait
            and (found := self._worst(first, sources[few], second, targets[few]))
        ):
            return int(few[found[0]]), found[1]
        answer, worst = self.order.between(first, sources, second, targets), None
        is_narrow = min(first.scope, second.scope) < Reach.GRID
        is_flag = not is_narrow and self.order.purposes.is_flag(first, second, self.threads)
        flaws: dict[int, Flaw | None] = {}
        for at in np.flatnonzero(~answer.ordered).tolist():
            lack = answer.lacks.get(at)
            if lack is None:
                if is_flag:
                    continue
                return at, None
            if id(lack) not in flaws:
                flaws[id(lack)] = self._flaw(lack, first, second, int(targets[at]))
            flaw = flaws[id(lack)]
            if flaw and (worst is None or worst[1].is_mild > flaw.is_mild):
                worst = (at, flaw)
        return worst

    def _flaw(self, lack: Lack, first: Access, second: Access, lane: int) -> Flaw | None:
        """None where the way between the two accesses has all that they need."""
        hop, fence = lack.hop, lack.fence
        read, store = hop.read, hop.store.access
        signal = read.address.memory
        assert signal is not None
        is_own = signal is self.memory and at_lane(read.offsets, hop.lane) == at_lane(second.offsets, lane)
        if is_own and lack.kind != "scope":
            # All threads see the accesses to one signal in one order. A plain one races with the read.
            return None
        giver = party(store, hop.store.timeline.threads.thread(hop.store.lane))
        flaw = Flaw(lack.kind, hop.reach, signal, giver, party(read, hop.timeline.threads.thread(hop.lane)))
        if lack.kind == "scope":
            narrow = read if read.scope < hop.reach else store
            return flaw._replace(narrow=narrow.site, scope=narrow.scope)
        if fence is not None:
            return flaw._replace(narrow=fence.site, scope=fence.scope)
        if lack.kind == "release" or _is_taken_in_turns(hop):
            return flaw
        # The programming guide's own last block reads `volatile` data with no fence after its ticket.
        is_awaited = read.site in self.order.purposes.polls
        if second.order != "plain" and not is_awaited:
            return None
        may_be_stale = second.order == "plain" and second.kind == "read"
        is_far = read.operation == "Load" or (is_awaited and hop.reach > Reach.BLOCK)
        return flaw._replace(is_mild=not (may_be_stale and is_far))


def _is_taken_in_turns(hop: Hop) -> bool:
    """Whether both threads swap the signal before their accesses, and store to it after them."""
    read, giver, history = hop.read, hop.store, hop.history
    if read.operation not in ("CAS", "Exch") or not hop.position:
        return False
    earlier = history[hop.position - 1]
    has_taken = earlier.access.operation in ("CAS", "Exch") and earlier[1::2] == giver[1::2]
    later = history[hop.position + 1 : hop.position + 3]
    is_own = [each.lane == hop.lane and each.timeline is hop.timeline for each in later]
    return has_taken and is_own == [True, True] and later[0].access is read
