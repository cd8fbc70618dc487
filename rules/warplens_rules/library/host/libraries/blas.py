"""cuBLAS, whose matrices lie column by column, and cuRAND's host calls."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from warplens_rules.library.host.api import ApiCall, models, pointee
from warplens_rules.library.host.libraries.job import ONE, Job, count_at, spanned
from warplens_rules.model.types import (
    BFLOAT16,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    SIGNED_CHAR,
    UNKNOWN,
    UNSIGNED_CHAR,
    VECTORS,
    FloatType,
    Type,
    innermost,
)
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.host_records import DEFAULT_STREAM, Stream, WrongType
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import ZERO, Value, number, ref_at

_PRECISIONS = {"S": FLOAT, "D": DOUBLE, "C": VECTORS["float2"], "Z": VECTORS["double2"], "H": HALF}
_REAL_TYPE = re.compile(r"(?:CUDA_R|CUBLAS_COMPUTE)_(\d+[A-Z]+)")
_REAL_TYPES = {"16F": HALF, "16BF": BFLOAT16, "32F": FLOAT, "64F": DOUBLE, "32I": INT, "8I": SIGNED_CHAR}
_TRANSPOSES = {"CUBLAS_OP_N": False, "CUBLAS_OP_T": True, "CUBLAS_OP_C": True}
_UNKNOWN = Value(LONG, None)


@dataclass(eq=False)
class _Handle:
    """What is None is unknown. So is all of it once code that is not followed has run since `gaps`."""

    gaps: int
    stream: Stream | None = DEFAULT_STREAM
    scalars_on_host: bool | None = True


class _Operand(NamedTuple):
    """A matrix, or in lower case a vector of `rows`. The parameter `op` may swap rows and columns."""

    name: str
    rows: str
    columns: str = ""
    op: str = ""


_X, _Y = _Operand("x", "n"), _Operand("y", "n")
_C = _Operand("C", "m", "n")
_PRODUCT = (_Operand("A", "m", "k", "transa"), _Operand("B", "k", "n", "transb"), _C)
_GEMM = "transa transb m n k alpha"
# The parameters after the handle, the operands, and those of them that are written.
_Routine = tuple[str, tuple[_Operand, ...], str]
_TYPED: dict[str, _Routine] = {
    "scal": ("n alpha x incx", (_X,), "x"),
    "axpy": ("n alpha x incx y incy", (_X, _Y), "y"),
    "copy": ("n x incx y incy", (_X, _Y), "y"),
    "swap": ("n x incx y incy", (_X, _Y), "x y"),
    "dot": ("n x incx y incy result", (_X, _Y), ""),
    "nrm2": ("n x incx result", (_X,), ""),
    "asum": ("n x incx result", (_X,), ""),
    "gemv": (
        "trans m n alpha A lda x incx beta y incy",
        (_Operand("A", "m", "n"), _Operand("x", "n", "m", "trans"), _Operand("y", "m", "n", "trans")),
        "y",
    ),
    "ger": ("m n alpha x incx y incy A lda", (_Operand("x", "m"), _Y, _Operand("A", "m", "n")), "A"),
    "gemm": (f"{_GEMM} A lda B ldb beta C ldc", _PRODUCT, "C"),
    "gemmStridedBatched": (f"{_GEMM} A lda strideA B ldb strideB beta C ldc strideC batch", _PRODUCT, "C"),
    "geam": ("transa transb m n alpha A lda beta B ldb C ldc", (_Operand("A", "m", "n", "transa"), _C), "C"),
    "syrk": (
        "uplo trans n k alpha A lda beta C ldc",
        (_Operand("A", "n", "k", "trans"), _Operand("C", "n", "n")),
        "C",
    ),
    "symm": ("side uplo m n alpha A lda B ldb beta C ldc", (_Operand("B", "m", "n"), _C), "C"),
    "trsm": ("side uplo trans diag m n alpha A lda B ldb", (_Operand("B", "m", "n"),), "B"),
}
_MIXED = f"{_GEMM} A Atype lda B Btype ldb beta C Ctype ldc"
_BATCH = f"{_GEMM} A Atype lda strideA B Btype ldb strideB beta C Ctype ldc strideC batch"
_UNTYPED: dict[str, _Routine] = {
    "SgemmEx": (_MIXED, _PRODUCT, "C"),
    "GemmEx": (f"{_MIXED} compute algo", _PRODUCT, "C"),
    "GemmStridedBatchedEx": (f"{_BATCH} compute algo", _PRODUCT, "C"),
}


def _constant(call: ApiCall, index: int) -> str:
    value = call.value(index)
    return value.origin if isinstance(value.origin, str) and not value.taint & CHOSEN else ""


def _real_type(constant: str) -> Type | None:
    found = _REAL_TYPE.match(constant)
    return _REAL_TYPES.get(found[1]) if found else None


def _handle(call: ApiCall) -> _Handle:
    value, gaps = call.value(0), call.h.log.gaps
    handle = value.data if isinstance(value.data, _Handle) else _Handle(-1)
    if handle.gaps != gaps or value.taint & CHOSEN:
        handle.gaps, handle.stream, handle.scalars_on_host = gaps, None, None
    return handle


def _check_type(job: Job, index: int, given: Type, constant: str) -> None:
    call, wanted = job.call, _real_type(constant)
    if wanted and given is not wanted and not call.value(index).taint & CHOSEN:
        call.h.log.emit(WrongType(job.site, call.name, call.written(index), given, wanted, constant))


def _operand(job: Job, at: dict[str, int], operand: _Operand, element: Type | None, writes: bool) -> None:
    call, name = job.call, operand.name
    rows, columns = (count_at(call, at[x]) if x else ONE for x in (operand.rows, operand.columns))
    if transposes := _TRANSPOSES.get(_constant(call, at[operand.op])) if operand.op else False:
        rows, columns = columns, rows
    elif transposes is None:
        rows = columns = _UNKNOWN
    if element is None:
        constant = _constant(call, at[f"{name}type"])
        element, declared = (
            _real_type(constant) or UNKNOWN,
            getattr(call.value(at[name]).type, "target", None),
        )
        if isinstance(declared, FloatType):
            _check_type(job, at[name], declared, constant)
    if name.islower():
        step, rows, columns = count_at(call, at[f"inc{name}"]), ONE, rows
    else:
        step = count_at(call, at[f"ld{name.lower()}"])
        if not job.needs(at[f"ld{name.lower()}"], "leading dimension", step, rows):
            rows = _UNKNOWN
    count = spanned(columns, step, rows)
    unbroken = count if number(step) == number(rows) else rows
    if "batch" in at:
        count = spanned(count_at(call, at["batch"]), count_at(call, at[f"stride{name}"]), count)
    job.uses(at[name], count, writes=writes, element=element, unbroken=unbroken)


def _scalar(job: Job, at: dict[str, int], name: str, handle: _Handle) -> None:
    call, pointer = job.call, job.call.value(at[name])
    if (memory := pointer.memory) is None:
        return
    given = pointee(pointer)
    if handle.scalars_on_host is False:
        job.uses(at[name], ONE, writes=name == "result")
    elif handle.scalars_on_host and memory.space == "global":
        call.h.heap.touch(ref_at(pointer, given), call.node, name == "result")
    is_plain = (isinstance(given, FloatType) or given is INT) and not innermost(memory.type).is_aggregate
    if "compute" in at and is_plain and _real_type(_constant(call, at["Ctype"])):
        _check_type(job, at[name], given, _constant(call, at["compute"]))


def _routine(routine: _Routine, element: Type | None, call: ApiCall) -> Value | None:
    parameters, operands, written = routine
    at = {name: index for index, name in enumerate(parameters.split(), 1)}
    # The first API had the same names, and no handle.
    if len(call.operands) != len(at) + 1:
        return None
    job, handle = Job(call), _handle(call)
    for operand in operands:
        _operand(job, at, operand, element, operand.name in written.split())
    for name in (x for x in ("alpha", "beta", "result") if x in at):
        _scalar(job, at, name, handle)
    job.start(handle.stream)
    if "result" in at:
        job.may_write(at["result"])
        if handle.scalars_on_host is not False:
            call.h.log.wait(call.node, handle.stream)
    return ZERO


def _create(call: ApiCall) -> Value:
    call.give(0, Value(UNKNOWN, _Handle(call.h.log.gaps)))
    return ZERO


def _set_stream(call: ApiCall) -> Value:
    _handle(call).stream = None if call.h.log.context else call.stream(1)
    return ZERO


def _set_pointer_mode(call: ApiCall) -> Value:
    mode = "" if call.h.log.context else _constant(call, 1)
    _handle(call).scalars_on_host = mode.endswith("HOST") if mode else None
    return ZERO


def _transfer(call: ApiCall) -> None:
    """Sizes count bytes here. The rest is left to be a call that may wait."""
    job, is_matrix = Job(call, on_device=False), "Matrix" in call.name
    rows, columns = (count_at(call, 0), count_at(call, 1)) if is_matrix else (ONE, count_at(call, 0))
    unit = count_at(call, 1 + is_matrix)
    for index, writes in ((2 + is_matrix, False), (4 + is_matrix, True)):
        step = count_at(call, index + 1)
        if not is_matrix or job.needs(index + 1, "leading dimension", step, rows):
            size = binary("*", spanned(columns, step, rows), unit)
            job.uses(index, size, writes=writes, element=UNSIGNED_CHAR)


def _generate(call: ApiCall) -> None:
    """A generator may be the host's, and its stream is not followed."""
    Job(call, on_device=False).uses(1, count_at(call, 2), writes=True)


models(
    {
        **{
            f"cublas{letter}{name} cublas{letter}{name}_v2": partial(_routine, routine, element)
            for name, routine in _TYPED.items()
            for letter, element in _PRECISIONS.items()
        },
        **{f"cublas{name}": partial(_routine, routine, None) for name, routine in _UNTYPED.items()},
        "cublasCreate cublasCreate_v2": _create,
        "cublasSetStream cublasSetStream_v2": _set_stream,
        "cublasSetPointerMode cublasSetPointerMode_v2": _set_pointer_mode,
        "cublasSetMathMode cublasSetAtomicsMode": lambda call: ZERO,
        **{
            f"cublas{way}{what} cublas{way}{what}Async": _transfer
            for way in ("Set", "Get")
            for what in ("Vector", "Matrix")
        },
        **{
            f"curandGenerate{what} curandGenerate{what}Double": _generate
            for what in ("Uniform", "Normal", "LogNormal")
        },
        "curandGenerate curandGenerateLongLong curandGeneratePoisson": _generate,
    }
)
