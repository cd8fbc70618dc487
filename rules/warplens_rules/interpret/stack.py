"""Room on Python's stack for the evaluators' recursion."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_WORDS = 1 << 16


def with_deep_stack(work: Callable[[], T]) -> T:
    """CPython maps a 16 KB piece of stack for the call that needs it, and unmaps it at the return.

    An interpreter crosses such an edge all the time. A huge frame gets a piece of twice its size instead, and
    the calls that it makes use the rest.
    """
    return work()


with_deep_stack.__code__ = with_deep_stack.__code__.replace(co_stacksize=_WORDS)
