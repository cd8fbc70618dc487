"""The defaults that a class template has from a declaration with no body, which lowering passes over."""

from __future__ import annotations

import re

from warplens_rules.model import ir
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.workspace import Workspace
from warplens_rules.semantics.world import World


def forward_parameters(template: ir.Declaration, world: World) -> tuple[ir.TemplateParameter, ...]:
    """Empty unless such a declaration gives a default."""
    key = ("forward", template.name, template.scope)
    if key not in world.resolved:
        declares = re.compile(rf"(template\s*<.*=.*>\s*(?:struct|class)\s+{template.name})\s*;", re.S)
        chunks = (*world.program.chunks(world.device), *world.modelled)
        near = (x for x in chunks if template.name in getattr(x, "head", "") and x.scope == template.scope)
        found = next(filter(None, (declares.fullmatch(chunk.text) for chunk in near)), None)
        reader = MemoryReader({"forward.cu": f"{found[1]} {{}};" if found else ""})
        declared = Workspace(reader).program(reader.path("forward.cu")).all_declarations() if found else ()
        world.resolved[key] = (declared[0].template or ()) if declared else ()
    parameters: tuple[ir.TemplateParameter, ...] = world.resolved[key]
    return parameters
