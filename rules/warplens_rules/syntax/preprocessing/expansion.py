"""Macro expansion. Text is split into tokens only where a macro is used."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from warplens_rules.syntax.limits import MAX_MACRO_NESTING, MAX_MACRO_TOKENS, MAX_UNIT_MACRO_TOKENS
from warplens_rules.syntax.preprocessing.macros import TOKEN, Macro
from warplens_rules.syntax.text import closing, without_literals, words

# Text, the space before it, its start and end in the input, the macro that supplied it (the start and end
# are then those of the use), its offset in that macro's body or -1, and whether it may still be expanded.
# Plain tuples: a large file makes hundreds of thousands.
Token: TypeAlias = tuple[str, str, int, int, Macro | None, int, bool]
_OPERATOR_CHARACTERS = frozenset("+-*/%&|^<>=!:.#")
_BRACKETS = frozenset("()[]{},;")
_WORD = re.compile(r"\w+")
_OPENING = re.compile(r"\s*\(")
# What a macro gets once it has passed the limit, so that many such uses take no longer than a few.
_SECOND_CHANCE = 2_000
# Stands for a use past the limit. It spoils the function or the declaration around it, and no other.
_LEFT_OUT = ("@", ";")
_LONG_ARGUMENT = 16


class ExpansionLimit(Exception):
    """`start` and `end` are those of the macro's name, in the input."""

    def __init__(self, name: str, reason: str, start: int, end: int) -> None:
        super().__init__(f"the macro `{name}` {reason}")
        self.name, self.reason, self.start, self.end = name, reason, start, end


class Use(NamedTuple):
    """One outermost macro use. `offsets` are those of `tokens` in the output."""

    start: int
    end: int
    input_end: int
    offsets: list[int]
    tokens: list[Token]


@dataclass(frozen=True, slots=True)
class Expanded:
    """`names` are all that were looked up, and `macros` those among them that were defined.

    A `deferred` text still stands as written, and `macros` are all that its expansion needs.
    """

    text: str
    code: str
    uses: list[Use]
    names: frozenset[str]
    macros: dict[str, Macro]
    cost: int
    deferred: bool = False
    overruns: tuple[ExpansionLimit, ...] = ()


def defined_among(names: frozenset[str], macros: Mapping[str, Macro]) -> dict[str, Macro]:
    return {name: macros[name] for name in macros.keys() & names}


def expand(
    text: str, macros: Mapping[str, Macro], code: str | None = None, overrun: set[str] | None = None
) -> Expanded:
    """`code` is `text` with its literals emptied, where the caller has that.

    A use past the limit raises. Given the set of the macros that have `overrun` so far, it is left out.
    """
    code = code or without_literals(text)
    names = words(code)
    present = macros.keys() & names
    if not present:
        return Expanded(text, code, [], names, {}, 0)
    expander = _Expander(text, code, macros, overrun)
    pieces: list[str] = []
    uses = []
    copied = length = 0
    for start in sorted(_occurrences(code, present)):
        if start < copied or (tokens := expander.use_at(start)) is None:
            continue
        pieces.append(text[copied:start])
        length += start - copied
        use_start, copied = length, expander.position
        offsets: list[int] = []
        last, last_end = pieces[-1] or "".join(pieces[-2:]), None
        for spelling, gap, origin, end, macro, at, _ in tokens:
            if not offsets:
                gap = ""
            if not gap and spelling not in _BRACKETS and last not in _BRACKETS:
                is_next = (macro, origin if macro is None else at) == last_end
                gap = " " if not is_next and _would_join(last, spelling) else ""
            offsets.append(length := length + len(gap))
            pieces.append(gap + spelling)
            length += len(spelling)
            last, last_end = spelling, (macro, end if macro is None else at + len(spelling))
        if _would_join(last, text[copied : copied + 1]):
            pieces.append(" ")
            length += 1
        uses.append(Use(use_start, length, copied, offsets, tokens))
    pieces.append(text[copied:])
    names = names.union(*(macro.names for macro in expander.used.values()), expander.pasted)
    output = "".join(pieces)
    needed, overruns = defined_among(names, macros), tuple(expander.overruns)
    return Expanded(output, without_literals(output), uses, names, needed, expander.cost, overruns=overruns)


def _occurrences(code: str, names: set[str]) -> Iterator[int]:
    if len(names) > 20:
        yield from (word.start() for word in _WORD.finditer(code) if word.group() in names)
        return
    for name in names:
        start = code.find(name)
        while start >= 0:
            word = _WORD.match(code, start)
            assert word
            if word.group() == name and not (start and _WORD.match(code, start - 1, start)):
                yield start
            start = code.find(name, word.end())


def _would_join(left: str, right: str) -> bool:
    if not left or not right:
        return False
    if left[-1] in _OPERATOR_CHARACTERS:
        return right[0] in _OPERATOR_CHARACTERS
    return _WORD.fullmatch(left[-1] + right[0]) is not None


class _Expander:
    """Pending tokens lie on a stack, last first. A name on it marks where that macro's replacement ends."""

    def __init__(self, text: str, code: str, macros: Mapping[str, Macro], overrun: set[str] | None) -> None:
        self._text, self._code = text, code
        self._overrun = overrun
        self.overruns: list[ExpansionLimit] = []
        self._macros = macros
        self._active: set[str] = set()
        self._limit = 0
        self._use = ("", 0, 0)
        self.position = 0
        self.cost = 0
        self.used: dict[str, Macro] = {}
        self.pasted: set[str] = set()

    def use_at(self, start: int) -> list[Token] | None:
        """The full replacement of the name at `start`, or None when it is no use of the macro."""
        self.position = start
        name = self._read()
        assert name
        self._use = (name[0], start, self.position)
        allowed = _SECOND_CHANCE if name[0] in (self._overrun or ()) else MAX_MACRO_TOKENS
        self._limit = min(self.cost + allowed, MAX_UNIT_MACRO_TOKENS)
        try:
            tokens = self._rescan([name], 0)
        except ExpansionLimit as limit:
            if self._overrun is None:
                raise
            self._overrun.add(limit.name)
            return self._left_out(limit)
        return None if tokens and tokens[0] is name else tokens

    def _left_out(self, limit: ExpansionLimit) -> list[Token]:
        self.overruns.append(limit.with_traceback(None))
        self._active.clear()
        if opening := _OPENING.match(self._code, limit.end):
            self.position = max(self.position, closing(self._code, opening.end() - 1))
        macro = self._macros[limit.name]
        return [(text, "", limit.start, self.position, macro, -1, False) for text in _LEFT_OUT]

    def _read(self) -> Token | None:
        match = TOKEN.match(self._text, self.position)
        if not match:
            return None
        self.position = match.end()
        gap = match[1] and ("\n    " if "\n" in match[1] else " ")
        return (match[2], gap, match.start(2), self.position, None, -1, True)

    def _refuse(self, reason: str) -> ExpansionLimit:
        name, start, end = self._use
        return ExpansionLimit(name, reason, start, end)

    def _spend(self, tokens: int) -> None:
        self.cost += tokens
        if self.cost > self._limit:
            raise self._refuse(f"expands past the limit of {MAX_MACRO_TOKENS:,} tokens")

    def _rescan(self, stack: list[Token | str], depth: int) -> list[Token]:
        """Only the outermost scan may take a macro's arguments from the text that follows."""
        if depth > MAX_MACRO_NESTING:
            raise self._refuse(f"nests macros in arguments past the limit of {MAX_MACRO_NESTING} levels")
        output: list[Token] = []
        macros, active = self._macros, self._active
        while stack:
            token = stack.pop()
            if isinstance(token, str):
                active.discard(token)
                continue
            macro = macros.get(token[0])
            if macro is None or not token[6]:
                output.append(token)
                continue
            if macro.name in active:
                output.append((*token[:6], False))
                continue
            arguments: list[list[Token]] = []
            end = token[3]
            if macro.parameters is not None:
                close = self._arguments(macro, stack, depth == 0, arguments)
                if close is None:
                    output.append(token)
                    continue
                end = max(end, close)
            self.used[macro.name] = macro
            replacement = self._substitute(macro, macro.tokens, arguments, token[2], end, depth)
            if replacement:
                replacement[0] = (replacement[0][0], token[1], *replacement[0][2:])
            active.add(macro.name)
            stack.append(macro.name)
            stack.extend(reversed(replacement))
        return output

    def _only_rescans(self, macro: Macro, depth: int) -> bool:
        """Whether its body is its arguments, inside any number of calls of such macros."""
        texts = [token[0] for token in macro.tokens]
        calls = len(texts) // 3
        closed = ["__VA_ARGS__", *")" * calls]
        if macro.parameters != ("...",) or texts[2 * calls :] != closed or depth > _LONG_ARGUMENT:
            return False
        inner = (self._macros.get(name) for name in set(texts[: 2 * calls : 2]))
        return texts[1 : 2 * calls : 2] == ["("] * calls and all(
            each
            and each.name not in self._active
            and self._only_rescans(self.used.setdefault(each.name, each), depth + 1)
            for each in inner
        )

    def _arguments(
        self, macro: Macro, stack: list[Token | str], outermost: bool, arguments: list[list[Token]]
    ) -> int | None:
        """Fills `arguments` and returns where the closing parenthesis ends; or takes nothing."""
        position, index, level = self.position, len(stack), 0
        count = len(macro.parameters or ())
        while True:
            index -= 1
            token = stack[index] if index >= 0 else self._read() if outermost else None
            if isinstance(token, str):
                continue
            if token is None or (not level and token[0] != "("):
                self._spend(sum(map(len, arguments)))
                self.position = position
                return None
            spelling = token[0]
            level += (spelling == "(") - (spelling == ")")
            if not level:
                break
            if not arguments or (
                spelling == "," and level == 1 and not (macro.variadic and len(arguments) == count)
            ):
                arguments.append([])
            else:
                arguments[-1].append(token)
        index = max(index, 0)
        self._active.difference_update(name for name in stack[index:] if isinstance(name, str))
        del stack[index:]
        if len(arguments) > max(count, 1) or len(arguments) < count - macro.variadic:
            # A compiler stops here, so the function around the use must count as damaged.
            arguments[0].append(("@", " ", token[2], token[3], token[4], -1, False))
        arguments.extend([] for _ in range(count - len(arguments)))
        return token[3]

    def _substitute(
        self,
        macro: Macro,
        body: list[tuple[str, str, int]],
        arguments: list[list[Token]],
        start: int,
        end: int,
        depth: int,
    ) -> list[Token]:
        positions = macro.positions
        if not positions and "##" not in macro.body:
            self._spend(len(body) + 1)
            return [(text, gap, start, end, macro, at, True) for text, gap, at in body]
        output: list[Token] = []
        expanded: dict[int, list[Token]] = {}
        if len(arguments) == 1 and len(arguments[0]) >= _LONG_ARGUMENT and self._only_rescans(macro, 0):
            # A for-each macro has its text scanned hundreds of times, mostly with nothing left to expand.
            whole = expanded[0] = self._rescan(list(reversed(arguments[0])), depth + 1)
            if self._macros.keys().isdisjoint([token[0] for token in whole if token[6]]):
                self._spend(len(whole))
                return whole
        index, pasting, left_empty = 0, False, True
        while index < len(body):
            text, gap, at = body[index]
            index += 1
            following = body[index][0] if index < len(body) else ""
            if text == "##":
                pasting = True
                continue
            piece: list[Token]
            if text == "#" and following in positions:
                index += 1
                piece = [(self._quoted(arguments[positions[following]]), gap, start, end, macro, -1, False)]
            elif text == "__VA_OPT__" and following == "(" and macro.variadic:
                close = _group_end(body, index)
                inner, index = body[index + 1 : close] if arguments[-1] else [], close + 1
                inner = [token for token in inner if token[0] != "__VA_OPT__"]
                piece = self._substitute(macro, inner, arguments, start, end, depth)
            elif text in positions:
                number = positions[text]
                piece = arguments[number]
                if pasting and output and output[-1][0] == "," and macro.variadic:
                    # GNU's `, ## __VA_ARGS__` drops the comma when there are no arguments.
                    pasting = False
                    if not piece:
                        output.pop()
                if not pasting and following != "##":
                    if number not in expanded:
                        expanded[number] = self._rescan(list(reversed(piece)), depth + 1)
                    piece = expanded[number]
                if piece:
                    piece = [(piece[0][0], gap, *piece[0][2:]), *piece[1:]]
            else:
                piece = [(text, gap, start, end, macro, at, True)]
            self._spend(len(piece) + 1)
            if pasting and piece and output and not left_empty:
                joined = output[-1][0] + piece[0][0]
                self._spend(len(joined) // 16)
                self.pasted.add(joined)
                output[-1] = (joined, output[-1][1], start, end, macro, -1, True)
                output += piece[1:]
            else:
                output += piece
            left_empty = not piece and (left_empty or not pasting)
            pasting = False
        return output

    def _quoted(self, tokens: list[Token]) -> str:
        text = "".join([" " + token[0] if token[1] else token[0] for token in tokens]).strip()
        self._spend(len(text) // 16)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _group_end(body: list[tuple[str, str, int]], opening: int) -> int:
    level = 0
    for index in range(opening, len(body)):
        level += (body[index][0] == "(") - (body[index][0] == ")")
        if not level:
            return index
    return len(body)
