"""Plants one bug at a time in the kernels whose code is all followed, and reports the share caught.

Usage: python tests/benchmarks/mutation.py [--list] [--sample N [--seed S]] FOLDER...

A mutant lacks one block barrier, or has `<=` for the `<` of one guard: a comparison of a thread-dependent
index in an `if`, a ternary or the condition of a thread-strided loop. It is caught when it gets a
bug-category error or warning that the original lacks. Mutants that harmless.py shows to be harmless are left
out, caught or not, and counted apart. Only the mutated kernels are checked, with the solver. A mutant that is
proved free of a fault that a run shows is always named. No file is changed. The exit status is 1
when a target is missed or a proof is wrong.
"""

import argparse
import random
from collections import Counter
from itertools import groupby
from pathlib import Path

from harmless import why_harmless
from mutants import mutants_in

from warplens.project.checker import Checker
from warplens.project.files import CUDA_SUFFIXES, absolute, sources_under
from warplens.project.projects import Projects
from warplens_rules.analysis.status import what_was_not_run
from warplens_rules.analysis.verdicts import FAULTS
from warplens_rules.checks.engine import all_rules, check_for_harm
from warplens_rules.checks.evidence import witnesses
from warplens_rules.syntax.limits import Refusal

KINDS = ("barrier", "guard")
TARGET = 0.93
CAUGHT, MISSED, HARMLESS = "caught", "missed", "harmless"
WRONGLY_PROVED = "WRONGLY PROVED"
REFUTES = {"warp-synchronous": "data-race", "memory-order": "data-race"}


def candidates(checker, paths):
    for path in paths:
        try:
            yield from mutants_in(checker.analyse(path).program)
        except Refusal as refusal:
            print(f"  refused: {refusal}")


def sampled(mutants, count, seed):
    chosen = []
    for kind in KINDS:
        alike = [mutant for mutant in mutants if mutant.kind == kind]
        chosen += random.Random(seed).sample(alike, min(count, len(alike)))
    return sorted(chosen)


def alarms(analysis):
    """The rule and line of each bug-category error and warning."""
    report = check_for_harm(analysis, [name for name, rule in all_rules().items() if rule.category == "bug"])
    for failure in report.failures:
        print(f"  crash: {analysis.path}: {failure}")
    lines = analysis.lines(analysis.path)
    grave = (each for each in report.findings if each.severity in ("error", "warning"))
    return {(each.rule, lines.position(each.span.start)[0]) for each in grave}


def is_followed(analysis, kernel):
    """A gap in a verdict excuses no miss, so only code that was not run at all leaves a kernel out."""
    if analysis.status(kernel)[0] == "skipped":
        return False
    return not what_was_not_run(analysis.outcomes(kernel), analysis.launches_of(kernel), analysis.where)


def about(checker, path, places):
    """The analysis, with the solver, of the file's kernels at those places alone."""
    analysis = checker.analyse(path, solves=True)
    analysis.kernels = [each for at, each in enumerate(analysis.kernels) if at in places]
    # Every kernel that the file launches would be replayed.
    analysis.all_launches = [each for kernel in analysis.kernels for each in analysis.launches_of(kernel)]
    return analysis


def proved(analysis):
    verdicts = [analysis.verdicts(each).by_rule for each in analysis.kernels]
    return {rule for rule in verdicts[0] if all(each[rule] == "proved" for each in verdicts)}


def judge(checker, path, mutants):
    """Yields each mutant of a followed kernel with its verdict, and the new rules or the reason."""
    original = checker.analyse(path)
    targets, text, reader = mutants_in(original.program), original.text(path), checker.project.reader
    known = {}
    for mutant in mutants:
        kernels = targets[mutant].kernels
        if not any(is_followed(original, each) for each in kernels):
            continue
        if reason := why_harmless(original, mutant.kind, targets[mutant]):
            yield mutant, HARMLESS, reason
            continue
        places = tuple(at for at, each in enumerate(original.kernels) if each in kernels)
        reader.overlays = {path: mutant.applied_to(text)}
        analysis = about(checker, path, places)
        raised = alarms(analysis)
        shown = {rule for rule, kind in FAULTS.items() if any(witnesses(analysis, kind))}
        proofs = proved(analysis) if shown or mutant.kind == "barrier" else set()
        reader.overlays = {}
        if raised and places not in known:
            known[places] = alarms(about(checker, path, places))
        new = {rule for rule, _ in raised - known.get(places, set())}
        # A guard that admits its bound is reported even if no launch in sight has a thread there.
        if wrong := proofs & shown & {REFUTES.get(rule, rule) for rule in new}:
            yield mutant, WRONGLY_PROVED, ", ".join(sorted(wrong))
        if new:
            yield mutant, CAUGHT, ", ".join(sorted(new))
        else:
            yield (
                mutant,
                MISSED,
                "proved free of races" * (mutant.kind == "barrier" and "data-race" in proofs),
            )


def measure(folder, options):
    paths = sorted(path for path in sources_under(absolute(folder)) if path.endswith(CUDA_SUFFIXES))
    tally = Counter()
    if not paths:
        return tally
    checker = Checker(Projects(folders=[absolute(folder)]).of(paths[0]))
    mutants = sorted(candidates(checker, paths))
    chosen = sampled(mutants, options.sample, options.seed) if options.sample else mutants
    for path, group in groupby(chosen, key=lambda mutant: mutant.path):
        lines = checker.analyse(path).lines(path)
        for mutant, verdict, detail in judge(checker, path, group):
            tally[mutant.kind, verdict] += 1
            tally[mutant.kind, verdict, detail] += 1
            if options.verbose or verdict == WRONGLY_PROVED or (options.list and verdict != CAUGHT):
                code = lines.line_text(mutant.line - 1).strip()
                column = lines.position(mutant.start)[1] + 1
                outcome = f"{verdict} ({detail})" if detail else verdict
                print(f"  {path}:{mutant.line}:{column}: {mutant.kind} {outcome}: {code}", flush=True)
    return tally


def share(tally, kind):
    counted = tally[kind, CAUGHT] + tally[kind, MISSED]
    return tally[kind, CAUGHT] / counted if counted else 1


def summarise(name, tally):
    for kind in KINDS:
        caught, counted = tally[kind, CAUGHT], tally[kind, CAUGHT] + tally[kind, MISSED]
        reasons = [f"{n}: {key[2]}" for key, n in tally.items() if key[:2] == (kind, HARMLESS) and key[2:]]
        left_out = f"; {tally[kind, HARMLESS]} harmless left out ({'; '.join(reasons)})" if reasons else ""
        print(
            f"{name}: {kind}s: caught {caught} of {counted}, {share(tally, kind):.0%}{left_out}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="name the missed and the harmless mutants")
    parser.add_argument("--verbose", action="store_true", help="name the caught ones too")
    parser.add_argument("--sample", type=int, metavar="N", help="draw N mutants of each kind per folder")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    options = parser.parse_args()
    total = Counter()
    for folder in options.folders:
        tally = measure(folder, options)
        summarise(folder.resolve().name, tally)
        total += tally
    if len(options.folders) > 1:
        summarise("all", total)
    wrong = sum(total[kind, WRONGLY_PROVED] for kind in KINDS)
    print(f"wrongly proved: {wrong}")
    return bool(wrong) or any(share(total, kind) < TARGET for kind in KINDS)


if __name__ == "__main__":
    raise SystemExit(main())
