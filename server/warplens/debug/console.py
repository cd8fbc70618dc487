"""Commands for the debug console, so that any client reaches what the protocol has no request for."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from warplens.debug.configuration import index_in
from warplens.debug.session import Session
from warplens.debug.wire import Refused
from warplens_rules.analysis.debugging.recordings import (
    CannotShow,
    Item,
    Moment,
    Stop,
    Thread,
    View,
    thread_name,
)
from warplens_rules.analysis.debugging.source import expression
from warplens_rules.model.ir import Expr

_HELP = """\
thread X[,Y,Z] [block X[,Y,Z]]   choose a thread
block X[,Y,Z] [thread X[,Y,Z]]   choose a block
barrier                          run to the thread's next barrier
back                             step back
reverse                          run backwards, to a breakpoint or the start
who EXPRESSION                   say who last wrote that variable or element
origin EXPRESSION                go back to that write
lanes EXPRESSION                 show it in each lane of the warp
Anything else is a C++ expression."""
_CHOICE = re.compile(r"(thread|block)([^a-z]*)(?:(?:of\s+)?(thread|block)(.*))?", re.S)


class Reply(NamedTuple):
    """The `move` follows once the client has the answer."""

    item: Item
    move: Callable[[], Stop] | None = None


class Console:
    def __init__(self, session: Session, thread: Thread, view: View) -> None:
        self._session, self._debugger, self._thread, self._view = session, session.debugger, thread, view

    def evaluate(self, text: str, context: str | None) -> Reply:
        """A variable goes before a command of its name, and only the console itself may move the run."""
        word, rest = re.split(r"(?<=\w)\b|$", text.strip(), maxsplit=1)
        commands: dict[str, Callable[[str], Reply]] = {"who": self._who, "lanes": self._lanes}
        if context in ("repl", None):
            commands |= dict.fromkeys(("thread", "block"), lambda rest: self._choose(word + rest))
            commands["origin"] = self._origin
            moves = {
                "barrier": self._debugger.to_barrier,
                "back": self._debugger.step_back,
                "reverse": self._debugger.reverse,
            }
            if word in moves and not rest and not self._view.has(word):
                return Reply(Item("", ""), moves[word])
            if word in ("help", "commands") and not rest:
                return Reply(Item("", _HELP))
        if word in commands and context != "hover" and not (self._view.has(word) and self._parses(text)):
            return commands[word](rest)
        return Reply(self._view.evaluate(self._parse(text), text.strip()))

    def _parse(self, text: str) -> Expr:
        if not text.strip():
            raise Refused("Give an expression, such as `y[3]`.")
        return expression(self._session.target.source.analysis.program, text)

    def _parses(self, text: str) -> bool:
        try:
            return bool(self._parse(text))
        except CannotShow:
            return False

    def _choose(self, text: str) -> Reply:
        found, (position, block) = _CHOICE.fullmatch(text), self._thread
        if found is None:
            raise Refused("Write `thread 5`, `block 2,1` or `thread 5 block 2`.")
        for what, index in (found.group(1, 2), found.group(3, 4)) if found[2].strip() or found[3] else ():
            position = index_in(index, what) if what == "thread" else position
            block = index_in(index, what) if what == "block" else block
        self._debugger.check(thread := Thread(position, block))
        name = thread_name(self._debugger.recording, thread)
        return Reply(
            Item("", name), None if thread == self._thread else lambda: self._debugger.choose(thread)
        )

    def _lanes(self, text: str) -> Reply:
        return Reply(self._view.across_warp(self._parse(text), text.strip()))

    def _who(self, text: str) -> Reply:
        return Reply(self._writer(text.strip())[0])

    def _origin(self, text: str) -> Reply:
        item, moment = self._writer(text.strip())
        return Reply(item, (lambda: self._debugger.travel(moment)) if moment and moment.location else None)

    def _writer(self, text: str) -> tuple[Item, Moment | None]:
        cell, source = self._view.cell(self._parse(text), text), self._session.target.source
        moment = self._debugger.writer(cell)
        if moment is None or moment.location is None:
            given = "" if cell.memory.space == "shared" else " It is as the launch gave it."
            return Item("", f"No thread has written `{text}`.{given}"), None
        who, where = thread_name(moment.recording, moment.thread), source.where(moment.location)
        return Item(
            "", f"`{text}` was last written by {who}, on {where}: {source.line_text(moment.location)}"
        ), moment
