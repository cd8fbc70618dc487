"""The names that `select` and `ignore` take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache

from warplens_rules.checks import catalogue
from warplens_rules.checks.finding import Category
from warplens_rules.checks.unused_ignores import MANUAL, UNUSED_IGNORE


@cache
def categories() -> Mapping[str, Category]:
    """Of every rule, by its name."""
    of_rules = {name: rule.category for name, rule in catalogue.all_rules().items()}
    return of_rules | {UNUSED_IGNORE: "robustness"}


def manual(name: str) -> str:
    return MANUAL if name == UNUSED_IGNORE else catalogue.manual(name)


def summary(name: str) -> str:
    return manual(name).partition("\n")[0]


def expand(selectors: Iterable[str]) -> tuple[str, ...]:
    """The rules that these names, categories or `all` stand for."""
    known = categories()
    names: list[str] = []
    for selector in selectors:
        matches = [name for name, category in known.items() if selector in (name, category, "all")]
        if not matches:
            close = get_close_matches(selector, [*known, *known.values()], n=1)
            advice = f"did you mean {close[0]}?" if close else "`warplens explain` lists the rules"
            raise ValueError(f"there is no rule {selector!r}; {advice}")
        names += matches
    return tuple(dict.fromkeys(names))
