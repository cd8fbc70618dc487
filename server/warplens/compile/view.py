"""A listing as text, with the source lines between its instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from warplens.compile.listing import Line, Listing, SourceLine
from warplens.compile.plan import Plan
from warplens.compile.results import KernelCode
from warplens.compile.summary import flags_line, resources_line, target_line

_LONGEST_QUOTE = 140


@dataclass(frozen=True)
class View:
    """Each line's `origins` hold just the user's own lines, innermost first."""

    lines: tuple[Line, ...]

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


def kernel_view(code: KernelCode, listing: Listing, stale: str | None = None) -> View:
    """`stale` says why the view is older than the source."""
    head = [code.signature, resources_line(code), target_line(code), flags_line(code, None).replace("`", "")]
    head += [f"Stale: {stale}"] if stale else []
    definition = (code.plan.line_at(code.plan.name_span.start),)
    comments = [Line(f"// {' '.join(text.split())}", definition) for text in head]
    return View((*comments, Line(""), *_interleaved(code.plan, listing.lines)))


def line_excerpt(plan: Plan, instructions: Iterable[Line], source: SourceLine) -> list[str]:
    """One source line's instructions. Those of inlined functions follow a comment that says where from."""
    texts, shown = [], source
    for line in instructions:
        innermost = _own(plan, line.origins)[0]
        if innermost != shown:
            shown = innermost
            texts.append(_quote(plan, innermost, inlined=innermost != source))
        texts.append(line.text.strip())
    return texts


def _interleaved(plan: Plan, lines: Iterable[Line]) -> Iterator[Line]:
    shown: tuple[SourceLine, ...] = ()
    for line in lines:
        origins = _own(plan, line.origins)
        if origins and origins != shown:
            # From the kernel's line inwards, leaving out the calls that are quoted already.
            calls = [origins[start:] for start in reversed(range(len(origins)))]
            for chain in [chain for chain in calls if chain != shown[-len(chain) :]] or [origins]:
                yield Line(_quote(plan, chain[0], inlined=len(chain) > 1), chain)
            shown = origins
        yield line._replace(origins=origins)


def _own(plan: Plan, origins: tuple[SourceLine, ...]) -> tuple[SourceLine, ...]:
    return tuple(dict.fromkeys(origin for origin in origins if origin.path in plan.texts))


def _quote(plan: Plan, line: SourceLine, *, inlined: bool) -> str:
    words = f"{Path(line.path).name}:{line.number}: {plan.source_text(line) or ''}".split()
    return f"// {'inlined ' * inlined}{' '.join(words)[:_LONGEST_QUOTE]}"
