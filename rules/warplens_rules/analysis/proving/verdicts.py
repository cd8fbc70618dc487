"""Asks the prover for each of a kernel's three verdicts."""

from __future__ import annotations

from collections.abc import Iterable

from warplens_rules.analysis.proving import proofs, wording
from warplens_rules.analysis.proving.prover import Cover, Prover
from warplens_rules.analysis.verdicts import BARRIERS, BOUNDS, RACES, Verdicts, unproved


def verdicts_of(prover: Prover, written: Iterable[str]) -> Verdicts:
    """`written` are the conditions in the kernel's comments."""
    covers = {RACES: prover.cover(proofs.is_free_of_races), BARRIERS: prover.cover(proofs.barriers_converge)}
    inside = prover.cover_each(proofs.has_no_overrun)
    if prover.obstacle:
        return unproved("unknown", prover.obstacle)
    is_measured = inside and not any(inquiry.unmeasured for _, inquiry in inside.proofs)
    proved = {rule: x for rule, x in (*covers.items(), (BOUNDS, inside if is_measured else None)) if x}
    return Verdicts(
        {rule: "proved" if rule in proved else "sampled" for rule in (RACES, BARRIERS, BOUNDS)},
        _assumes(proved, written),
        {
            rule: wording.free_sizes(x.proofs) if x.is_general else "for the launches in sight"
            for rule, x in proved.items()
        },
        frozenset([*proved, *[BOUNDS] * bool(inside)]),
    )


def _assumes(proved: dict[str, Cover], written: Iterable[str]) -> tuple[str, ...]:
    if not proved:
        return ()
    every = [proof for cover in proved.values() for proof in cover.proofs]
    # The narrowest claim names the shapes. Those in sight need no naming.
    shaped = next((x for rule in (RACES, BARRIERS, BOUNDS) if (x := proved.get(rule))), None)
    settings = [setting for setting, _ in shaped.proofs] if shaped else []
    lone = [setting for setting, _ in every if setting.launch.origin == "made-up"]
    found = [
        *wording.of_shapes([max(lone, key=lambda each: len(each.context.values))] if lone else settings),
        *wording.of_templates(settings),
        *(f"`{each}`" for each in written),
        *wording.of_assertions(every),
        *(text for setting, _ in every for text in setting.assumes),
        *wording.of_pointers(proved[RACES].proofs if RACES in proved else []),
        *wording.of_arithmetic(every),
        *wording.of_order(every),
        *["accesses stay inside their arrays"] * (RACES in proved and BOUNDS not in proved),
    ]
    return tuple(dict.fromkeys(found))
