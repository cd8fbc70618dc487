"""The copies and products that are under way, and the accesses that get in their way.

To the judge of races such work is two accesses of the thread that starts it: one then, and one at its wait.
Here is judged what comes between the two, in whichever thread.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warplens_rules.judge import facts
from warplens_rules.judge.log import Log
from warplens_rules.judge.order import Order
from warplens_rules.judge.pipelines.footprints import may_overlap, meeting
from warplens_rules.judge.pipelines.proxies import Proxies
from warplens_rules.judge.wording import counted, element
from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED_CHAR
from warplens_rules.values.events import (
    COPIES,
    Access,
    Agent,
    Arrive,
    Complete,
    Event,
    Gap,
    Issue,
    Reach,
    Wait,
)
from warplens_rules.values.transfers import (
    BULK,
    BUT_THE_OLDEST,
    PRODUCTS,
    Breach,
    Misuse,
    Phase,
    Pipelines,
    Product,
    Work,
)
from warplens_rules.values.value import Mask, at_lane, both, either, first_lane, without

# Idle threads never learn of a copy's end, so only this many of those that have ended are kept.
_MOST_LANDED = 16
_NOUNS = {COPIES: "copy", BULK: "bulk copy", PRODUCTS: "`wgmma`"}


@dataclass(eq=False)
class _Transfer:
    """`lanes` have started it and not seen it end. `group` is how many each had committed by then."""

    access: Access
    agent: Agent
    lanes: Mask
    group: Any
    # The phases whose end tells of it, each for some of the lanes.
    phases: list[tuple[Phase, Mask]] = field(default_factory=list)
    # The last wait that it outlasted, and the groups that were committed by then.
    outlasted: tuple[Wait, Any] | None = None
    # Once a barrier has told of it: the lanes that know.
    seen: Mask = False


class Transfers:
    """`listen` asks for the accesses and waits, which cost a kernel nothing until it starts such work."""

    def __init__(self, order: Order, run: facts.KernelRun, log: Log, listen: Callable[[], None]) -> None:
        self.threads, self.run, self._log, self._order = order.threads, run, log, order
        self.state = Pipelines()
        self._listen: Callable[[], None] | None = listen
        self.proxies = Proxies(order, log.accesses)
        self._announced: Issue | None = None
        self.running: list[_Transfer] = []
        self._landed: list[_Transfer] = []
        self._products: list[tuple[Product, Any]] = []
        # By agent and lane: the groups that were committed, and those that were waited for.
        self._committed: dict[Agent, Any] = dict.fromkeys(_NOUNS, 0)
        self._awaited: dict[Agent, Any] = dict.fromkeys(_NOUNS, 0)

    def _wake(self) -> None:
        if self._listen is not None:
            self._listen()
            self._listen = None

    # Starting

    def issue(self, issue: Issue) -> None:
        self._wake()
        if isinstance(issue.work, Product):
            issue.work.pending = issue.guard
            self._products.append((issue.work, self._committed[PRODUCTS]))
        elif isinstance(issue.work, Work):
            self._announced = issue

    def _start(self, issue: Issue, access: Access) -> None:
        work: Any = issue.work
        self._announced = None
        self.proxies.copied.add(access.site)
        if issue.to is not COPIES and access.kind == "read" and (found := self.proxies.unseen_store(access)):
            store, _, lane, offset = found
            deed = (
                f"starts a {_NOUNS[issue.to]} that reads {_place(access, offset)}, "
                "with no `fence.proxy.async` since the plain store to it on {}"
            )
            self._report(
                access, lane, Breach("proxy-fence", deed, store.site.node, None, access.address.memory)
            )
        if not access.doubts and access.offsets is not None and not (work.phase and self.state.adrift):
            phases = [(work.phase, access.guard)] if work.phase else []
            # A bulk copy that reports to a barrier is in no group.
            group = None if work.phase else self._committed[issue.to]
            self.running.append(_Transfer(access, issue.to, access.guard, group, phases))

    def complete(self, complete: Complete) -> None:
        self._wake()
        agent, lanes = complete.agent, complete.guard
        if isinstance(complete.signal, Phase):
            for each in self.running:
                if each.agent is agent and (tied := both(each.lanes, lanes)) is not False:
                    each.phases.append((complete.signal, tied))
        elif agent in _NOUNS:
            state = self.state
            self._committed[agent] = self._committed[agent] + lanes
            state.group_steps += 1
            state.depth = max(state.depth, int(np.max(self._committed[agent] - self._awaited[agent])))

    # Ending

    def wait(self, wait: Wait) -> None:
        on, threads = wait.on, self.threads
        if isinstance(on, str) and on in _NOUNS:
            self._wait_for_groups(on, wait)
            return
        for each in self._landed:
            if isinstance(on, Arrive):
                widen = threads.whole_warps if on.scope == Reach.WARP else threads.whole_blocks
                each.seen = both(True, widen(each.seen))
            else:
                each.seen = either(each.seen, wait.guard)
        if isinstance(on, Phase):
            self._wait_for_phase(on, wait)
        self._landed = [each for each in self._landed[-_MOST_LANDED:] if each.seen is not True]

    def _wait_for_groups(self, agent: Agent, wait: Wait) -> None:
        committed, awaited = self._committed[agent], self._awaited[agent]
        self.state.group_steps += 1
        if wait.pending is None:
            done = committed + 1
        else:
            done = (
                np.minimum(awaited + 1, committed)
                if wait.pending == BUT_THE_OLDEST
                else committed - wait.pending
            )
        self._awaited[agent] = np.where(wait.guard, np.clip(done, awaited, committed), awaited)
        for each in self.running:
            if each.agent is not agent or each.group is None:
                continue
            waiting = both(each.lanes, wait.guard)
            ended = both(waiting, each.group < done)
            if ended is not False:
                each.lanes = without(each.lanes, ended)
                self._enter_again(each.access, ended, wait)
                if agent is not PRODUCTS:
                    self.run.copies[each.access.site] = wait.site
            if ended is not waiting:
                each.outlasted = wait, committed
        self.running = [each for each in self.running if each.lanes is not False]
        if agent is PRODUCTS:
            for product, group in self._products:
                product.pending = without(product.pending, both(wait.guard, group < done))
            self._products = [each for each in self._products if each[0].pending is not False]

    def _enter_again(self, access: Access, lanes: Mask, wait: Wait) -> None:
        if self._order.last_meeting > access.serial:
            later = copy(access)
            later.guard, later.serial, later.epochs = lanes, wait.serial, wait.epochs
            later.heads = self._order.line.heads
            self._log.accesses[access.address.memory].append(later)  # type: ignore[index]

    def _wait_for_phase(self, reached: Phase, wait: Wait) -> None:
        threads = self.threads
        in_block = both(True, threads.whole_blocks(wait.guard))
        for each in self.running:
            for (barrier, index), lanes in each.phases:
                if barrier is not reached.barrier:
                    continue
                waiting = both(both(each.lanes, lanes), in_block)
                ended = both(waiting, (index < reached.index)[threads.block_of])
                if ended is not False:
                    each.lanes = without(each.lanes, ended)
                    self._landed.append(
                        _Transfer(each.access, each.agent, ended, None, [], (wait, 0), wait.guard)
                    )
                if ended is not waiting:
                    each.outlasted = wait, 0
        self.running = [each for each in self.running if each.lanes is not False]

    def gap(self, gap: Gap) -> None:
        if gap.unfollowed or gap.may_order > Reach.THREAD:
            self.proxies.trust(gap.serial)
            self._forget()
        # Code that was not followed may have initialised a barrier, or arrived at one.
        self.state.adrift |= gap.unfollowed and gap.may_order > Reach.THREAD

    def rounds_left_out(self, steps: tuple[int, int]) -> None:
        if steps != self.state.steps:
            self._forget()
            self.state.adrift |= steps[1] != self.state.barrier_steps

    def _forget(self) -> None:
        for product, _ in self._products:
            product.pending = False
        self.running, self._landed, self._products = [], [], []

    # What gets in the way

    def access(self, access: Access) -> None:
        issue: Any = self._announced
        starts = issue is not None and issue.work.place is access.address
        if access.order != "plain":
            # A flag may pass on the news.
            self._landed = []
        if self._products and access.value is not None:
            self._check_stored(access)
        for each in (*self.running, *self._landed):
            other = each.access
            if (access.kind == "read" == other.kind) or not may_overlap(other, access):
                continue
            # Threads that are held to the last row copy the same bytes again.
            if starts and issue.to is each.agent is COPIES and np.all(each.group == self._committed[COPIES]):
                continue
            if met := meeting(self.threads, other, each.lanes, access, without(access.guard, each.seen)):
                self._report(access, met[1], self._too_early(access, each, met[0], met[2]))
                break
        if starts:
            self._start(issue, access)

    def _check_stored(self, store: Access) -> None:
        value: Any = store.value
        for part in value.data.values() if value.data.__class__ is dict else (value,):
            product = part.origin
            if isinstance(product, Product) and (early := both(store.guard, product.pending)) is not False:
                deed = "stores a result of the `wgmma` on {}, which no `wgmma.wait_group` has covered yet"
                self._report(store, first_lane(early), Breach("unfinished-product", deed, product.site.node))
                return

    def _too_early(self, access: Access, transfer: _Transfer, lane: int, offset: int) -> Breach:
        other, memory = transfer.access, access.address.memory
        verb, noun = "reads" if access.kind == "read" else "writes", _NOUNS[transfer.agent]
        doing = "reading" if other.kind == "read" else "writing"
        deed = f"{verb} {_place(access, offset)} while a {noun} may still be {doing} it: "
        wait, committed = transfer.outlasted or (None, 0)
        if wait is None:
            return Breach(
                "no-wait", deed + "nothing has waited for it since {}", other.site.node, None, memory
            )
        node: Node = wait.site.node
        if transfer.seen is not False:
            deed += "other threads have waited for it on {}, but this one has not"
            return Breach("unseen-wait", deed, node, None, memory)
        if isinstance(wait.on, Phase):
            name, phase = wait.on.barrier.name, int(wait.on.index[self.threads.block_of[lane]])
            deed += f"it belongs to phase {phase} of {name}, and the wait on {{}} is for the phase before"
            return Breach("wait-parity", deed, node, phase & 1, memory)
        newer = int(at_lane(committed - transfer.group, lane)) - 1
        if newer < 0:
            deed += "it was in no committed group when the wait on {} ran"
            return Breach("no-commit", deed, node, None, memory)
        rank = f"has only {counted(newer, 'group')} after it" if newer else "is in the newest"
        if wait.pending == BUT_THE_OLDEST:
            deed += "the wait on {} covers only the oldest stage, and it is in a later one"
            return Breach("wait-count", deed, node, None, memory)
        deed += (
            f"the wait on {{}} leaves {counted(wait.pending or 0, 'group')} pending, and the {noun} {rank}"
        )
        return Breach("wait-count", deed, node, (wait.pending or 0) - newer, memory)

    def misuse(self, misuse: Misuse) -> None:
        self._report(misuse, first_lane(misuse.lanes), misuse.breach, misuse.taint)

    def _report(self, event: Event, lane: int, breach: Breach, taint: int = 0) -> None:
        if event.doubts:
            self.run.leave_open(event.site, f"a thread may go wrong, {facts.UNDECIDED}")
        else:
            taint |= event.address.taint if isinstance(event, Access) else 0
            self.run.report(facts.Misuse(event.site, self.threads.thread(lane), taint, breach))


def _place(access: Access, offset: int) -> str:
    memory: Any = access.address.memory
    return element(memory, offset, UNSIGNED_CHAR if access.size > 16 else access.address.type)
