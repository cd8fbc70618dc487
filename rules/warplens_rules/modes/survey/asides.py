"""Host functions that would take long to follow and tell nothing of the GPU.

Much of a CUDA program parses arguments, finds files, fills inputs, keeps time and checks results on the CPU.
"""

from __future__ import annotations

import re
from collections.abc import Container
from enum import Enum, auto
from functools import lru_cache

from warplens_rules.interpret.compile.code import kept_on, points_to_const
from warplens_rules.interpret.machine import is_constant
from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import Program
from warplens_rules.model.types import CHAR, ArrayType, FloatType, IntType, PointerType, decayed, innermost
from warplens_rules.semantics.world import World
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Ref, Value

_ARGV = re.compile(r"\bchar\s*\*\s*(\*|\w+\s*\[)")
_USES_GPU_MEMORY = re.compile(r"<<\s*<|cuda(Malloc|Mem|Free|Host|Launch|\w*Synchronize)")
_GPU_OR_EXIT = re.compile(
    r"<<\s*<|\b(?:cu(?:da|blas|fft|rand|sparse|solver|dnn)?|nccl|npp)[A-Z_]"
    r"|(?:thrust|exit|abort|throw|terminate)\b"
)
_TEXT = re.compile(r"(?:const\s+)?(?:char\s*\*|(?:std::)?string\s*&?)")
# That of the CUDA samples' `helper_timer.h`.
_TIMER = re.compile(r"StopWatchInterface[\s*&]+")
_SUCCESS = r"(?:0|cudaSuccess|CUDA_SUCCESS|CUBLAS_STATUS_SUCCESS)"
_NO_SIZE = ("void", "bool", "float", "double")
_HOST_ONLY = ("host", "literal", "unknown")


class Aside(Enum):
    # It makes a value of the command line or works a timer, and either is unknown.
    OUTSIDE_INPUT = auto()
    # It works on numbers or text, and can give back no size.
    COMPUTATION = auto()


def as_aside(function: ir.Function, world: World) -> Aside | None:
    key = ("aside", function)
    if key not in world.resolved:
        world.resolved[key] = _kind_of(function, world.program)
    kind: Aside | None = world.resolved[key]
    return kind


def _kind_of(function: ir.Function, program: Program) -> Aside | None:
    (kind,) = kept_on(function, "_aside", lambda: (_kind_by_head(function),))
    if kind is None:
        return None
    chunks = program.dependencies(function, device=False)
    if kind is Aside.OUTSIDE_INPUT:
        return None if any(_uses_gpu_memory(chunk.text) for chunk in chunks) else kind
    return kind if all(_keeps_to_itself(chunk, program) for chunk in chunks) else None


def _kind_by_head(function: ir.Function) -> Aside | None:
    result, parameters = getattr(function.result, "text", ""), function.parameters
    if result not in ("", "void") and any(_ARGV.search(p.text) for p in parameters):
        written = [p.type for p in parameters if not _ARGV.search(p.text) and not points_to_const(p.type)]
        if all(isinstance(type_, ir.NamedType) for type_ in written):
            return Aside.OUTSIDE_INPUT
    if result in _NO_SIZE and len(parameters) == 1 and _TIMER.fullmatch(parameters[0].type.text):
        return Aside.OUTSIDE_INPUT
    chunk = function.at.chunk
    is_free = isinstance(chunk, SourceChunk) and function.scope == chunk.scope
    if not is_free or chunk.identifiers.isdisjoint(("for", "while")):
        return None
    only_text = all(map(_TEXT.fullmatch, (result, *(p.type.text for p in parameters))))
    return Aside.COMPUTATION if result in _NO_SIZE or (only_text and parameters) else None


def _keeps_to_itself(chunk: ir.Chunk, program: Program) -> bool:
    """Whether it has nothing to do with the GPU, the program's end, a global variable or another unit."""
    assert isinstance(chunk, SourceChunk)
    if _reaches_out(chunk.code):
        return False
    for declaration in () if chunk.is_function else chunk.declarations:
        if isinstance(declaration, ir.Variable) and not is_constant(declaration):
            return False
        if isinstance(declaration, ir.Function):
            return any(getattr(each, "lower_body", None) for each in program.declarations(declaration.name))
    return True


@lru_cache(maxsize=256)
def _uses_gpu_memory(text: str) -> bool:
    return _USES_GPU_MEMORY.search(text) is not None


@lru_cache(maxsize=256)
def _reaches_out(code: str) -> bool:
    return _GPU_OR_EXIT.search(code) is not None


def ignores_success(function: ir.Function) -> bool:
    """Whether it is a check that does nothing when its first argument is a status of zero."""
    return kept_on(function, "_ignores_success", lambda: _only_tests_status(function))


def _only_tests_status(function: ir.Function) -> bool:
    body = function.body if function.parameters and getattr(function.result, "text", "") == "void" else None
    match body.block.statements if body and not body.damaged else ():
        case (ir.If(setup=None, otherwise=None) as test,):
            status = re.escape(function.parameters[0].name)
            failed = rf"{status}(!={_SUCCESS})?|{_SUCCESS}!={status}"
            return re.fullmatch(failed, "".join(test.condition.text.split())) is not None
    return False


def is_plain_data(argument: Value, copied_in_part: Container[Memory]) -> bool:
    """Whether it is a number, text, or an array of numbers that no rule is watching."""
    type_, memory = decayed(argument.type), argument.memory
    if isinstance(argument, Ref) and type_ is argument.type:
        if memory and (memory.space not in _HOST_ONLY or memory in copied_in_part):
            return False
        held = memory.get(argument.data, type_) if memory and isinstance(argument.data, int) else None
        memory = held.memory if held else None
    if not isinstance(type_, PointerType):
        return isinstance(type_, (IntType, FloatType))
    if memory is None:
        return type_.target is CHAR
    # A pointer to a lone variable is a way to give back a size.
    is_array = isinstance(memory, Allocation) or isinstance(memory.type, ArrayType)
    is_watched = memory in copied_in_part or memory.space not in _HOST_ONLY or getattr(memory, "freed", None)
    return is_array and not is_watched and isinstance(innermost(type_.target), (IntType, FloatType))
