"""What inline PTX reads, writes and synchronises."""

from __future__ import annotations

import re

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.device.ordering import OPERATIONS
from warplens_rules.library.lanes import Lanes
from warplens_rules.model import ir
from warplens_rules.model.types import UNSIGNED, Type
from warplens_rules.values.conversions import convert
from warplens_rules.values.events import MemoryOrder, Reach
from warplens_rules.values.taint import EXCHANGED, LOADED, SIGNALLED, THREAD, VARYING
from warplens_rules.values.value import Ref, Value, both, lanes_value, number, ref_at, unknown_from

_INSTRUCTION = re.compile(r"(@!?\w+\s+)?([a-z][\w.:]*)\s*([^;]*)")
_EXACT = re.compile(
    r"\s*((mov\.\w+\s+%0,\s*%+laneid|bar(rier)?\.sync\s+0|(fence|membar)[\w.]*|trap)\s*;\s*)*"
)
_MORE_THAN_ARITHMETIC = re.compile(r"\[|\b(sync|async|bra|call|ret|exit|trap)\b")
_SCOPES = {"cta": Reach.BLOCK, "cluster": Reach.CLUSTER, "sys": Reach.SYSTEM}
_ORDERS: tuple[MemoryOrder, ...] = ("relaxed", "acquire", "release", "acq_rel", "volatile")
_ATOMICS = {name.lower(): name for name in OPERATIONS} | {"ld": "Load", "st": "Exch"}
_WARP_WIDE = ("mma", "shfl", "vote", "redux", "movmatrix", "match", "elect", "activemask")
_MOVES = ("cvta", "cvt", "mov")
_SYNCHRONISING = ("bar", "barrier", "mbarrier", "wgmma", "tcgen05")
_NO_EFFECT = ("prefetch", "prefetchu", "nanosleep", "setmaxnreg", "griddepcontrol", "createpolicy")
_BLOBS = {size: Type(f"{size} bytes", size) for size in (1, 2, 4, 8, 16, 32)}


def _instructions(template: str) -> list[tuple[bool, list[str], str]]:
    pieces = (re.sub(r"^[\s{}]*(\w+:\s)?\s*", "", piece) for piece in template.split(";"))
    found = (_INSTRUCTION.match(piece) for piece in pieces)
    return [(bool(match[1]), match[2].split("."), match[3]) for match in found if match]


def run_assembly(
    m: Interpreter, lanes: Lanes, node: ir.Asm, outputs: list[Value], inputs: list[Value]
) -> None:
    if not _EXACT.fullmatch(node.template):
        first = re.search(r"(?<![.%\w])[a-z]+(\.[\w:]+)+", node.template)
        what = f"the PTX instruction `{first[0]}`" if first else "inline PTX"
        lanes.approximate(node, what, only_computes=not _MORE_THAN_ARITHMETIC.search(node.template))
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
            result = lanes_value(UNSIGNED, lanes.threads.lane_in_warp, THREAD)
        elif only_moves and len(inputs) == 1 and inputs[0].memory is not None:
            result = inputs[0]
        elif name == "mov" and "%" in re.sub(r"%\d+", "", text):
            result.taint |= VARYING
        elif name in _WARP_WIDE:
            lanes.warp_exchange(node)
            result.taint |= EXCHANGED | THREAD
            result.garbage = None
        elif words[:2] in (["bar", "sync"], ["barrier", "sync"]) and text.strip() == "0" and not predicated:
            lanes.block_barrier(node)
        elif name in _SYNCHRONISING or "bulk" in words:
            lanes.unknown_order(
                node, f"the PTX instruction `{'.'.join(words[:2])}` is not modelled", Reach.BLOCK
            )
        elif name == "cp" and "[" not in text:
            _pace_copies(lanes, node, words[-1], text, operands)
        elif name in ("fence", "membar"):
            lanes.fence(node, _scope(words))
        elif name in _NO_EFFECT:
            continue
        elif name in ("exit", "trap") and not predicated:
            m.abort(node) if name == "trap" else lanes.end_threads()
        elif addresses or "[" in text:
            result.taint |= LOADED | SIGNALLED * (name == "atom" or any(each in words for each in _ORDERS))
            _access(m, lanes, node, words, text, addresses, operands, predicated)
    for ref in outputs:
        if isinstance(ref, Ref):
            m.store(
                ref, convert(result, ref.type) if result.data is not None else result.retyped(ref.type), node
            )


def _scope(words: list[str]) -> Reach:
    return next((_SCOPES[word] for word in words if word in _SCOPES), Reach.GRID)


def _pace_copies(lanes: Lanes, node: ir.Asm, action: str, text: str, operands: list[Value]) -> None:
    if action in ("commit_group", "wait_all"):
        lanes.commit_copies(node)
    if action != "commit_group":
        lanes.wait_for_copies(node, _count(text.strip() or "0", operands))


def _count(text: str, operands: list[Value]) -> int | None:
    """An operand or a literal."""
    index = int(text[1:]) if text[:1] == "%" and text[1:].isdigit() else len(operands)
    return number(operands[index]) if index < len(operands) else int(text) if text.isdigit() else None


def _access(
    m: Interpreter,
    lanes: Lanes,
    node: ir.Asm,
    words: list[str],
    text: str,
    addresses: list[Value | None],
    operands: list[Value],
    predicated: bool,
) -> None:
    name, mask = words[0], m.mask
    order = next((each for each in _ORDERS if each in words), "relaxed" if name in ("atom", "red") else None)
    operation = next((_ATOMICS[word] for word in words if word in _ATOMICS), None)
    if name == "cp":
        count = re.findall(r",\s*(%?\d+)(?=\s*(?:,|$))", text)
        size = _count(count[0], operands) if count else None
        # A source size may cut the read short.
        writes, partly = [True, False], [predicated, predicated or len(count) > 1]
    else:
        width = re.fullmatch(r"[a-z]+(\d+)", words[-1])
        vector = next((int(word[1:]) for word in words if re.fullmatch(r"v\d", word)), 1)
        size = 16 if name.endswith("matrix") else int(width[1]) // 8 * vector if width else None
        writes, partly = [name.startswith("st")], [predicated]
    if name.endswith("matrix"):
        rows = next((8 * int(word[1:]) for word in words if re.fullmatch(r"x\d", word)), 8)
        lanes.warp_barrier(node)
        m.mask = both(mask, lanes.threads.lane_in_warp < rows)
    for address, stores, uncertain in zip(addresses, writes, partly, strict=False):
        if address is None or size not in _BLOBS or uncertain:
            if (stores or name in ("atom", "red")) and address is not None and address.memory is not None:
                m.forget(address.memory)
            elif stores:
                lanes.unknown_write(node)
            if order not in (None, "volatile"):
                lanes.unknown_order(node, f"the address in the PTX instruction `{name}` is not followed")
            continue
        ref = ref_at(address, _BLOBS[size])
        if order and operation:
            given = [] if operation == "Load" else [Value(ref.type, None)] * (1 + (operation == "CAS"))
            lanes.atomic(operation, ref, given, node, _scope(words), order)
        elif stores and name == "cp":
            lanes.issue_copy(ref, node)
        elif stores:
            m.store(ref, Value(ref.type, None, EXCHANGED), node)
        else:
            lanes.access(ref, node, "read")
    m.mask = mask
    if name.endswith("matrix"):
        lanes.warp_barrier(node)
