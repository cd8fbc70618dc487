"""Hover text, in Markdown or plain. Users' text stays text in both."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# No more than Markdown could misread, because Neovim shows the backslashes.
_SPECIAL = re.compile(
    r"[\\`*~$]|(?<![^\W_])_|_(?![^\W_])|<(?=[\w/!?])|&(?=#?\w+;)|^[-+=#>|]|(?<=\])[(:]", re.MULTILINE
)


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Section:
    """`summary` is one line, since Emacs shows only a hover's first. Lower ranks come first.

    Strings are plain text with code in backticks; each is a paragraph.
    """

    summary: str
    body: Sequence[str | Code] = ()
    rank: int = 50


def escape(text: str) -> str:
    """Markdown that shows `text` as it is, but for code in backticks."""
    parts = re.split(r"(`[^`\n]+`)(?!`)", text)
    parts[::2] = [_SPECIAL.sub(r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts).replace("\n", "  \n")


def fenced(code: Code) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", code.text))])
    return f"{fence}{code.language}\n{code.text.rstrip()}\n{fence}"


def render(sections: Iterable[Section], *, markdown: bool) -> str:
    ordered = sorted(sections, key=lambda section: section.rank)
    texts = (
        "\n\n".join(_block(b, markdown) for b in (section.summary, *section.body)) for section in ordered
    )
    return ("\n\n---\n\n" if markdown else "\n\n").join(texts)


def _block(block: str | Code, markdown: bool) -> str:
    if isinstance(block, Code):
        return fenced(block) if markdown else block.text.rstrip()
    return escape(block) if markdown else block
