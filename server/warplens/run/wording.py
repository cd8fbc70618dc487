"""A result in words, as the terminal, the hover and the report all give it. Code stands in backticks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from warplens.run.results import RunResult

if TYPE_CHECKING:
    from warplens.worker.running.job import Summary


def number(value: Any) -> str:
    return "?" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def milliseconds(value: float) -> str:
    return f"{value:.0f} ms" if value >= 100 else f"{value:.3g} ms"


def verdict(result: RunResult) -> str:
    """A few words, for an inlay hint."""
    parts = [result.status.replace("-", " ")]
    if result.timing:
        parts.append(milliseconds(result.timing.median) + _change(result, " ({:+.0%})"))
    elif result.simulated:
        parts.append("simulated")
    for summary in result.buffers:
        parts += [f"{summary.name}: {summary.nan} NaN"] if summary.nan else []
        parts += [f"{summary.name}: {summary.unwritten} unwritten"] if summary.unwritten else []
    return ", ".join(parts[:4])


def headline(result: RunResult) -> str:
    where = (
        " in a simulation on the CPU" if result.simulated else f" on {result.device}" if result.device else ""
    )
    outcome = f"failed ({result.status})" if result.failures else result.status
    time = f", {milliseconds(result.timing.median)}" if result.timing else ""
    return f"Run of `{result.kernel}`{where}: {outcome}{time}"


def gist(result: RunResult) -> list[str]:
    """The little that fits in a message: the first failure, or else the first output and the last check."""
    if reasons := result.failures or result.doubts:
        return [reasons[0].message]
    outputs = [summary for summary in result.buffers if summary.changed or summary.unwritten]
    return [*(f"{contents(summary)}." for summary in outputs[:1]), *result.passed[-1:]]


def facts(result: RunResult) -> list[str]:
    """How it was launched and how long it took."""
    lines = [f"`{result.launch_text}`, {result.origin}."] if result.launch_text else []
    if timing := result.timing:
        spread = f"{milliseconds(timing.low)} to {milliseconds(timing.high)}"
        launches = f"the median of {timing.launches} launches, most from {spread}"
        change = _change(result, ", {:+.0%} since the last run")
        lines.append(
            f"Time: {milliseconds(timing.median)}{change}; "
            f"{launches if timing.launches > 1 else 'one launch'}. "
            f"Compiled by {result.compiler}."
        )
    elif result.simulated and result.compiler and result.launch is None:
        lines.append(f"Built by {result.compiler}; its host code ran natively.")
    elif result.simulated and result.compiler:
        lines.append(f"Simulated from the PTX of {result.compiler}.")
    return lines


def contents(summary: Summary) -> str:
    """One buffer on one line."""
    head = ", ".join(map(number, summary.head)) + (", ..." if summary.count > len(summary.head) else "")
    parts = [f"`{summary.name}` ({summary.count} x {summary.type}): {head or 'empty'}"]
    if summary.min is not None:
        parts.append(f"from {number(summary.min)} to {number(summary.max)}, sum {number(summary.sum)}")
    parts += [f"{summary.nan} NaN"] if summary.nan else []
    if summary.unwritten:
        parts.append(coverage(summary))
    elif summary.changed < summary.count and summary.picture:
        parts.append(f"{summary.changed} changed" if summary.changed else "unchanged")
    return "; ".join(parts)


def coverage(summary: Summary) -> str:
    written = summary.count - summary.unwritten
    stretches = [str(first) if first == last else f"{first} to {last}" for first, last in summary.written]
    stretches += ["..."] if sum(last - first + 1 for first, last in summary.written) < written else []
    return f"{written} of {summary.count} written" + (f": {', '.join(stretches)}" if stretches else "")


def _change(result: RunResult, form: str) -> str:
    return (
        form.format(result.timing.median / result.previous_ms - 1)
        if result.timing and result.previous_ms
        else ""
    )
