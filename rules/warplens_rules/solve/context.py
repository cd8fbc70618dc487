"""What is known of the launches that a question is about."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.values.terms import Term, term

# In the condition on a memory's contents: where a load reads, in bytes, and what it finds.
OFFSET, VALUE = term("parameter", None, label="the offset"), term("parameter", None, label="the value")


class Context(NamedTuple):
    """A memory has the name of the first parameter that points into it, or that of its variable."""

    # What the kernel's symbols are, in terms of any others. So too for a `load` at a constant offset.
    values: tuple[tuple[Term, Term], ...] = ()
    constraints: tuple[Term, ...] = ()
    # In bytes, from where the pointer points; or from the allocation's start, if several point into it.
    lengths: tuple[tuple[str, Term], ...] = ()
    # How many bytes of its allocation lie before where a pointer points.
    starts: tuple[tuple[str, Term], ...] = ()
    contents: tuple[tuple[str, Term], ...] = ()
    # The memories whose elements all differ.
    distinct: tuple[str, ...] = ()


def other(value: Term) -> Term:
    """As the second thread of a question sees it."""
    return term("other", None, value)
