"""Static types from declarations alone. Whatever depends on a template or an unread header is unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from warplens_rules.checks import math_names
from warplens_rules.checks.names import Names
from warplens_rules.checks.tree import remembered, tree_of
from warplens_rules.model import ir, types
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    UNKNOWN,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)

if TYPE_CHECKING:
    from warplens_rules.model.program import Program

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
INDEX_VARIABLES = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})

_BUILT_IN_VALUES: dict[str, Type] = {
    **dict.fromkeys(INDEX_VARIABLES, types.DIM3),
    **dict.fromkeys(("warpSize", "cudaCpuDeviceId"), types.INT),
    **dict.fromkeys(math_names.DOUBLE_CONSTANTS, types.DOUBLE),
    **dict.fromkeys(("FLT_MAX", "FLT_MIN", "FLT_EPSILON", "INFINITY", "NAN"), types.FLOAT),
}
_CONTAINERS = frozenset({"vector", "array", "host_vector", "device_vector"})
# Functions that return their value argument's type, and that argument's position.
_PASSING = {"__shfl_sync": 1, "__shfl_up_sync": 1, "__shfl_down_sync": 1, "__shfl_xor_sync": 1}
_DEEPEST = 60


class Typer:
    """Types inside one function. References and `const` are dropped, and arrays have no length."""

    def __init__(self, program: Program, function: ir.Function, device: bool = False) -> None:
        """`device` selects the device reading for a host function too."""
        self.names = Names(program, function, device or function.runs_on_device, tree_of(function))
        self._known: dict[ir.Node, Type] = {}
        self._active: list[ir.Node] = []

    def of(self, expression: ir.Expr) -> Type:
        return self._once(expression, lambda: self._expression(expression))

    def resolve(self, written: ir.TypeExpr | None) -> Type:
        return self._once(written, lambda: self._type(written)) if written else UNKNOWN

    def declared(self, declaration: ir.Declaration) -> Type:
        """The type of a variable, the result of a function, or the type that a declaration names."""
        if isinstance(declaration, ir.Struct):
            return _struct_type(declaration)
        inside = self._inside(declaration)
        match declaration:
            case ir.Variable(
                type=ir.NamedType(parts=[("auto", _)]), initial=ir.Expr() as initial, bindings=()
            ):
                return inside.of(initial)
            case ir.Variable() | ir.Alias():
                return inside.resolve(declaration.type)
            case ir.Function():
                return inside.resolve(declaration.result)
        return types.INT if isinstance(declaration, ir.Enumerator) else UNKNOWN

    def parameter_type(self, function: ir.Function, position: int) -> Type:
        parameters = function.parameters[position : position + 1]
        return self._inside(function).resolve(parameters[0].type) if parameters else UNKNOWN

    def meanings(self, expression: ir.Expr) -> Sequence[ir.Declaration]:
        """The declarations that a name or a member access may refer to."""
        if isinstance(expression, ir.Name):
            return self.names.lookup(expression)
        if isinstance(expression, ir.Member):
            owner = self._owner(expression)
            if isinstance(owner, StructType) and owner.declaration:
                return self.names.members(owner.declaration, expression.member.identifier)
        return ()

    def functions(self, callee: ir.Expr) -> list[ir.Function]:
        """Every overload and prototype; none if the name may also mean something else."""
        found = self.meanings(callee)
        functions = [each for each in found if isinstance(each, ir.Function)]
        return functions if len(functions) == len(found) else []

    def _once(self, node: ir.Node, compute: Callable[[], Type]) -> Type:
        if node not in self._known:
            if node in self._active or len(self._active) > _DEEPEST:
                return UNKNOWN
            self._active.append(node)
            self._known[node] = compute()
            self._active.pop()
        return self._known[node]

    def _inside(self, declaration: ir.Declaration) -> Typer:
        if declaration is self.names.context or self.names.is_local(declaration):
            return self
        # It shares what is known. Only the declaration's head is read, so its body stays unlowered.
        inside = Typer.__new__(Typer)
        inside._known, inside._active = self._known, self._active
        inside.names = Names(self.names.program, declaration, self.names.device, None)
        return inside

    def _type(self, written: ir.TypeExpr) -> Type:
        match written:
            case ir.PointerTo():
                return types.pointer_to(self.resolve(written.target))
            case ir.ReferenceTo():
                return self.resolve(written.target)
            case ir.ArrayOf():
                return types.array_of(self.resolve(written.element), None)
            case ir.TypeOf():
                return self.of(written.operand)
            case ir.NamedType():
                return self._named(written)
        return UNKNOWN

    def _named(self, written: ir.NamedType) -> Type:
        identifier, arguments = written.parts[-1]
        if identifier in types.KEYWORD_TYPES:
            return BUILT_IN_TYPES[identifier]
        if (
            identifier in ("auto", "decltype")
            or written.parts[0].identifier in self.names.template_parameters
        ):
            return UNKNOWN
        found = self.names.lookup(written)
        if named := [each for each in found if isinstance(each, ir.Alias | ir.Struct | ir.Enum)]:
            # `typedef struct a a` names the struct.
            structs = [each for each in named if isinstance(each, ir.Struct)]
            return _agreed(map(self.declared, structs or named))
        if identifier in BUILT_IN_TYPES:
            return BUILT_IN_TYPES[identifier]
        resolved = (
            self.resolve(each) if isinstance(each, ir.TypeExpr) else UNKNOWN for each in arguments or ()
        )
        name = "::".join(part.identifier for part in written.parts)
        return UNKNOWN if found else OpaqueType(name, identifier, tuple(resolved))

    def _expression(self, expression: ir.Expr) -> Type:
        match expression:
            case ir.Number():
                return BUILT_IN_TYPES.get(expression.type, UNKNOWN)
            case ir.Name() | ir.Member():
                return self._value(expression)
            case ir.Index(base=base) | ir.Unary(operator="*", operand=base):
                return element_type(self.of(base))
            case ir.Unary(operator="&"):
                return types.pointer_to(self.of(expression.operand))
            case ir.Unary(operator="+" | "-" | "~"):
                return _common(self.of(expression.operand), types.INT)
            case ir.Step(target=target) | ir.Assign(target=target):
                return self.of(target)
            case ir.Binary():
                return self._binary(expression.operator, self.of(expression.left), self.of(expression.right))
            case ir.Conditional():
                then, otherwise = self.of(expression.then), self.of(expression.otherwise)
                return then if then is otherwise else _common(then, otherwise)
            case ir.Cast() | ir.Braces():
                return self.resolve(expression.type)
            case ir.SizeOf():
                return types.UNSIGNED_LONG
            case ir.Call():
                return self._call(expression)
        return UNKNOWN

    def _value(self, expression: ir.Name | ir.Member) -> Type:
        if found := self.meanings(expression):
            values = (each for each in found if not isinstance(each, ir.Struct))
            return _agreed(
                UNKNOWN if isinstance(each, ir.Function) else self._variable(each) for each in values
            )
        if isinstance(expression, ir.Name):
            return _BUILT_IN_VALUES.get(expression.identifier, UNKNOWN)
        owner = self._owner(expression)
        field = owner.fields.get(expression.member.identifier) if isinstance(owner, StructType) else None
        return field.type if field else UNKNOWN

    def _variable(self, declaration: ir.Declaration) -> Type:
        declared, tree = self.declared(declaration), self.names.tree
        loop = tree.parent.get(declaration) if tree else None
        if declared is UNKNOWN and isinstance(loop, ir.RangeLoop) and not loop.variable.bindings:
            return element_type(self.of(loop.range)) if "auto" in loop.variable.type.text else UNKNOWN
        return declared

    def _owner(self, member: ir.Member) -> Type:
        base = self.of(member.base)
        return element_type(base) if member.arrow else base

    def _binary(self, operator: str, left: Type, right: Type) -> Type:
        if operator == ",":
            return right
        if operator in COMPARISONS or operator in ("&&", "||"):
            return UNKNOWN if _common(left, right) is UNKNOWN else types.BOOL
        if operator in ("<<", ">>"):
            return _common(left, types.INT)
        if isinstance(left, PointerType | ArrayType) and (operator == "+" or isinstance(right, IntType)):
            return types.pointer_to(element_type(left))
        return _common(left, right)

    def _call(self, call: ir.Call) -> Type:
        if found := self.meanings(call.callee):
            if any(isinstance(each, ir.Variable) for each in found):
                return UNKNOWN
            declared = _agreed(map(self.declared, found))
            # The project's overloads of a math function are not all there are.
            return UNKNOWN if found[0].name in math_names.FLOATING | math_names.GENERIC else declared
        if isinstance(call.callee, ir.Member):
            owner = self._owner(call.callee)
            if call.callee.member.identifier in ("begin", "cbegin") and isinstance(owner, OpaqueType):
                return OpaqueType("iterator", "iterator", (element_type(owner),))
        if not isinstance(call.callee, ir.Name) or call.callee.identifier in self.names.template_parameters:
            return UNKNOWN
        name, arguments = call.callee.identifier, call.arguments
        if name in math_names.RETURNING_FLOAT:
            return types.FLOAT
        if name in math_names.FLOATING or name in math_names.GENERIC:
            result: Type = types.INT
            for argument in arguments:
                result = _common(result, self.of(argument))
            return types.DOUBLE if isinstance(result, IntType) and name in math_names.FLOATING else result
        if name in _PASSING and len(arguments) > _PASSING[name]:
            return self.of(arguments[_PASSING[name]])
        if name == "__ldg" and arguments:
            return element_type(self.of(arguments[0]))
        return BUILT_IN_TYPES.get(name.removeprefix("make_"), UNKNOWN)


def element_type(container: Type) -> Type:
    """What indexing or `*` gives."""
    if isinstance(container, PointerType):
        return container.target
    if isinstance(container, ArrayType):
        return container.element
    if isinstance(container, OpaqueType) and container.identifier in (*_CONTAINERS, "iterator"):
        return next(iter(container.arguments), UNKNOWN)
    return UNKNOWN


def _common(left: Type, right: Type) -> Type:
    """The usual arithmetic conversions."""
    if isinstance(left, IntType) and isinstance(right, IntType):
        return max((types.INT, left, right), key=lambda each: (each.size, not each.signed))
    if left is right and isinstance(left, FloatType):
        return left
    wide = (types.DOUBLE, types.FLOAT)
    if all(each in wide or isinstance(each, IntType) for each in (left, right)):
        return types.DOUBLE if types.DOUBLE in (left, right) else types.FLOAT
    return UNKNOWN


def _agreed(candidates: Iterable[Type]) -> Type:
    distinct = set(candidates)
    return distinct.pop() if len(distinct) == 1 else UNKNOWN


@remembered
def _struct_type(struct: ir.Struct) -> StructType:
    return StructType(struct.name, struct)
