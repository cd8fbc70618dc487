"""The only code that sees z3. It speaks SMT-LIB text, and its limits count z3's own steps, never time.

Everything is asserted inside a `push`, where z3 uses its incremental core and none of the tactics that ignore
the limit.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

from warplens_rules.syntax.recent import Recent

# A step takes 0.1 to 1 microseconds.
_PROBE, _GLANCE, _FULL = 12_000, 15_000, 800_000
# These two procedures can run far past the limit, and z3 would take Ctrl-C for itself.
_OPTIONS = "".join(f"(set-option :{x} false)" for x in ("smt.arith.nl.nra", "smt.arith.nl.grobner", "ctrl_c"))
_VALUE = re.compile(r"\(\w+ (\(- )?(\d+)")
_answers = Recent[str, tuple[bool | None, int]](2048)
_own = threading.local()


@cache
def _z3() -> Any:
    import z3

    return z3


class Session:
    """What it answers depends on what it was told before, and on nothing else."""

    def __init__(self) -> None:
        core = _z3().z3core
        settings = core.Z3_mk_config()
        self._context = core.Z3_mk_context_rc(settings)
        core.Z3_del_config(settings)
        self._handler = core.Z3_set_error_handler(self._context, lambda context, error: None)
        self.tell(f"{_OPTIONS}(push)")

    def close(self) -> None:
        _z3().z3core.Z3_del_context(self._context)

    def tell(self, text: str) -> str:
        return str(_z3().z3core.Z3_eval_smtlib2_string(self._context, text))

    def check(self, text: str, steps: int = _FULL, wanted: Iterable[str] = ()) -> list[int] | bool | None:
        """With the text for this check alone: the wanted values if it can hold, else False. None is open."""
        limit = "(set-option :reproducible-resource-limit {})"
        answer = self.tell(f"(push){text}{limit.format(steps)}(check-sat){limit.format(0)}").split()[-1]
        names = " ".join(wanted)
        values = _VALUE.findall(self.tell(f"(get-value ({names}))")) if names and answer == "sat" else []
        self.tell("(pop)")
        if answer == "sat":
            return [-int(digits) if sign else int(digits) for sign, digits in values]
        return False if answer == "unsat" else None


def can_hold(text: str, *, thoroughly: bool = True) -> tuple[bool | None, int]:
    """None when the budget runs out; and the steps, if it took many. Both are those of a new session."""
    # Reading a question takes steps too.
    found, glance = _answers.get(text), _GLANCE + 2 * len(text)
    if found is None:
        # Starting a session takes ten times as long as most questions.
        shared = vars(_own).pop("session", None) or Session()
        answer = shared.check(text, glance if thoroughly else _PROBE)
        # One that was interrupted would still hold its question, and is not put back.
        _own.session = shared
        found = _answers.put(text, (None if answer is None else answer is not False, 0))
    if found == (None, 0) and thoroughly:
        session = Session()
        answer = session.check(text)
        steps = int(session.tell("(get-info :rlimit)").split()[-1].rstrip(")"))
        session.close()
        is_hard = steps > 3 * glance
        found = _answers.put(text, (None if answer is None else answer is not False, steps * is_hard))
    return found
