"""What inline PTX reads, writes and synchronises."""

from __future__ import annotations

import re

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.model import ir
from warplens_rules.model.types import UNSIGNED, Type
from warplens_rules.modes.sampled.lane_machine import LaneMachine
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD, VARYING
from warplens_rules.values.value import Ref, Value, both, lanes_value, number, ref_at, unknown_from

_INSTRUCTION = re.compile(r"(@!?\w+\s+)?([a-z][\w.:]*)\s*([^;]*)")
_WARP_WIDE = ("mma", "shfl", "vote", "redux", "movmatrix", "match", "elect", "activemask")
_MOVES = ("cvta", "cvt", "mov")
_SYNCHRONISING = ("bar", "barrier", "mbarrier", "wgmma", "tcgen05")
_NO_EFFECT = (
    "fence",
    "membar",
    "prefetch",
    "prefetchu",
    "nanosleep",
    "setmaxnreg",
    "griddepcontrol",
    "createpolicy",
)
_BLOBS = {size: Type(f"{size} bytes", size) for size in (1, 2, 4, 8, 16, 32)}


def _instructions(template: str) -> list[tuple[bool, list[str], str]]:
    pieces = (re.sub(r"^[\s{}]*(\w+:\s)?\s*", "", piece) for piece in template.split(";"))
    found = (_INSTRUCTION.match(piece) for piece in pieces)
    return [(bool(match[1]), match[2].split("."), match[3]) for match in found if match]


def run_assembly(m: LaneMachine, node: ir.Asm, outputs: list[Value], inputs: list[Value]) -> None:
    updated = [
        m.read(ref, node) for ref, item in zip(outputs, node.outputs, strict=True) if "+" in item.constraint
    ]
    result = unknown_from(UNSIGNED, *inputs, *updated)
    operands = [*outputs, *inputs]
    instructions = kept_on(node, "_instructions", lambda: _instructions(node.template))
    if not node.template.strip():
        return
    only_moves = len(outputs) == 1 and all(words[0] in _MOVES and not when for when, words, _ in instructions)
    for predicated, words, text in instructions:
        name = words[0]
        addresses = [
            operands[int(index)] if int(index) < len(operands) and not rest.strip() else None
            for index, rest in re.findall(r"\[\s*%(\d+)([^\]]*)\]", text)
        ]
        if only_moves and len(instructions) == 1 and "%laneid" in text.replace("%%", "%"):
            result = lanes_value(UNSIGNED, m.threads.lane_in_warp, THREAD)
        elif only_moves and len(inputs) == 1 and inputs[0].memory is not None:
            result = inputs[0]
        elif name == "mov" and "%" in re.sub(r"%\d+", "", text):
            result.taint |= VARYING
        elif name in _WARP_WIDE:
            m.warp_barrier(node)
            result.taint |= EXCHANGED | THREAD
            result.garbage = None
        elif words[:2] in (["bar", "sync"], ["barrier", "sync"]) and text.strip() == "0" and not predicated:
            m.block_barrier(node)
        elif name in _SYNCHRONISING or "bulk" in words:
            m.watcher.cut("block")
            m.freshness.trust_shared()
            m.unmodelled(node, f"the PTX instruction `{'.'.join(words[:2])}` is not modelled")
        elif name == "cp" and "[" not in text:
            _pace_copies(m, words[-1], text, operands)
        elif name in _NO_EFFECT:
            m.fenced = m.fenced or name in ("fence", "membar")
        elif name in ("exit", "trap") and not predicated:
            m.abort(node) if name == "trap" else m.leave(m.exit)
        elif addresses or "[" in text:
            result.taint |= LOADED
            _access(m, node, words, text, addresses, operands, predicated)
    for ref in outputs:
        if isinstance(ref, Ref):
            m.store(
                ref, convert(result, ref.type) if result.data is not None else result.retyped(ref.type), node
            )


def _pace_copies(m: LaneMachine, action: str, text: str, operands: list[Value]) -> None:
    """The last group of `in_flight` is the one not yet committed."""
    groups = m.watcher.in_flight
    m.watcher.async_steps += 1
    if action in ("commit_group", "wait_all"):
        groups += [[]] if groups else [[], []]
    if action != "commit_group":
        count = text.strip() or "0"
        kept = (
            number(operands[int(count[1:])])
            if count.startswith("%")
            else int(count)
            if count.isdigit()
            else None
        )
        m.watcher.land(kept) if kept is not None else groups.clear()


def _access(
    m: LaneMachine,
    node: ir.Asm,
    words: list[str],
    text: str,
    addresses: list[Value | None],
    operands: list[Value],
    predicated: bool,
) -> None:
    name, mask = words[0], m.mask
    if name == "cp":
        count = re.findall(r",\s*(%?\d+)(?=\s*(?:,|$))", text)
        size = (
            None if not count else number(operands[int(count[0][1:])]) if "%" in count[0] else int(count[0])
        )
        # A source size may cut the read short.
        writes, partly = [True, False], [predicated, predicated or len(count) > 1]
    else:
        width = re.fullmatch(r"[a-z]+(\d+)", words[-1])
        vector = next((int(word[1:]) for word in words if re.fullmatch(r"v\d", word)), 1)
        size = 16 if name.endswith("matrix") else int(width[1]) // 8 * vector if width else None
        writes, partly = [name.startswith("st")], [predicated or name in ("atom", "red")]
    if name.endswith("matrix"):
        rows = next((8 * int(word[1:]) for word in words if re.fullmatch(r"x\d", word)), 8)
        m.warp_barrier(node)
        m.mask = both(mask, m.threads.lane_in_warp < rows)
    for address, stores, uncertain in zip(addresses, writes, partly, strict=False):
        if address is None or size not in _BLOBS or uncertain:
            if (stores or name in ("atom", "red")) and address is not None and address.memory is not None:
                m.forget(address.memory)
            elif stores:
                m.freshness.trust_shared()
            continue
        ref = ref_at(address, _BLOBS[size])
        if stores:
            m.store(ref, Value(ref.type, None, EXCHANGED), node)
            touches = m.watcher.touches.get(ref.memory) if ref.memory and name == "cp" else None
            if touches and touches[-1].order == m.watcher.count:
                m.watcher.async_steps += 1
                m.watcher.in_flight = m.watcher.in_flight or [[]]
                m.watcher.in_flight[-1].append(touches[-1])
        else:
            m.access(ref, node, "read")
    m.mask = mask
    if name.endswith("matrix"):
        m.warp_barrier(node)
    if name in ("atom", "red") or "acquire" in words or "release" in words:
        m.watcher.cut("grid")
