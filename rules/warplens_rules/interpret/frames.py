"""The locals of a running call, and the lambdas that keep them."""

from __future__ import annotations

from typing import Any, NamedTuple

from warplens_rules.model.ir import Declaration, Function
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import Ref


class Frame:
    """One call's locals, by their declarations."""

    __slots__ = (
        "breaks",
        "cleanups",
        "continues",
        "function",
        "gives_reference",
        "labels",
        "locals",
        "older_temporaries",
        "returns",
        "scope",
        "this",
    )

    def __init__(self, scope: Scope, this: Ref | None = None) -> None:
        self.scope = scope
        self.this = this
        self.locals: dict[Declaration, Any] = {}
        self.cleanups: list[Ref] = []
        # How many of the machine's temporaries belong to the callers.
        self.older_temporaries = 0
        # The `cv` of the result, once that has turned out to be a reference.
        self.gives_reference: int | None = None
        self.function: Function | None = None
        # The `Target`s of `goto`, `return`, `break` and `continue`.
        self.labels: dict[str, Any] = {}
        self.returns: Any = None
        self.breaks: Any = None
        self.continues: Any = None


class Closure(NamedTuple):
    """`state` lists the captures that a copy of the lambda has to copy in its turn."""

    function: Function
    visible: dict[str, Declaration]
    frame: Frame
    state: tuple[Declaration, ...] = ()
