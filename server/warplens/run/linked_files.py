"""The other source files of a program: those that define what it only declares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.workspace import Workspace

_SOURCES = (".cu", ".cpp", ".cc", ".cxx", ".c")
_MOST_FILES = 64


def linked_files(workspace: Workspace, named: list[Program]) -> list[str]:
    """Those that the `named` units lead to, directly or not."""
    units = list(named)
    for unit in units:
        for wanted in _declared_only(unit) if len(units) < _MOST_FILES else ():
            if not any(_defines(each, wanted) for each in units):
                found = _home(workspace, unit, wanted)
                is_new = found and not any(found.root in each.files for each in units)
                if found and is_new and found.root.endswith(_SOURCES) and not found.declarations("main"):
                    units.append(found)
    return [unit.root for unit in units[len(named) :]]


def _declared_only(unit: Program) -> Iterator[ir.Declaration]:
    """The functions and variables that it uses."""
    chunks = unit.chunks()
    for chunk in chunks:
        if not (chunk.is_function or chunk.head.rstrip().endswith("=")):
            for each in _without_definition(chunk.declarations):
                name = (
                    each.name.lstrip("~")
                    if each.name.lstrip("~").isidentifier()
                    else "::".join(each.scope[-1:])
                )
                if any(other is not chunk and other.mentions(name) for other in chunks):
                    yield each


def _without_definition(declarations: Iterable[ir.Declaration]) -> Iterator[ir.Declaration]:
    for each in declarations:
        if isinstance(each, ir.Struct):
            yield from (x for x in _without_definition(each.members) if isinstance(x, ir.Function))
        elif isinstance(each, ir.Function | ir.Variable) and not _is_definition(each):
            yield each


def _is_definition(each: ir.Declaration) -> bool:
    if isinstance(each, ir.Function):
        return bool(each.lower_body or each.specifiers & {"default", "delete"})
    return isinstance(each, ir.Variable) and (
        each.initial is not None
        or "__shared__" in each.specifiers
        or not each.specifiers & {"extern", 'extern "C"'}
    )


def _defines(unit: Program, wanted: ir.Declaration) -> bool:
    return any(
        _is_definition(each)
        and each.scope == wanted.scope
        and getattr(each, "signature", None) == getattr(wanted, "signature", None)
        for each in unit.declarations(wanted.name)
    )


def _home(workspace: Workspace, unit: Program, wanted: ir.Declaration) -> Program | None:
    if isinstance(wanted, ir.Function):
        found = workspace.definition(unit, wanted)
        return found and found[0]
    homes = [each for each in workspace.units_naming(unit, wanted.name, None) or () if _defines(each, wanted)]
    return homes[0] if len(homes) == 1 else None
