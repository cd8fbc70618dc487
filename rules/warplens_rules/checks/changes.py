"""Every way in which a function's local variables may change."""

from __future__ import annotations

import re
from collections import defaultdict

from warplens_rules.checks.tree import Tree, remembered
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.semantics.typer import INDEX_VARIABLES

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


def takes(function: ir.Function, count: int) -> bool:
    """Whether it can be called with that many arguments."""
    parameters = function.parameters
    return sum(each.initial is None and not each.pack for each in parameters) <= count and (
        count <= len(parameters) or function.variadic or any(each.pack for each in parameters)
    )


def takes_values(function: str) -> bool:
    return function in BUILT_IN_TYPES or bool(_TAKES_VALUES.fullmatch(function))
