"""Says how much of a kernel its analysis has covered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from warplens_rules.analysis.following.unreached import unreached_barriers
from warplens_rules.analysis.race_reach import is_admitted
from warplens_rules.analysis.runner import Outcome
from warplens_rules.analysis.verdicts import BARRIERS, BOUNDS, RACES
from warplens_rules.judge.bounds import is_about_bounds
from warplens_rules.judge.facts import UNDECIDED, FailedAssertion, Race
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.values.events import Gap
from warplens_rules.values.taint import NOT_FROM_SOURCE, SAMPLED

UNPARSED = "it has a syntax error, or C++ that Warplens can't parse"


# What only hides indices, rounds or branches from a sampled run. To the solver these are terms.
_OF_ALL_THREE = re.compile(
    r".*nor whether threads meet there|it is not known wh(?:at a pointer points to|ether .*threads .*)"
    r"|a loop was not followed to its end|the number of a loop's rounds is not known"
)
_ALL_THREE = frozenset((RACES, BARRIERS, BOUNDS))


def what_is_missing(
    outcomes: Sequence[Outcome],
    launches: Sequence[Launch],
    where: Callable[[ir.Node], str],
    settled: Callable[[], frozenset[str]] = frozenset,
    replays: Sequence[Outcome] = (),
) -> str | None:
    """Why the analysis is only partial; None when it has no gap. `launches` are all those in sight.

    What unknown data leaves open is no gap if the `replays`, which have data, got through that place, or if
    the solver has `settled` the rules that it bears on.
    """
    if reason := what_was_not_run(outcomes, launches, where):
        is_followed = not any(run.stopped or launch.has_guessed_template for launch, run in outcomes)
        is_replayed = replays and not what_was_not_run([*outcomes, *replays], launches, where)
        if not (is_replayed or (is_followed and settled() >= _ALL_THREE)):
            return reason
    passed = {node for _, run in replays if isinstance(run, Replayed) for node in run.passed}

    def left(gaps: Iterable[Gap]) -> list[Gap]:
        return [gap for gap in gaps if not (gap.site.node in passed and _is_for_lack_of_data(gap))]

    seen = [gap for _, run in outcomes for gap in run.gaps.values()]
    gaps = left(seen)
    # A replay tells of one choice of data, and may have gaps of its own.
    gaps += left(
        gap for _, run in replays[:1] if len(gaps) < len(seen) or reason for gap in run.gaps.values()
    )
    for gap in gaps:
        if (rules := _left_open(gap)) is None or not rules <= settled():
            return _placed(gap.site.node, gap.reason, where)
    for launch, run in outcomes:
        for race in run.of(Race) if launch.sample == "round" else ():
            if not is_admitted(race, launch, run) and RACES not in settled():
                reason = f"threads meet at {name_of(race.memory)}, perhaps only for sampled sizes"
                return _placed(race.site.node, reason, where)
    return None


def _is_for_lack_of_data(gap: Gap) -> bool:
    return _left_open(gap) is not None or gap.reason.endswith(UNDECIDED)


def _left_open(gap: Gap) -> frozenset[str] | None:
    """None if it bears on more than the solver is asked."""
    if is_about_bounds(gap):
        return frozenset([BOUNDS])
    return _ALL_THREE if _OF_ALL_THREE.fullmatch(gap.reason) else None


def _placed(node: ir.Node, reason: str, where: Callable[[ir.Node], str]) -> str:
    return reason if isinstance(node, ir.Function) else f"{reason} ({where(node)})"


def what_was_not_run(
    outcomes: Sequence[Outcome], launches: Sequence[Launch], where: Callable[[ir.Node], str]
) -> str | None:
    """The gaps at which code was left out, rather than a verdict on it."""
    kernel = outcomes[0].launch.kernel
    if stopped := next((run.stopped for _, run in outcomes if run.stopped), None):
        return _placed(*stopped, where)
    if all(launch.forced and launch.origin == "made-up" for launch, _ in outcomes):
        return "no instantiation is in sight, so its template arguments were guessed"
    if all(launch.forced and taint_of(launch.block) & NOT_FROM_SOURCE for launch, _ in outcomes):
        return "no inputs were found that lead to its launch"
    failures = [next(iter(run.of(FailedAssertion)), None) for _, run in outcomes]
    if all(failures) and failures[0] is not None:
        return f"every launch that was tried stops at the assertion on {where(failures[0].site.node)}"
    if are_idle(outcomes) and any(isinstance(node, ir.Index) for node in kernel.walk()):
        return "with the sampled inputs no thread gets as far as its first access"
    barrier = next(unreached_barriers(outcomes, launches), None)
    return f"no launch that was tried gets to the barrier on {where(barrier)}" if barrier else None


def are_idle(outcomes: Sequence[Outcome]) -> bool:
    """Whether the sampled inputs turn every thread away before its first access."""
    return all(not run.uses and not run.patterns and run.path & SAMPLED for _, run in outcomes)
