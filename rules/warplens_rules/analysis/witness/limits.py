"""Finds the inputs for which the GPU refuses a launch."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.witness.found import SHARED_BYTES, Excess, Found, Grade, Need, Operand
from warplens_rules.analysis.witness.subjects import Subject
from warplens_rules.analysis.witness.telling import with_sizes
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.nearest import boundary
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import Term, constant, term
from warplens_rules.values.value import Value, number

# More than 65,535 blocks of the largest size can cover.
LARGE = (1 << 27) + (1 << 12)
_MOST_INPUTS = 3
# What the other sizes are meanwhile, so that no product overflows.
_FEW = 4
# A check that stops this near a limit was meant for it.
_NEAR = 16
_OPTS_IN = "MaxDynamicSharedMemorySize"


def with_one_large(subject: Subject, item: Input, *, legal: bool) -> dict[str, int] | None:
    wanted = {each.name: min(each.value, _FEW) for each in subject.sizes}
    for size in (LARGE, LARGE >> 7):
        values = subject.fitted(
            wanted | {item.name: min(size, subject.highest(item))}, [item.name], legal=legal
        )
        launch = values and subject.launches(values)[0]
        if launch and not launch.wrapped and not any(x.wrap for x in (*launch.grid, *launch.block)):
            return values
    return None


def _limited(analysis: Analysis, launch: Launch, static: int) -> Iterator[tuple[Excess, int, Term | None]]:
    """Each size that has a limit, with what it depends on and its formula."""
    arch, formulas = analysis.architecture, launch.formulas
    assert formulas is not None
    for axis in (1, 2):
        size = launch.grid[axis]
        excess = Excess(f"gridDim.{'xyz'[axis]}", number(size) or 0, arch.max_grid[axis])
        yield excess, size.taint, formulas.grid[axis]
    used = [
        axis for axis in range(3) if launch.block[axis].taint & SAMPLED or number(launch.block[axis]) != 1
    ]
    threads: Term | None = constant(1)
    for each in formulas.block:
        threads = threads and each and term("*", None, threads, each)
    what = " * ".join(f"blockDim.{'xyz'[axis]}" for axis in used)
    excess = Excess(what, prod(launch.block_shape or (0,)), arch.max_threads_per_block)
    yield excess, taint_of(launch.block), threads
    size = launch.block[2]
    yield Excess("blockDim.z", number(size) or 0, arch.max_block[2]), size.taint, formulas.block[2]
    # Code that opts in somewhere knows of the limit, and mostly asks the GPU for it.
    files = analysis.program.files
    if launch.shared.taint & SAMPLED and not any(_OPTS_IN in analysis.text(path) for path in files):
        bytes_ = 0 if launch.shared.wrap or launch.opted_in != 0 else number(launch.shared) or 0
        yield (
            Excess(SHARED_BYTES, bytes_, arch.shared_per_block - static),
            launch.shared.taint,
            formulas.shared,
        )


def past_limits(subject: Subject) -> Iterator[Found]:
    analysis, base = subject.analysis, subject.base
    arrays = subject.first.run.shared if subject.first else ()
    static = sum(x.size or 0 for x in arrays if "extern" not in getattr(x.node, "specifiers", ()))
    for excess, taint, _ in _limited(analysis, base, static):
        inputs = [x for x in base.inputs_of(taint) if x.is_size and not _is_asked_for(base, x, excess.what)]
        for item in inputs[:_MOST_INPUTS]:
            if found := _past_limit(subject, item, excess.what, static):
                yield found
                break


def _is_asked_for(launch: Launch, item: Input, what: str) -> bool:
    """Whoever is asked for a `dim3`, a number of threads or the bytes themselves knows their limits."""
    if what.startswith("grid"):
        return item.name.endswith(what[-2:]) and any(x.origin == item for x in launch.grid)
    is_passed = any(x.taint & item.bit for x in launch.arguments) or any(
        x.size_taint & item.bit for x in launch.buffers
    )
    bare = launch.block if what.startswith("block") else (launch.shared,)
    is_extent = item.source == "tensor" or item.name.endswith("]")
    return not is_extent and not is_passed and any(x.origin == item for x in bare)


def _past_limit(subject: Subject, item: Input, what: str, static: int) -> Found | None:
    def attempt(values: dict[str, int] | None) -> tuple[Launch, Excess, int, Term | None] | None:
        launch = subject.launches(values)[0] if values else None
        if launch is None or launch.formulas is None or not subject.assumed.admit(launch):
            return None
        sizes = _limited(subject.analysis, launch, static)
        return next(((launch, *x) for x in sizes if x[0].what == what and x[0].size > x[0].limit), None)

    values = with_one_large(subject, item, legal=False)
    if values is None or (largest := attempt(values)) is None:
        return None
    launch, excess, taint, formula = largest
    if formula is None and what.startswith("block"):
        # A loop has grown the block to fit, and how far that goes is not known.
        return None
    if formula is not None:
        fits = term("<=", None, formula, constant(excess.limit))
        edge = boundary(fits, values, item.name, 1)
        nearest = subject.fitted(values | {item.name: edge + 1}, legal=False) if edge else None
        launch, excess, taint, _ = attempt(nearest) or largest
    is_bounded = (
        any(item.name in symbols_in(each) for each in subject.required) and values[item.name] < LARGE >> 7
    )
    grade = _grade(launch, item, what, is_bounded and largest[1].size <= _NEAR * excess.limit)
    names = what.split(" * ")
    need = Need(" * ".join(["{}"] * len(names)) + f" <= {excess.limit}", tuple(map(Operand, names)))
    return Found(launch, None, excess, grade, with_sizes(launch, taint), need)


def _grade(launch: Launch, item: Input, what: str, falls_short: bool) -> Grade:
    if what.startswith("grid"):
        return "information"
    # A grid that is a quotient of the size is meant for sizes that no block can have.
    divided = any(bits == item.bit and divisor > 1 for bits, divisor in launch.divisors)
    is_split = (
        what.startswith("block")
        and divided
        and any(
            x.taint & SAMPLED == item.bit
            and y.origin
            and y.taint & SAMPLED == item.bit
            and 1 < x.data < y.data
            for x, y in zip(launch.grid, launch.block, strict=True)
            if isinstance(x.data, int) and isinstance(y.data, int) and isinstance(y.origin, Input)
        )
    )
    return "warning" if falls_short or is_split or item.source == "user" else "information"


def empty_grid(subject: Subject) -> Found | None:
    """A tensor may have no elements, and a user may ask for one. No caller is blamed for either."""
    base = subject.base
    inputs = [
        item for item in base.inputs_of(taint_of(base.grid)) if item.is_size and item.source != "caller"
    ]
    for item in inputs[:_MOST_INPUTS]:
        values = subject.fitted({})
        least = 0 if item.source == "tensor" else 1
        launch = subject.launches(values | {item.name: least})[0] if values else None
        if launch is None or not subject.assumed.admit(launch):
            continue
        for axis, size in zip("xyz", launch.grid, strict=True):
            if _is_emptied(size, item):
                what = f"gridDim.{axis}"
                grade: Grade = (
                    "warning" if least and len(launch.inputs_of(size.taint)) == 1 else "information"
                )
                need = Need("{} > 0", (Operand(what),))
                return Found(launch, None, Excess(what, 0, 1), grade, with_sizes(launch, item.bit), need)
    return None


def _is_emptied(size: Value, item: Input) -> bool:
    """A quotient that rounds down is the same cause as the remainder that it drops."""
    return number(size) == 0 and bool(size.taint & item.bit) and not isinstance(size.origin, Truncation)
