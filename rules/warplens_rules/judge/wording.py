"""Puts a fault's witness into words, for the rules and for the CPU run."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from warplens_rules.judge import facts
from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import VOID, ArrayType, StructType, Type, extent, innermost
from warplens_rules.values.events import Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Thread

Where = Callable[[Node], str]
_VERBS = {"read": "reads", "write": "writes", "update": "updates", "atomic": "atomically updates"}


SCOPES = {Reach.THREAD: "thread", Reach.BLOCK: "block", Reach.CLUSTER: "cluster", Reach.GRID: "device"}
_MOST_WAITS = 3
_OWNERS = {
    "unstarted": "another block, which may not have started yet",
    "ended": "another block, which may have ended by then",
    "rank": "block {} of its cluster, which has no such block",
}


def triple(shape: Shape) -> str:
    return "({},{},{})".format(*shape)


def dimensions(shape: Shape) -> str:
    """`32 x 8`."""
    used = max((axis for axis in range(3) if shape[axis] != 1), default=0) + 1
    return " x ".join(map(str, shape[:used]))


def thread(who: Thread, run: facts.KernelRun) -> str:
    return f"thread {triple(who.position)}" + (f" of block {triple(who.block)}" if prod(run.grid) > 1 else "")


def name_of(memory: Memory) -> str:
    return f"`{memory.name}`" if memory.name else "the buffer"


def _unit(memory: Memory, accessed: Type) -> Type:
    """The type in which a memory's size and offsets are best counted."""
    own = innermost(memory.type)
    return (
        accessed
        if own is VOID or own.size is None or (own.size == 1 and not isinstance(own, StructType))
        else own
    )


def element(memory: Memory, offset: int, accessed: Type) -> str:
    """`tile[2][5]`."""
    type_, name = memory.type, memory.name or "element "
    if pitch := memory.entry_pitch:
        offset = (offset + pitch // 2) % pitch - pitch // 2
    if isinstance(type_, ArrayType) and isinstance(type_.element, ArrayType) and offset >= 0:
        while isinstance(type_, ArrayType):
            type_ = type_.element
            index, offset = divmod(offset, extent(type_))
            name += f"[{index}]"
        return f"`{name}`"
    if (
        memory.size == type_.size
        and not isinstance(type_, ArrayType)
        and (memory.space in ("shared", "local") or "__device__" in getattr(memory.node, "specifiers", ()))
        and offset < extent(type_)
    ):
        return f"`{name}`"
    index = offset // extent(_unit(memory, accessed))
    return f"`{name}[{index}]`" if memory.name else f"element {index} of the buffer"


def capacity(memory: Memory, accessed: Type) -> str:
    """`90 elements`."""
    size, step = memory.size or 0, extent(_unit(memory, accessed))
    if (
        isinstance(memory.type, ArrayType)
        and isinstance(memory.type.element, ArrayType)
        and memory.type.length
    ):
        return memory.type.name[memory.type.name.index("[") :].strip("[]").replace("][", " x ") + " elements"
    return counted(size, "byte") if size % step else counted(size // step, "element")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + "."


def describe_fault(fault: facts.Fault, run: facts.KernelRun, where: Where) -> str:
    """One sentence, with no advice."""
    who = thread(fault.thread, run)
    if isinstance(fault, facts.Race):
        return sentence(_flaw(fault, fault.flaw, run, where) if fault.flaw else _race(fault, run, where))
    if isinstance(fault, facts.Deadlock):
        return " ".join(sentence(_waiting(each, run, where)) for each in fault.waits[:_MOST_WAITS])
    if isinstance(fault, facts.BadWarpMask) and fault.kind == "differs":
        return sentence(
            f"{who} gives the mask {fault.mask:#010x}, but lane {fault.lane}, which that names, "
            f"gives {fault.other_mask:#010x}"
        )
    if isinstance(fault, facts.DivergentBarrier):
        instead = f"waits at the one on {where(fault.other.node)}" if fault.other else "never reaches it"
        return sentence(f"{who} waits at this barrier, but thread {triple(fault.absent.position)} {instead}")
    if isinstance(fault, facts.Wrapped):
        target = f" in {name_of(fault.memory)}" if fault.memory and fault.memory.name else ""
        return sentence(
            f"this wraps around in `{fault.type.name}`: "
            f"{who} gets index {fault.actual}{target} in place of {fault.exact}"
        )
    if isinstance(fault, facts.Misuse):
        cause = fault.breach.cause
        return sentence(f"{who} {fault.breach.deed.replace('{}', where(cause) if cause else '')}")
    if isinstance(fault, facts.NullAccess):
        return sentence(f"{who} goes through a null pointer")
    if not isinstance(fault, facts.Access):
        return sentence(f"{who} fails this assertion")
    verb, memory = "writes" if fault.writes else "reads", fault.memory
    if isinstance(fault, facts.Misaligned):
        return sentence(
            f"{who} {verb} a `{fault.type.name}` at byte {fault.offset} of "
            f"{name_of(memory)}, which is no multiple of {fault.type.alignment}"
        )
    place = element(memory, fault.offset, fault.type)
    if isinstance(fault, facts.RemoteAccess):
        whose = _OWNERS[fault.kind].format(fault.rank)
        return sentence(f"{who} {verb} {place} in the shared memory of {whose}")
    if extent(fault.type) > extent(_unit(memory, fault.type)):
        place = (
            f"{extent(fault.type)} bytes from {place}"
            if not fault.writes
            else f"{extent(fault.type)} bytes at {place}"
        )
    if isinstance(fault, facts.OutOfBounds):
        return sentence(f"{who} {verb} {place}, but {name_of(memory)} has {capacity(memory, fault.type)}")
    return sentence(f"{who} {verb} {place}")


def _waiting(wait: facts.Waiting, run: facts.KernelRun, where: Where) -> str:
    who = thread(wait.thread, run)
    who = f"{who} waits" if wait.threads == 1 else f"{who} and {counted(wait.threads - 1, 'other')} wait"
    text = f"{who} for ever on {where(wait.site.node)} for {wait.what}"
    if wait.stored is None:
        return text
    ending = f"has left on {where(wait.way_out)}" if wait.way_out else "has ended"
    by = f"{thread(wait.stored.thread, run)} stored that on {where(wait.stored.site.node)}"
    return f"{text}: {by}" + f", and {ending}" * wait.has_ended


def _flaw(race: facts.Race, flaw: facts.Flaw, run: facts.KernelRun, where: Where) -> str:
    first, second = race.first, race.second
    one, other = thread(first.thread, run), thread(second.thread, run)
    place, scope = element(race.memory, race.offset or 0, race.type), SCOPES[flaw.scope]
    accesses = (
        f"{one} {_VERBS[first.kind]} {place} on {where(first.site.node)}, "
        f"and {other} {_VERBS[second.kind]} it on {where(second.site.node)}"
    )
    if flaw.store is first and flaw.narrow:
        return f"{accesses}, but the atomic on {where(flaw.narrow.node)} holds only within its {scope}"
    is_release = flaw.kind == "release"
    if flaw.narrow:
        what = "atomic" if flaw.kind == "scope" else "fence"
        lack = f"the {what} on {where(flaw.narrow.node)} holds only within its {scope}"
    elif is_release:
        lack = f"no fence stands between the first access and the signal on {where(flaw.store.site.node)}"
    else:
        lack = f"no fence stands between reading that on {where(flaw.load.site.node)} and the second access"
    return f"{accesses} after a signal in {name_of(flaw.signal)}, but {lack}"


def _race(race: facts.Race, run: facts.KernelRun, where: Where) -> str:
    first, second = race.first, race.second
    apart = first.thread.block != second.thread.block
    one, other = (
        thread(party.thread, run) if apart else f"thread {triple(party.thread.position)}"
        for party in (first, second)
    )
    place = (
        element(race.memory, race.offset, race.type)
        if race.offset is not None
        else f"an element of {name_of(race.memory)}"
    )
    if first.site.node is second.site.node and first.kind == second.kind:
        verb = "update" if first.kind == "update" else "write different values to"
        both = "can both" if race.offset is None or race.condition else "both"
        return f"{one} and {other} {both} {verb} {place}"
    return (
        f"{other} {_VERBS[second.kind]} {place} while {one} "
        f"{_VERBS[first.kind]} it on {where(first.site.node)}"
    )
