"""Lanes of a warp access different words in one bank of shared memory, and have to take turns.

Shared memory has 32 banks of 4-byte words. Lanes that share a word get it by broadcast, and accesses of 8 and
16 bytes are served 16 and 8 lanes at a time, so none of these conflict. The rule judges the first warp that
gets to an access, for addresses that follow from the source. A 2-way conflict is a hint. It is quiet where
the compiler can merge neighbouring accesses into a wider one that has no conflict, and before sm_50.

## Example

```cuda
__global__ void transpose(const float *in, float *out)
{
    __shared__ float tile[32][32];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

void transpose_one(const float *in, float *out) { transpose<<<1, dim3(32, 32)>>>(in, out); }
```

## Instead

```cuda
__global__ void transpose(const float *in, float *out)
{
    __shared__ float tile[32][32 + 1];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

void transpose_one(const float *in, float *out) { transpose<<<1, dim3(32, 32)>>>(in, out); }
```

## Fix

Pads the array's rows. It is offered when no access to the padded array has a conflict, the array still fits,
and every use of it gives all its indices. Unsafe, as an index that runs past its row would change meaning.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import function_of, node_in_file
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, wrap
from warplens_rules.checks.performance.requests import Request, requests, stride
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, tree_of
from warplens_rules.judge.facts import Pattern
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.model.types import ArrayType, Type, extent, innermost
from warplens_rules.values.taint import SAMPLED

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_BANKS = 32
_WORD = 4
_WIDEST = 16
_FIRST_ARCHITECTURE = 50
_PADDINGS = (1, 2, 4, 8, 16)


def _check(analysis: Analysis) -> Iterator[Problem]:
    if analysis.architecture.number < _FIRST_ARCHITECTURE:
        return
    found = list(requests(analysis, ("shared",)))
    worst: dict[ir.Node | None, tuple[int, Request]] = {}
    for request in found:
        pattern = request.pattern
        ways = 1 if pattern.taint & SAMPLED else _ways(pattern.offsets, _width(pattern))
        known, _ = worst.get(pattern.memory.node, (1, None))
        if ways > known and node_in_file(analysis, pattern.site) and not _merges_cleanly(analysis, request):
            worst[pattern.memory.node] = ways, request
    for declaration, (ways, request) in worst.items():
        pattern = request.pattern
        mended = _pad(analysis, [each for each in found if each.pattern.memory.node is declaration])
        apart = f"lanes {step} bytes apart" if (step := stride(pattern)) else "lanes"
        yield from request.problem(
            analysis,
            "hint" if ways == 2 else "information",
            f"A {ways}-way bank conflict: {ways} {apart} {'write' if pattern.writes else 'read'} different "
            f"words in one bank of {name_of(pattern.memory)}.",
            "Pad its rows."
            if mended
            else "Change the layout so that neighbouring lanes use different banks.",
            mended,
        )


def _width(pattern: Pattern) -> int:
    """A struct moves in pieces no wider than its alignment."""
    return min(pattern.type.alignment, extent(pattern.type), _WIDEST)


def _ways(offsets: Mapping[int, int], width: int) -> int:
    """The most words in one bank among lanes that are served together."""
    together = _BANKS * _WORD // max(width, _WORD)
    words = {(lane // together, offset // _WORD) for lane, offset in offsets.items()}
    return max(Counter((phase, word % _BANKS) for phase, word in words).values())


def _merges_cleanly(analysis: Analysis, request: Request) -> bool:
    """Whether `s[4 * t + k]` for consecutive `k` may become one vector access that has no conflict."""
    mine = request.pattern
    widths = (width for width in (8, _WIDEST) if len({at % width for at in mine.offsets.values()}) == 1)
    lane, offset = next(iter(mine.offsets.items()))
    return any(_ways(mine.offsets, width) == 1 for width in widths) and any(
        abs(other.offsets.get(lane, -_WIDEST) - offset) < _WIDEST and _has_neighbours(analysis, other)
        for other in request.alike()
    )


def _has_neighbours(analysis: Analysis, pattern: Pattern) -> bool:
    """Whether the access ends in a field, a literal or a loop's counter."""
    node = getattr(pattern.site.node, "target", pattern.site.node)
    function = function_of(analysis, node)
    if not isinstance(node, ir.Index) or function is None:
        return True
    loops = (each for each in tree_of(function).ancestors(node) if isinstance(each, ir.Loop))
    counters = {loop.step.target.text for loop in loops if isinstance(loop.step, ir.Step)}
    return any(isinstance(term, ir.Number) or term.text in counters for term in _terms(node.index))


def _terms(node: ir.Expr) -> list[ir.Expr]:
    is_sum = isinstance(node, ir.Binary) and node.operator == "+"
    return [*_terms(node.left), *_terms(node.right)] if is_sum and isinstance(node, ir.Binary) else [node]


def _pad(analysis: Analysis, found: list[Request]) -> tuple[Fix, ...]:
    array = found[0].pattern.memory.node
    function = function_of(analysis, array) if array else None
    if not isinstance(array, ir.Variable) or function is None or "extern" in array.specifiers:
        return ()
    lengths, type_ = [], array.type
    while isinstance(type_, ir.ArrayOf):
        lengths.append(type_.length)
        type_ = type_.element
    tree = tree_of(function)
    if len(lengths) < 2 or not all(_is_element(tree, use, len(lengths)) for use in tree.uses(array)):
        return ()
    limit, length = analysis.architecture.static_shared, lengths[-1]
    padding = next((n for n in _PADDINGS if all(_cures(each, n, limit) for each in found)), None)
    if padding is None or length is None:
        return ()
    loose = isinstance(length, ir.Conditional) or getattr(length, "operator", "+") not in "+-*/"
    edits = wrap(analysis, length, "(" * loose, f"{')' * loose} + {padding}")
    return fixes(f"Pad the rows of `{array.name}` by {padding}", edits, safe=False)


def _is_element(tree: Tree, use: ir.Node, rank: int) -> bool:
    """Not a row, not an address, and not `tile[0][i]`, which may run through all the rows."""
    for left in reversed(range(rank)):
        outer = tree.parent[use]
        if not isinstance(outer, ir.Index) or outer.base is not use:
            return False
        if left == 1 and isinstance(outer.index, ir.Number):
            return False
        use = outer
    while isinstance(outer := tree.parent[use], ir.Member):
        use = outer
    addressed = isinstance(outer, ir.Unary) and outer.operator == "&"
    return not addressed and not isinstance(getattr(outer, "type", None), ir.ReferenceTo)


def _row(type_: Type) -> Type:
    while isinstance(type_, ArrayType) and isinstance(type_.element, ArrayType):
        type_ = type_.element
    return type_


def _cures(request: Request, padding: int, limit: int) -> bool:
    pattern = request.pattern
    type_ = pattern.memory.type
    row, added = extent(_row(type_)), padding * extent(innermost(type_))
    moved = {lane: offset + offset // row * added for lane, offset in pattern.offsets.items()}
    total = sum(memory.size or 0 for memory in request.run.shared) + extent(type_) // row * added
    return total <= limit and _ways(moved, _width(pattern)) == 1


RULE = Rule("bank-conflict", "performance", _check, consequence_of=("index-formula", "unused-dimension"))
