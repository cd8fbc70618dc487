"""The answers about a paused run: threads, frames, scopes and variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from warplens.debug.session import Session
from warplens.debug.wire import Refused, field, required
from warplens_rules.analysis.debugging.recordings import Item, Thread, View, group, thread_name

Json = dict[str, Any]
# A client that does not page gets no more elements at once, and ranges of them instead.
_MOST_AT_ONCE = 1024
_LARGEST_ID = (1 << 31) - 1


@dataclass
class Client:
    """What it has said of itself."""

    first_line: int = 1
    first_column: int = 1
    takes_uris: bool = False


class Frame(NamedTuple):
    thread: Thread
    view: View


class Inspection:
    def __init__(self, session: Session, client: Client) -> None:
        self._session, self._client = session, client
        self._threads: dict[int, Thread] = {}
        # Numbers are never used twice, so that one from an earlier stop is refused.
        self._numbers = count(1)
        self._frames: dict[int, Frame] = {}
        self._parents: dict[int, Callable[[], Item]] = {}

    def forget(self) -> None:
        self._frames.clear()
        self._parents.clear()

    def id_of(self, thread: Thread) -> int:
        """One more than its number in the grid, wherever that fits."""
        number = 0
        grid, block = self._session.debugger.recording.shape
        for index, size in zip((*thread.position, *thread.block)[::-1], (*block, *grid)[::-1], strict=True):
            number = number * size + index
        number = number % _LARGEST_ID + 1
        self._threads[number] = thread
        return number

    def thread_in(self, arguments: Json) -> Thread:
        """Any thread of the grid, listed or not."""
        if (number := field(arguments, "threadId", int)) is None:
            return self._session.debugger.focus
        if number in self._threads:
            return self._threads[number]
        grid, block = self._session.debugger.recording.shape
        rest, indices = number - 1, []
        for size in (*block, *grid):
            rest, index = divmod(rest, size)
            indices.append(index)
        if rest:
            raise Refused(f"There is no thread with the id {number}.")
        x, y, z, across, down, deep = indices
        return Thread((x, y, z), (across, down, deep))

    def threads(self) -> Json:
        recording = self._session.debugger.recording
        return {
            "threads": [
                {"id": self.id_of(x), "name": thread_name(recording, x)} for x in self._session.warp()
            ]
        }

    def stack_trace(self, arguments: Json) -> Json:
        thread, run = self.thread_in(arguments), self._session.debugger.run
        top = run.position_of(thread)
        frames = []
        for position in top.stack() if top else ():
            view, (path, line, column) = View(run, thread, position), position.location
            self._frames[number := next(self._numbers)] = Frame(thread, view)
            is_past = position is top and not run.is_active(thread)
            frames.append(
                {
                    "id": number,
                    "name": view.function + " (waiting after this line)" * is_past,
                    "source": {
                        "name": Path(path).name,
                        "path": Path(path).as_uri() if self._client.takes_uris else path,
                    },
                    "line": line + self._client.first_line,
                    "column": column + self._client.first_column,
                }
            )
        start, levels = max(field(arguments, "startFrame", int) or 0, 0), field(arguments, "levels", int)
        return {"stackFrames": frames[start:][: levels or None], "totalFrames": len(frames)}

    def frame_in(self, arguments: Json) -> Frame:
        """With none, the focus's innermost."""
        if (number := field(arguments, "frameId", int)) is not None:
            if number not in self._frames:
                raise Refused("That frame is from an earlier stop.")
            return self._frames[number]
        run, focus = self._session.debugger.run, self._session.debugger.focus
        return Frame(focus, View(run, focus, run.position_of(focus) or run.here))

    def scopes(self, arguments: Json) -> Json:
        view = self.frame_in(arguments).view
        scopes = {
            "Locals": view.locals,
            "Warp": view.warp,
            "Shared memory": view.shared,
            "Buffers": view.buffers,
            "Thread": view.built_ins,
        }

        def scope(name: str) -> Json:
            hint = {"presentationHint": "locals"} if name == "Locals" else {}
            number = self._keep(lambda: group(name, scopes[name]()))
            return {"name": name, "variablesReference": number, "expensive": False, **hint}

        return {"scopes": [scope(name) for name in scopes]}

    def variables(self, arguments: Json) -> Json:
        if (make := self._parents.get(required(arguments, "variablesReference", int))) is None:
            raise Refused("That variable is from an earlier stop.")
        parent = make()
        if parent.child is None or field(arguments, "filter", str) == (
            "named" if parent.is_array else "indexed"
        ):
            return {"variables": []}
        start, wanted = (max(field(arguments, name, int) or 0, 0) for name in ("start", "count"))
        indices = range(parent.count)[start:][: wanted or None]
        is_long = len(indices) > _MOST_AT_ONCE * (16 if wanted else 1)
        children = _ranges(parent.child, indices) if is_long else map(parent.child, indices)
        return {"variables": [self._variable(each) for each in children]}

    def _variable(self, item: Item) -> Json:
        again = {"evaluateName": item.expression} if item.expression else {}
        return {"name": item.name, "value": item.text, **self.described(item), **again}

    def described(self, item: Item) -> Json:
        """What a variable and the result of an expression have in common."""
        found: Json = {"variablesReference": self._keep(lambda: item) if item.count else 0}
        if item.count:
            found["indexedVariables" if item.is_array else "namedVariables"] = min(item.count, _LARGEST_ID)
        return found | ({"type": item.type} if item.type else {})

    def _keep(self, make: Callable[[], Item]) -> int:
        self._parents[number := next(self._numbers)] = make
        return number


def _ranges(child: Callable[[int], Item], indices: range) -> list[Item]:
    step = _MOST_AT_ONCE
    while len(indices) > step * _MOST_AT_ONCE:
        step *= _MOST_AT_ONCE

    def item(part: range) -> Item:
        name = f"[{part[0]}..{part[-1]}]"
        return Item(name, "", count=len(part), child=lambda index: child(part[index]), is_array=True)

    return [item(indices[start : start + step]) for start in range(0, len(indices), step)]
