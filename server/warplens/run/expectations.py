"""Holds a run's buffers to its `// warplens: expect` comments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from warplens.run.formulas import applied, computed, product, transposed, widened
from warplens.run.references import HostCalls
from warplens.run.results import CannotRun, RunResult
from warplens.worker.running.elements import TOLERANCES, Numbers, decode, filled
from warplens.worker.running.job import Buffer, Scalar
from warplens.worker.running.writer_query import Element
from warplens_rules.model.comment_math import ORDERINGS, math_function
from warplens_rules.model.comment_values import LEFT_OUT, SLICE, BadValue, Values, identifier
from warplens_rules.model.run_comments import Expectation
from warplens_rules.model.run_request import BufferRequest
from warplens_rules.syntax.c_expression import OPERATORS

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# The relative step between neighbouring values, which `==` allows when no tolerance is given.
_STEPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_STEPS |= {"e4m3": 2.0**-3, "e5m2": 2.0**-2}
_REDUCTIONS: dict[str, Callable[[Numbers], Any]] = {"sum": np.sum, "min": np.min, "max": np.max}
_FORMS = {"matmul": "a, b, rows", "transpose": "a, rows", "dot": "a, b", "mean": "x", "before": "x"}


@dataclass(frozen=True)
class _Part:
    """A buffer, or some of its elements or fields. `index` is set once an element is picked."""

    buffer: Buffer
    rows: Numbers
    scalars: tuple[Scalar, ...]
    path: str = ""
    index: int | None = None
    # The buffer's elements that a slice has kept.
    kept: range | None = None

    def element(self, position: int) -> Element:
        row, column = divmod(position % self.rows.size, len(self.scalars))
        row = self.kept[row] if self.kept else row
        row, name, scalar = row if self.index is None else self.index, self.buffer.name, self.scalars[column]
        return Element(f"{name}[{row}]{scalar.field}", name, row * self.buffer.layout.size + scalar.offset)

    def narrowed(self, suffix: str) -> _Part:
        path = self.path + suffix
        kept = [i for i, s in enumerate(self.scalars) if f"{s.field}.".startswith((f"{path}.", f"{path}["))]
        if not kept:
            raise BadValue(f"`{self.buffer.layout.name}` has no member `{path.lstrip('.')}`")
        return replace(self, rows=self.rows[:, kept], scalars=tuple(self.scalars[i] for i in kept), path=path)


class Miss(NamedTuple):
    """`element` is the first wrong one, where a buffer that the kernel may write is compared as it is."""

    reason: str
    element: Element | None = None


def why_not(
    expectation: Expectation,
    result: RunResult,
    values: Mapping[str, Any],
    references: Mapping[str, RunResult],
    load: Callable[[str], Numbers],
    host: HostCalls,
) -> Miss | None:
    """None when the expectation holds."""
    scope = _Outputs(result, values, references, load, host)
    try:
        with np.errstate(all="ignore"):
            tolerance = expectation.tolerance and scope.number(scope.of(expectation.tolerance))
            miss = scope.why_not(expectation.condition, tolerance, expectation.in_percent)
    except (BadValue, CannotRun, RecursionError) as error:
        return Miss(f"`{expectation.text}` can't be checked: {str(error).rstrip('.')}.")
    return miss and Miss(f"Expected `{expectation.text}`, but {miss.reason}.", miss.element)


class _Outputs(Values):
    """Adds buffers to the values of a comment. Arithmetic on them goes element by element."""

    def __init__(
        self,
        result: RunResult,
        values: Mapping[str, Any],
        references: Mapping[str, RunResult],
        load: Callable[[str], Numbers],
        host: HostCalls,
    ) -> None:
        super().__init__(lambda name: self._part(result, name) or values.get(name))
        self._result = result
        self._references = references
        self._load = load
        self._host = host
        self._step = 0.0
        # Whether a value was computed in other steps than the kernel's, and so rounds otherwise.
        self._is_inexact = False
        # Whether buffers stand for what they held before the run.
        self._looks_back = False

    def why_not(self, node: Any, tolerance: float | None, in_percent: bool) -> Miss | None:
        sign = node.op if type(node).__name__ == "BinaryOp" else ""
        if sign in ("&&", "||"):
            reasons = [self.why_not(side, tolerance, in_percent) for side in (node.left, node.right)]
            failed = [reason for reason in reasons if reason]
            return failed[0] if len(failed) > (sign == "||") else None
        if sign not in _COMPARISONS:
            raise BadValue("it needs a comparison, as in `y[0] == 1`")
        sides = self.value(node.left), self.value(node.right)
        if isinstance(sides[1], _Part) and not isinstance(sides[0], _Part) and sign in ("==", "!="):
            sides = sides[::-1]
        left, right = self._paired(*sides)
        if sign in ("==", "!="):
            holds = self._equal(left, right, tolerance, in_percent) == (sign == "==")
        else:
            holds = OPERATORS[sign](left, right)
        if holds.all():
            return None
        first = int(holds.argmin())
        subject = f"`{sides[0].element(first).label}`" if isinstance(sides[0], _Part) else "the left side"
        subject += f" at {first}" if holds.size > 1 and not isinstance(sides[0], _Part) else ""
        reason = f"{subject} is {left[first]!s}" + (f", not {right[first]!s}" if sign == "==" else "")
        element = next((side.element(first) for side in sides if self._is_output(side)), None)
        if holds.size == 1:
            return Miss(reason, element)
        reason += f"; {holds.size - int(holds.sum())} of {holds.size} values fail"
        gap = np.fmax.reduce(np.abs(left.astype(np.float64) - right))
        return Miss(f"{reason}, and the largest difference is {gap:.3g}" if sign == "==" else reason, element)

    def _is_output(self, side: Any) -> bool:
        own = self._result.launch.buffers if self._result.launch else ()
        return isinstance(side, _Part) and not side.buffer.read_only and any(x is side.buffer for x in own)

    def value(self, node: Any) -> Any:
        kind = type(node).__name__
        is_named = kind in ("FuncCall", "StructRef") and type(node.name).__name__ == "ID"
        if is_named and (found := self._of_function(node)) is not None:
            return found
        if kind in ("ArrayRef", "StructRef") and (spelling := self._spelling(node)):
            kernel, _, name = spelling.partition(".")
            owner, name = (
                (self._references[kernel], name) if kernel in self._references else (self._result, spelling)
            )
            if part := self._part(owner, name):
                return part
            if kernel in self._references and name.isidentifier():
                raise BadValue(f"`{kernel}` has no buffer `{name}`")
        if kind == "StructRef":
            return self._as_part(self.value(node.name)).narrowed(f".{node.field.name}")
        if kind == "ArrayRef" and getattr(getattr(node.subscript, "name", None), "name", None) == SLICE:
            bounds = (
                None if getattr(x, "name", "") == LEFT_OUT else self.integer(self.value(x))
                for x in node.subscript.args.exprs
            )
            return self._slice(self.value(node.name), *bounds)
        if kind == "ArrayRef":
            return self._element(self.value(node.name), self.integer(self.value(node.subscript)))
        return super().value(node)

    def _of_function(self, node: Any) -> Any:
        """`before(x)`, or what a host function gives. None for anything else."""
        name, is_call = identifier(node.name), type(node).__name__ == "FuncCall"
        given = node.args.exprs if is_call and node.args else []
        function = self._host.functions.get(name)
        if function is None or (is_call and len(given) != len(function.parameters)):
            return (
                self._before(lambda: self.value(given[0])) if name == "before" and len(given) == 1 else None
            )
        parameters = function.parameters
        if not is_call and (lacking := next((each.name for each in parameters if each.given is None), None)):
            raise BadValue(f"the run has no value for `{lacking}` of `{name}`")
        values = self._before(
            lambda: [*map(self.value, given)] if is_call else [self.name(x.given or "") for x in parameters]
        )
        results = function.called([*map(self._array, values)], self._host.call)
        self._is_inexact = True
        if is_call and function.result:
            at, layout = -1, function.result
        else:
            own = [
                at
                for at, x in enumerate(parameters)
                if (x.is_output if is_call else x.name == node.field.name)
            ]
            if len(own) > 1:
                own = [
                    at
                    for at in own
                    if not np.array_equal(results[at].ravel(), self._array(values[at]), equal_nan=True)
                ]
            if len(own) != 1:
                example = parameters[-1].name if parameters else "y"
                raise BadValue(f"name one parameter of `{name}`, as in `{name}.{example}`")
            at, layout = own[0], parameters[own[0]].layout
        return _Part(Buffer(name, layout, len(results[at]), "data"), results[at], layout.scalars)

    def _before(self, evaluate: Callable[[], Any]) -> Any:
        looked_back, self._looks_back = self._looks_back, True
        try:
            return evaluate()
        finally:
            self._looks_back = looked_back

    def _slice(
        self, base: Any, start: int | None, end: int | None, step: int | None = None, *more: object
    ) -> Any:
        """As in Python, but a bound past the end is a mistake."""
        rows = base.rows if isinstance(base, _Part) else self._array(base)
        if step == 0 or more or any(abs(bound or 0) > len(rows) for bound in (start, end)):
            raise BadValue(f"a slice does not fit the {len(rows)} elements")
        chosen = slice(start, end, step)
        if not (kept := range(len(rows))[chosen]):
            raise BadValue("a slice is empty")
        if isinstance(base, _Part):
            return replace(base, rows=rows[chosen], kept=base.kept[chosen] if base.kept else kept)
        return rows[chosen]

    def choice(self, condition: Any, then: Any, otherwise: Any) -> Any:
        if self._array(condition).size == 1:
            return super().choice(self.number(condition), then, otherwise)
        return applied("?", [*map(self._array, (condition, self.value(then), self.value(otherwise)))])

    def number(self, value: Any) -> int | float:
        if isinstance(value, _Part | np.ndarray) and (array := self._array(value)).size == 1:
            value = array.item()
        return super().number(value)

    def unary(self, sign: str, operand: Any) -> Any:
        return self.binary("-", 0, operand) if sign == "-" else super().unary(sign, operand)

    def binary(self, sign: str, left: Any, right: Any) -> Any:
        if all(self._array(side).size == 1 for side in (left, right)):
            return super().binary(sign, left, right)
        return applied(sign, [*self._paired(left, right)])

    def call(self, name: str, arguments: list[Any]) -> Any:
        if len(arguments) == 1 and name in (*_REDUCTIONS, "abs"):
            array = widened(self._array(arguments[0]))
            if not array.size:
                raise BadValue(f"`{name}` is given an empty buffer")
            return np.abs(array) if name == "abs" else _REDUCTIONS[name](array).item()
        count, function = math_function(name) or (0, None)
        self._is_inexact |= bool(function) or name in ("cumsum", "matmul", "dot", "mean")
        if name == "matmul" and len(arguments) in (2, 3, 5):
            return product(
                self._array(arguments[0]), self._array(arguments[1]), [*map(self.integer, arguments[2:])]
            )
        if name == "transpose" and len(arguments) == 2:
            return transposed(self._array(arguments[0]), self.integer(arguments[1]))
        if (name, len(arguments)) in (("dot", 2), ("mean", 1)):
            total = self.call("sum", [self.binary("*", *arguments) if name == "dot" else arguments[0]])
            return total if name == "dot" else total / self._array(arguments[0]).size
        if name in _FORMS:
            raise BadValue(f"write it as `{name}({_FORMS[name]})`")
        if len(arguments) == (count or name in ORDERINGS or -1) or (name in ("min", "max") and arguments):
            arrays = [*map(self._array, arguments)]
            if name in ORDERINGS or any(each.size != 1 for each in arrays):
                return applied(name, arrays)
        return super().call(name, arguments)

    def _equal(self, left: Numbers, right: Numbers, tolerance: Any, in_percent: bool) -> Numbers:
        if tolerance is None and left.dtype.kind != "f":
            return np.asarray(left == right)
        a, b = left.astype(np.float64), right.astype(np.float64)
        if tolerance is None and self._is_inexact:
            # A sum that cancels keeps the error of its terms, which the other elements show the size of.
            sizes = np.abs(b[np.isfinite(b)])
            fraction = max(
                (TOLERANCES[kind] for kind, step in _STEPS.items() if step <= self._step), default=0
            )
            tolerance, in_percent = fraction * np.maximum(np.abs(b), sizes.mean() if sizes.size else 0), False
        if tolerance is None:
            tolerance, in_percent = self._step * 100, True
        allowed = np.abs(b) * tolerance / 100 if in_percent else tolerance
        return np.asarray(
            (a == b) | ((np.abs(a - b) <= allowed) & np.isfinite(b)) | (np.isnan(a) & np.isnan(b))
        )

    def _paired(self, left: Any, right: Any) -> tuple[Numbers, Numbers]:
        a, b = self._array(left), self._array(right)
        if a.size != b.size and not any(
            isinstance(side, int | float) or _is_single(side) for side in (left, right)
        ):
            raise BadValue(f"one side has {a.size} values and the other {b.size}")
        a, b = np.broadcast_arrays(a, b)
        return a, b

    def _array(self, value: Any) -> Numbers:
        if isinstance(value, _Part):
            self._step = max(self._step, *(_STEPS.get(scalar.kind, 0) for scalar in value.scalars))
            return value.rows.ravel()
        if isinstance(value, BufferRequest):
            if value.fill in ("random", "empty") or (value.count or 0) > 1 << 28:
                raise BadValue(f"`{value.fill}({value.count})` can't be compared with")
            return computed(value, lambda part: None if part.file is None else self._load(part.file).ravel())
        if isinstance(value, tuple):
            return np.concatenate([self._array(item) for item in value]) if value else np.zeros(0)
        if isinstance(value, np.ndarray):
            return value
        number = super().number(value)
        return np.array([float(number) if number < -(1 << 63) else number])

    def _element(self, base: Any, index: int) -> Any:
        if isinstance(base, _Part) and base.index is not None:
            return base.narrowed(f"[{index}]")
        rows = base.rows if isinstance(base, _Part) else self._array(base)
        if not 0 <= index < len(rows):
            raise BadValue(f"the index {index} is outside the {len(rows)} elements")
        if isinstance(base, _Part):
            own = base.kept[index] if base.kept else index
            return _Part(base.buffer, rows[index : index + 1], base.scalars, base.path, own)
        return rows[index].item()

    def _spelling(self, node: Any) -> str | None:
        """`a.b[0].c` as text: that is the name of a buffer inside a struct, or of another kernel's."""
        match type(node).__name__:
            case "ID":
                return identifier(node)
            case "StructRef" if base := self._spelling(node.name):
                return f"{base}.{node.field.name}"
            case "ArrayRef" if (base := self._spelling(node.name)) and hasattr(node.subscript, "value"):
                return f"{base}[{node.subscript.value}]"
        return None

    def _as_part(self, value: Any) -> _Part:
        if not isinstance(value, _Part):
            raise BadValue("only a buffer's elements have members here")
        return value

    def _part(self, result: RunResult, name: str) -> _Part | None:
        name = result.launch.aliases.get(name, name) if result.launch else name
        for buffer in result.launch.buffers if result.launch and self._looks_back else ():
            if name in (buffer.name, buffer.name.rpartition("::")[2]):
                # A copy of the buffer, since no thread is to be named for what it held.
                return _Part(replace(buffer), decode(buffer.layout, filled(buffer, 0)), buffer.layout.scalars)
        for summary in result.buffers:
            if summary.data is not None and name in (summary.name, summary.name.rpartition("::")[2]):
                buffer = result.buffer(summary.name)
                return _Part(
                    buffer,
                    decode(buffer.layout, np.frombuffer(summary.data, np.uint8)),
                    buffer.layout.scalars,
                )
        return None


def _is_single(value: Any) -> bool:
    return (isinstance(value, _Part) and value.rows.size == 1) or (
        isinstance(value, np.ndarray) and value.size == 1
    )
