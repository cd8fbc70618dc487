"""Finds the rules: each is a file `checks/<family>/<rule_name>.py` that defines `RULE`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from types import ModuleType

from warplens_rules import checks
from warplens_rules.checks.rule import Rule


@cache
def _modules() -> dict[str, ModuleType]:
    found = pkgutil.walk_packages(checks.__path__, f"{checks.__name__}.")
    modules = (importlib.import_module(each.name) for each in found)
    return {module.RULE.name: module for module in modules if hasattr(module, "RULE")}


@cache
def all_rules() -> Mapping[str, Rule]:
    """By name, in alphabetical order."""
    return {name: _modules()[name].RULE for name in sorted(_modules())}


def rule_named(name: str) -> Rule:
    """Raises ValueError, with the nearest name, when there is no such rule."""
    if name not in all_rules():
        import difflib

        nearest = difflib.get_close_matches(name, all_rules(), n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"the rules are {', '.join(all_rules())}"
        raise ValueError(f"unknown rule {name!r}: {advice}")
    return all_rules()[name]


def manual(name: str) -> str:
    """A rule's page in Markdown. Its first line is a summary."""
    return (_modules()[rule_named(name).name].__doc__ or "").strip() + "\n"
