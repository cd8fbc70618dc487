"""The device code in other units that a kernel leads to, so that its runs end when that code changes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.model import ir
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.lookup import home_of, lookup
from warplens_rules.semantics.resolve import settle
from warplens_rules.semantics.world import World

_PROTOTYPE = re.compile(r"__device__[^;{}=]*\)\s*(?:const\s*)?;")


def linked_code(kernel: Instance) -> tuple[ir.Chunk, ...]:
    world = kernel.scope.world
    if (key := ("linked code", kernel.function)) not in world.resolved:
        found: dict[ir.Chunk, None] = {}
        pending = [kernel]
        for function, scope, _ in pending:
            chunks = scope.world.program.dependencies(function)
            for definition in _definitions(chunks, scope.world):
                if definition.function.at.chunk not in found:
                    found |= dict.fromkeys(definition.scope.world.program.dependencies(definition.function))
                    pending.append(definition)
        world.resolved[key] = tuple(found)
    code: tuple[ir.Chunk, ...] = world.resolved[key]
    return code


def _definitions(chunks: Iterable[ir.Chunk], world: World) -> Iterator[Instance]:
    for prototype in (each for chunk in chunks for each in _prototypes(chunk)):
        bodies = (each for each in world.declarations(prototype.name) if getattr(each, "lower_body", None))
        if world.link is None or any(getattr(x, "signature", None) == prototype.signature for x in bodies):
            continue
        scope, home = world.scope(prototype.at.chunk.scope), home_of(prototype, world)
        for name in home[len(scope.namespace) :]:
            scope = getattr(settle(lookup(scope, name, qualifier=True)), "scope", None) or scope
        if found := world.link(Instance(prototype, scope)):
            yield found


def _prototypes(chunk: ir.Chunk) -> list[ir.Function]:
    def find() -> list[ir.Function]:
        declared = getattr(chunk, "declarations", ()) if _PROTOTYPE.search(chunk.text) else ()
        plain = (x for each in declared if not each.template for x in getattr(each, "members", (each,)))
        return [
            x
            for x in plain
            if isinstance(x, ir.Function) and x.runs_on_device and not (x.lower_body or x.template)
        ]

    return kept_on(chunk, "_prototypes", find)
