"""The lane evaluator with CUDA's built-in functions."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.judge.facts import Uninitialised
from warplens_rules.judge.spin_waits import arrivals
from warplens_rules.judge.wraps import below_zero
from warplens_rules.library.assembly import run_assembly
from warplens_rules.library.device_libraries import (
    library_field,
    library_function,
    library_method,
    with_storage,
)
from warplens_rules.library.groups import Group, group_function, group_method
from warplens_rules.library.math import WITH_OUTPUTS, call_math, is_math, with_outputs
from warplens_rules.library.tuples import TUPLE_FUNCTIONS, tuple_function
from warplens_rules.library.warp import WARP_INTRINSICS
from warplens_rules.model import ir
from warplens_rules.model.types import (
    FLOAT,
    INT,
    LONG_LONG,
    UNKNOWN,
    UNSIGNED_CHAR,
    UNSIGNED_LONG,
    VOID,
    PointerType,
    Type,
    array_of,
    pointer_to,
)
from warplens_rules.modes.sampled.lane_pacing import PacedMachine
from warplens_rules.semantics.entities import Foreign, Frame
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, truth
from warplens_rules.values.taint import BLOCK, CLAMPED, EXCHANGED, LOADED, POSITION, UNMODELLED, VARYING
from warplens_rules.values.value import (
    NOTHING,
    ZERO,
    Array,
    Ref,
    Value,
    both,
    lanes_value,
    number,
    ref_at,
    unknown_from,
)

_ATOMIC = re.compile(r"atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_block|_system)?")
_CACHED_ACCESS = re.compile(r"__(ld(g|cg|ca|cs|lu|cv)|st(wb|cg|cs|wt))")
_BARRIER = re.compile(r"__syncthreads(?:_(count|and|or))?")
_FENCE = re.compile(r"__threadfence(_block|_system|_cluster)?")
# Projects declare these again for their IDE, or define them for old GPUs.
_REDECLARED = re.compile("|".join(pattern.pattern for pattern in (_BARRIER, _FENCE, _ATOMIC, _CACHED_ACCESS)))
_NO_EFFECT = frozenset(
    [
        "static_assert",
        "__builtin_assume",
        "__builtin_unreachable",
        "__nanosleep",
        "__prof_trigger",
        "__pipeline_commit",
        "__pipeline_wait_prior",
        "cudaGridDependencySynchronize",
        "cudaTriggerProgrammaticLaunchCompletion",
        "cudaGraphSetConditional",
        "free",
    ]
)
_STANDARD = ("std::", "cuda::std::", "thrust::", "cute::", "cub::")
_ASSERTS = ("assert", "CUDA_KERNEL_ASSERT")


class DeviceMachine(PacedMachine):
    def knows(self, name: str) -> bool:
        return is_math(name) or name in WARP_INTRINSICS or bool(_REDECLARED.fullmatch(name))

    def only_shares_name(self, name: Foreign) -> bool:
        """Whether it is another library's function that is named like a built-in."""
        known = isinstance(name.owner, Foreign) and self.knows(name.identifier)
        return known and not name.path.startswith((*_STANDARD, "c10::cuda::compat::"))

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        identifier = name.identifier
        if identifier in _NO_EFFECT:
            return NOTHING
        if name.owner and is_math(identifier) and self.only_shares_name(name):
            return unknown_from(UNKNOWN, *(self.read(item, node) for item in given)).retyped(
                UNKNOWN, UNMODELLED
            )
        try:
            result = (
                self._extreme(name, given, node)
                if identifier in ("min", "max", "umax")
                else self._built_in_call(identifier, given, node, f)
            )
        except (IndexError, TypeError, ValueError):
            # A half-typed call has too few arguments.
            result = self.opaque_call(f"`{identifier}`", given, node)
        return result or super().foreign_call(name, given, node, f)

    def _extreme(self, name: Foreign, given: list[Value], node: ir.Node) -> Value | None:
        operands = [self.read(item, node) for item in given]
        if name.arguments and isinstance(name.arguments[0], Type) and len(given) == 2:
            operands = [convert(item, name.arguments[0], node) for item in operands]
        if name.identifier != "min" and len(given) == 2:
            for one, other in (operands, operands[::-1]):
                if number(other) is not None and not other.taint:
                    below_zero(self.watcher, one, node, "max")
        standard = name.arguments or name.path.startswith(_STANDARD)
        result = call_math(self, f"std::{name.identifier}" if standard else name.identifier, operands, node)
        if result and name.identifier == "min" and result.taint & POSITION:
            return result.retyped(result.type, CLAMPED)
        return result

    def _built_in_call(self, name: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
        def values() -> list[Value]:
            return [self.read(item, node) for item in given]

        if match := _BARRIER.fullmatch(name):
            predicates = values()
            self.block_barrier(node)
            return self.block_vote(match[1], convert(predicates[0], INT)) if match[1] else NOTHING
        if name in WARP_INTRINSICS:
            return WARP_INTRINSICS[name](self, values(), node)
        if match := _ATOMIC.fullmatch(name):
            pointer, *operands = values()
            ref = self._target(pointer)
            arrives = not self.fenced and f.function is not None and node in arrivals(f.function)
            if arrives:
                self.watcher.cut("grid")
            old = self.atomic(
                match[1], ref, [self.coerce(item, ref.type, node, f) for item in operands], node
            )
            if arrives:
                self.watcher.cut("grid")
            return old
        if _CACHED_ACCESS.fullmatch(name):
            pointer, *stored = values()
            ref = self._target(pointer)
            if not stored:
                return self.load(ref, node)
            self.store(ref, self.coerce(stored[0], ref.type, node, f), node)
        elif _FENCE.fullmatch(name):
            self.fenced = True
            if f.function is not None and node in arrivals(f.function):
                self.watcher.cut("grid")
        elif name in WITH_OUTPUTS:
            argument, *pointers = values()
            refs = [self._target(pointer) for pointer in pointers]
            result, *outputs = with_outputs(name, argument, [ref.type for ref in refs])
            for ref, output in zip(refs, outputs, strict=True):
                self.store(ref, output, node)
            return result if WITH_OUTPUTS[name][0] else NOTHING
        elif name == "__float_to_tf32":
            return unknown_from(FLOAT, *values())
        elif name.startswith("__cvta_"):
            return convert(values()[0], UNSIGNED_LONG)
        elif name in _ASSERTS:
            self.fork(self.as_condition(self.read(given[0], node), node, f), node, None, self._fail(node), f)
        elif name in ("__trap", "trap", "abort", "__brkpt"):
            self.abort(node)
        elif name == "printf":
            self.print(values(), node)
        elif name in ("clock", "clock64"):
            return Value(LONG_LONG, None, VARYING)
        elif name in ("memcpy", "__builtin_memcpy", "memset"):
            target, source, count = values()
            self._bytes(name == "memset", node, target, source, count)
            return target.retyped(pointer_to(VOID))
        elif name == "__pipeline_memcpy_async":
            target, source, count, zeros = (*values(), ZERO)[:4]
            copied = binary("-", count, zeros)
            self._bytes(False, node, target, source, copied)
            self._bytes(
                True, node, binary("+", target.retyped(pointer_to(UNSIGNED_CHAR)), copied), ZERO, zeros
            )
        else:
            return None
        return NOTHING

    def _fail(self, node: ir.Node) -> Any:
        """An assertion on loaded data is taken to hold."""
        return lambda m, f: None if self.doubts else self.abort(node)

    @staticmethod
    def _target(pointer: Value) -> Ref:
        return ref_at(pointer, pointer.type.target if isinstance(pointer.type, PointerType) else UNKNOWN)

    def _bytes(self, fills: bool, node: ir.Node, target: Value, source: Value, count: Value) -> None:
        size = number(count)
        if size is None:
            if target.memory is not None:
                self.forget(target.memory, LOADED | count.taint)
            return
        if not size:
            return
        ref = ref_at(target, array_of(UNSIGNED_CHAR, size))
        if not fills:
            self.store(ref, self.load(ref_at(source, ref.type), node), node)
        elif number(source) == 0:
            self.zero(ref, node)
        elif self.skips_data or size > self.most_private_indices:
            self.store(ref, unknown_from(ref.type, source), node)
        else:
            self.store(ref, Value(ref.type, dict.fromkeys(range(size), convert(source, UNSIGNED_CHAR))), node)

    def block_vote(self, kind: str, predicate: Value) -> Value:
        holds, threads = truth(predicate), self.threads
        if holds is None or self.doubts:
            return Value(INT, None, predicate.taint & ~threads.in_block | BLOCK | EXCHANGED)
        counted = holds if kind != "and" else ~holds if holds.__class__ is Array else not holds
        counts = threads.spread(both(self.mask, counted)).reshape(-1, threads.per_block).sum(axis=1)
        result = counts if kind == "count" else counts == 0 if kind == "and" else counts != 0
        return lanes_value(INT, result.astype(int)[threads.block_of], predicate.taint | EXCHANGED)

    def atomic(self, operation: str, ref: Ref, operands: list[Value], node: ir.Node) -> Value:
        """Gives the old value."""
        if self.access(ref, node, "atomic"):
            assert ref.memory is not None
            touches = self.watcher.touches[ref.memory]
            if touches and touches[-1].order == self.watcher.count:
                touches[-1].accumulates = operation in ("Add", "Sub") and not self.fenced
            lanes, earlier = self.freshness.unwritten(ref, self.mask)
            if (
                lanes is not False
                and operation != "Exch"
                and not any(d.condition.taint & ~LOADED & VARYING for d in self.doubts)
            ):
                fact = earlier or self.watcher.access_fault(Uninitialised, ref, node, False, lanes)
                fact.accumulates = True
                fact.untouched = ref.memory not in self.freshness.filled
                self.watcher.report(fact)
            if (
                operands[0].garbage
                and not self.doubts
                and both(self.mask, operands[0].garbage.lanes) is not False
            ):
                self.watcher.report(operands[0].garbage.fact)
            self.freshness.write(ref, self.mask, None)
        if operation in ("CAS", "Exch") or (self.fenced and (self.doubts or not ref.memory)):
            # A lock, or a hand-off that can't be placed.
            self.watcher.cut("grid")
        elif self.fenced:
            self.watcher.hand_off(node)
        return Value(ref.type, None, ref.taint | LOADED | VARYING)

    def print(self, given: list[Value], node: ir.Node) -> None:
        """`printf`."""

    def unknown_function(
        self, name: Foreign, as_type_: Type, given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        if name.identifier in TUPLE_FUNCTIONS and (found := tuple_function(self, name, given, node, f)):
            return found
        first = self.read(given[0], node) if given and given[0].type.size is None else None
        if (
            not given
            or name.identifier == "this_thread_block"
            or (first is not None and isinstance(first.data, Group))
        ):
            values = [self.read(item, node) for item in given]
            result = group_function(self, name.identifier, name.arguments, values, node)
            if result is not None:
                return result
        return library_function(self, name, as_type_, given, node) or super().unknown_function(
            name, as_type_, given, node, f
        )

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        held = (
            self.read(base, node)
            if base.type.size is None and getattr(base.memory, "space", "local") == "local"
            else base
        )
        if isinstance(held.data, Group):
            result = group_method(self, held.data, name, [self.read(item, node) for item in given], node)
        else:
            result = library_method(self, held, name, given, node)
        return result or super().foreign_method(base, name, explicit, given, node, f)

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        values = [
            self.read(item, node) for item in given or () if getattr(item.memory, "space", "local") == "local"
        ]
        if len(values) == 1 and isinstance(values[0].data, Group):
            self.store(ref, values[0].retyped(ref.type), node)
        else:
            self.store(ref, with_storage(unknown_from(ref.type, *values), given or []), node)

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        return library_field(base, name) or super().foreign_field(base, name, node)

    def assembly(self, node: ir.Asm, outputs: list[Value], inputs: list[Value]) -> None:
        run_assembly(self, node, outputs, inputs)
