"""Every way in which a function's local variables may change."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from warplens_rules.checks.tree import Tree, remembered
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.semantics.typer import INDEX_VARIABLES

if TYPE_CHECKING:
    from warplens_rules.model.program import Program

_Result = TypeVar("_Result")
_Answers = dict[tuple[str, bool], Sequence[ir.Declaration]]

# The toolkit's functions, whose headers are not read. None of them takes an integer by reference.
_TAKES_VALUES = re.compile(
    r"__\w+|atomic\w+|make_\w+|(tex|surf)(\dD|Cubemap)\w*|curand_init|printf|assert|mem(cpy|set)"
    r"|(u|f|ll|ull)?(min|max|abs)f?|(pow|sqrt|rsqrt|exp|exp2|log|log2|sin|cos|ldexp|fmod)f?"
)


class Changes:
    """`uses` are a variable's names. `writes` are its assignments, steps and asm outputs. `calls` take it as
    an argument. The `aliased` ones can change with no mention of their name."""

    def __init__(self, tree: Tree) -> None:
        self.variable: dict[ir.Node, ir.Variable] = {}
        self.uses: dict[ir.Variable, list[ir.Name]] = defaultdict(list)
        self.writes: dict[ir.Variable, list[ir.Node]] = defaultdict(list)
        self.calls: dict[ir.Variable, list[tuple[ir.Call, int]]] = defaultdict(list)
        self.aliased: set[ir.Variable] = set()
        for name in tree.all(ir.Name):
            if variable := tree.variable(name):
                self.variable[name] = variable
                self.uses[variable].append(name)
                self._note(tree, variable, name)

    def _note(self, tree: Tree, variable: ir.Variable, place: ir.Node) -> None:
        match parent := tree.parent[place]:
            case ir.Assign(target=target) | ir.Step(target=target) if target is place:
                self.writes[variable].append(parent)
                if isinstance(parent, ir.Assign) or parent.prefix:
                    self._note(tree, variable, parent)
            case ir.AsmOperand(constraint=constraint) if constraint.startswith(("=", "+")):
                self.writes[variable].append(parent)
            case ir.Call(arguments=arguments) if place in arguments:
                self.calls[variable].append((parent, arguments.index(place)))
            case ir.Conditional(condition=condition) if condition is not place:
                self._note(tree, variable, parent)
            case ir.Binary(operator=",", right=right) if right is place:
                self._note(tree, variable, parent)
            case ir.Member(arrow=False):
                self._note(tree, variable, parent)
            case ir.Unary(operator="&"):
                self.aliased.add(variable)
            case ir.Variable(type=type_) | ir.Cast(type=type_) if is_mutable_reference(type_):
                self.aliased.add(variable)
            case ir.Braces() | ir.New() | ir.Variable(arguments=tuple()) if _may_hold_a_reference(
                tree, parent
            ):
                self.aliased.add(variable)


def _may_hold_a_reference(tree: Tree, initialiser: ir.Node) -> bool:
    """Whether it builds something that is not known to be numbers alone."""
    nodes = (initialiser, tree.parent[initialiser])
    type_ = next((written for each in nodes if (written := getattr(each, "type", None))), None)
    while isinstance(type_, ir.ArrayOf):
        type_ = type_.element
    return not (isinstance(type_, ir.NamedType) and type_.parts[-1].identifier in BUILT_IN_TYPES)


@remembered
def changes_of(tree: Tree) -> Changes:
    return Changes(tree)


def is_mutable_reference(type_: ir.TypeExpr) -> bool:
    return isinstance(type_, ir.ReferenceTo) and not getattr(type_.target, "const", False)


def built_in_read(expression: ir.Node, changes: Changes) -> tuple[str, str] | None:
    """The variable and axis of `threadIdx.x` and its kin."""
    match expression:
        case ir.Member(
            base=ir.Name(identifier=variable) as name, member=ir.NamePart("x" | "y" | "z" as axis)
        ):
            if variable in INDEX_VARIABLES and name not in changes.variable:
                return variable, axis
    return None


class Lookups:
    """Namespace-scope names, with a record of the answers: a result holds while they stay the same."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.answers: _Answers = {}

    def declarations(self, name: str, device: bool = True) -> Sequence[ir.Declaration]:
        if (name, device) not in self.answers:
            self.answers[name, device] = tuple(self._program.declarations(name, device))
        return self.answers[name, device]

    def functions(self, call: ir.Call) -> list[ir.Function]:
        """The functions that a call by name may mean."""
        named = self.declarations(call.callee.identifier) if isinstance(call.callee, ir.Name) else ()
        return [each for each in named if isinstance(each, ir.Function) and takes(each, len(call.arguments))]

    def helper(self, call: ir.Call) -> ir.Function | None:
        """The one undamaged function that a call means."""
        match [each for each in self.functions(call) if each.lower_body]:
            case [function] if len(function.parameters) == len(call.arguments):
                return function if function.body and not function.body.damaged else None
        return None

    def may_change(self, call: ir.Call, position: int) -> bool:
        """Whether the callee may take this argument by reference."""
        if functions := self.functions(call):
            taking = (each.parameters[: position + 1][-1:] for each in functions)
            return any(is_mutable_reference(parameter.type) for last in taking for parameter in last)
        return not (isinstance(call.callee, ir.Name) and takes_values(call.callee.identifier))


def takes(function: ir.Function, count: int) -> bool:
    """Whether it can be called with that many arguments."""
    parameters = function.parameters
    return sum(each.initial is None and not each.pack for each in parameters) <= count and (
        count <= len(parameters) or function.variadic or any(each.pack for each in parameters)
    )


def takes_values(function: str) -> bool:
    return function in BUILT_IN_TYPES or bool(_TAKES_VALUES.fullmatch(function))


def kept_while_valid(
    compute: Callable[[ir.Function, Lookups], _Result],
) -> Callable[[ir.Function, Program], _Result]:
    """Keeps a function's result across edits that change neither it nor what it looked up."""
    slot = f"{compute.__module__}.{compute.__qualname__}"

    def lookup(function: ir.Function, program: Program) -> _Result:
        stored: dict[str, tuple[_Answers, _Result]] = vars(function)
        lookups = Lookups(program)
        if slot not in stored or any(
            lookups.declarations(*key) != old for key, old in stored[slot][0].items()
        ):
            lookups = Lookups(program)
            stored[slot] = lookups.answers, compute(function, lookups)
        return stored[slot][1]

    return lookup
