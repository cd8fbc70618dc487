"""The callers of a host function, in its own file and in others, such as the one with the bindings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.torch.extension import method_on
from warplens_rules.checks.tree import Tree, called_name, remembered, tree_of
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.project import nearness
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.text import IDENTIFIER

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_MOST_FILES = 4
_MOST_CALLERS = 24


class Caller(NamedTuple):
    program: Program
    tree: Tree
    call: ir.Call


class Callers:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._units: dict[str, list[Program]] = {}

    def _naming(self, name: str) -> list[Program]:
        own, workspace = self._analysis.program, self._analysis.workspace
        if name not in self._units:
            self._units[name] = [own]
            paths = sorted(
                set(workspace.mentioning(name)) - set(own.files), key=lambda x: nearness(own.path, x)
            )
            for path in paths[:_MOST_FILES]:
                with suppress(Refusal):
                    self._units[name].append(self._with_calls(workspace.program(path, own.build), path, name))
        return self._units[name]

    def _with_calls(self, program: Program, path: str, name: str) -> Program:
        """A binding often calls the GPU's version under an `#ifdef`, which a build for the GPU meets."""
        places = (each.start() for each in re.finditer(rf"\b{re.escape(name)}\b", program.text(path)))
        heads = filter(None, (program.readings[0].leaving_out(path, place) for place in places))
        options = {each for head in heads if head.keyword in ("if", "ifdef") for each in _option(head.rest)}
        if not options:
            return program
        build = replace(program.build, defines=(*program.build.defines, *sorted(options)))
        return self._analysis.workspace.program(path, build)

    def of(self, function: ir.Function) -> Iterator[Caller]:
        for program in self._naming(function.name):
            for other in program.functions(False, None, function.name):
                if other is not function and other.body and not other.runs_on_device:
                    calls = (x for x in tree_of(other).all(ir.Call) if called_name(x) == function.name)
                    yield from (Caller(program, tree_of(other), call) for call in calls)

    def above(self, function: ir.Function) -> list[Caller]:
        """Its callers, theirs, and so on."""
        found = [*self.of(function)]
        seen = {function}
        for caller in found:
            if (outer := caller.tree.function) not in seen and len(seen) < _MOST_CALLERS:
                seen.add(outer)
                found += self.of(outer)
        return found

    def is_registered(self, function: ir.Function) -> bool:
        """Whether it, or a caller, is handed to something that may check for it, as a dispatcher does."""
        for name in {function.name, *(each.tree.function.name for each in self.above(function))}:
            mention = re.compile(rf"[(,=]\s*&?[\w:]*\b{re.escape(name)}\s*[,);]")
            for chunk in (x for program in self._naming(name) for x in program.chunks() if x.mentions(name)):
                statements = (each for each in chunk.code.split(";") if mention.search(each + ";"))
                if any("def(" not in "".join(each.split()) for each in statements):
                    return True
        return False

    def vouch_for(
        self, function: ir.Function, parameter: ir.Variable, words: Set[str], depth: int = 4
    ) -> bool:
        """Whether a caller makes that argument itself, or tests it with one of the methods in `words`."""
        position = function.parameters.index(parameter)
        for program, tree, call in self.of(function) if depth else ():
            argument = call.arguments[position] if position < len(call.arguments) else None
            variable = argument and tree.variable(argument)
            outer = tree.function
            if variable is None or variable not in outer.parameters:
                return True
            if is_tested(program, tree, variable, words, but=call) or self.vouch_for(
                outer, variable, words, depth - 1
            ):
                return True
        return False


def _option(condition: str) -> list[str]:
    return [each for each in IDENTIFIER.findall(condition) if each != "defined"][:1]


@remembered
def callers_of(analysis: Analysis) -> Callers:
    return Callers(analysis)


def reaches(program: Program, name: str, words: Set[str]) -> bool:
    """Whether what has that name in the unit, or anything that it names, holds one of the words."""
    chunks = (chunk for each in program.declarations(name) for chunk in program.dependencies(each, False))
    return any(not words.isdisjoint(chunk.identifiers) for chunk in chunks)


def is_tested(
    program: Program, tree: Tree, variable: ir.Variable, words: Set[str], but: ir.Call | None = None
) -> bool:
    """By one of the methods, by a helper that uses one, or by a check that is out of sight."""
    for use in tree.uses(variable):
        user = method_on(tree, use) or tree.parent[use]
        if isinstance(user, ir.Call) and user is not but:
            name = called_name(user)
            is_statement = isinstance(user.callee, ir.Name) and isinstance(tree.parent[user], ir.Evaluate)
            is_unseen = is_statement and len(user.arguments) <= 2 and not program.declarations(name)
            if (
                name in words
                or is_unseen
                or (isinstance(user.callee, ir.Name) and reaches(program, name, words))
            ):
                return True
        # ATen's own checks take a `TensorArg`.
        declared = tree.enclosing(use, ir.Variable)
        if declared and "TensorArg" in declared.type.text:
            return True
    return False
