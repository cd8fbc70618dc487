"""Gives the summary of a kernel, which is made once for as long as the code behind it stays the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.analysis.runner import code_behind
from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.arguments import Given
from warplens_rules.modes.symbolic.machine import SymbolicMachine
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.syntax.recent import Recent

_BUDGET, _BUDGET_FOR_PROOFS = 4_000, 20_000
# For one kernel: its instantiations, and the versions of its helpers.
_KEPT = 8


def summary_of(launch: Launch, cancelled: Callable[[], bool] | None, given: Given | None = None) -> Summary:
    """Of the launch, only the template arguments count. With `given`, the summary is one for proofs."""
    kept = kept_on(launch.kernel, "_thorough" if given else "_summaries", lambda: Recent[Any, Summary](_KEPT))
    key = (launch.key[1], code_behind(launch), given)
    found = kept.get(key)
    if found is None:
        machine = SymbolicMachine(_BUDGET_FOR_PROOFS if given else _BUDGET, given)
        machine.cancelled = cancelled
        found = kept.put(key, machine.execute(launch.instance))
        machine.discard()
    return found
