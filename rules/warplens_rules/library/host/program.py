"""The libraries' ways to check, print and end the program, and what their prefixes promise."""

from __future__ import annotations

import re

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, PointerType
from warplens_rules.values.host_records import Refused
from warplens_rules.values.value import NOTHING, ZERO, Value, number

_NEVER_WAITS = re.compile(
    r"std::(?!.*(thread|future|async|function|mutex|condition|invoke|apply|visit|optional|variant)).*"
    r"|cudaGetDevice|(cudaMemGetInfo|cudaPointerGetAttributes|cudaFuncGetAttributes).*"
)
_GIVES_STATUS = re.compile(
    r"(?!.*(String|Name|Query|Desc$|make))(cu(da|blas|fft|rand|sparse|solver|dnn)?|nccl)[A-Z]\w+"
)
_ENDS = (
    "_exit _Exit quick_exit terminate __assert_fail __builtin_trap MPI_Abort mexErrMsgTxt mexErrMsgIdAndTxt "
    "AT_ERROR C10_THROW_ERROR GGML_ABORT"
)
_ASSERTS = (
    "assert TORCH_CHECK TORCH_INTERNAL_ASSERT AT_ASSERT AT_ASSERTM CUDA_KERNEL_ASSERT GGML_ASSERT "
    "CHECK DCHECK"
)
# They neither wait for the GPU nor keep their arguments.
_ONLY_READ = (
    "printf fprintf puts fputs fflush static_assert to_string setw setprecision now duration duration_cast "
    "cudaGetErrorString cudaGetErrorName checkCudaErrors getLastCudaError "
    "AT_CUDA_CHECK C10_CUDA_CHECK C10_CUDA_KERNEL_LAUNCH_CHECK THCudaCheck"
)


def never_waits(path: str) -> bool:
    return _NEVER_WAITS.fullmatch(path) is not None


def gives_status(name: str) -> bool:
    return _GIVES_STATUS.fullmatch(name) is not None


def lends(given: list[Value]) -> bool:
    return any(item.memory for item in given if item.type.__class__ is PointerType)


def read_all(m: Interpreter, given: list[Value], node: ir.Node) -> Value | None:
    """None where a pointer is handed over, since what happens to its memory is not modelled."""
    if lends(given):
        return None
    written = node.arguments if isinstance(node, ir.Call) else ()
    for index, item in enumerate(given):
        m.read(item, written[index] if index < len(written) else node)
    return Value(UNKNOWN, None)


def _only_read(call: ApiCall) -> Value:
    return read_all(call.m, call.operands, call.node) or call.m.opaque_call(
        call.name, call.operands, call.node
    )


def require(m: Interpreter, condition: Value, node: ir.Node, f: Frame) -> None:
    m.fork(m.as_condition(condition, node, f), node, None, lambda m, f: m.abort(node), f)


def _assert(call: ApiCall) -> Value:
    condition = call.value(0)
    # Beside glog's, there are macros of that name for a status, where zero is success.
    is_status = call.name == "CHECK" and number(condition) == 0 and isinstance(call.written(0), ir.Call)
    if not is_status and condition is not ZERO:
        if number(condition) == 0:
            call.h.log.emit(Refused(call.m.site(call.node), condition.taint))
        require(call.m, condition, call.node, call.f)
    return NOTHING


def _end(call: ApiCall) -> Value:
    return call.m.abort(call.node)


models({"exit abort": _end}, overloads=True)
models(
    {
        _ENDS: _end,
        _ONLY_READ: _only_read,
        "omp_get_thread_num": lambda call: call.h.device.value("the thread", 0),
    }
)
models({_ASSERTS: _assert}, takes=1)
