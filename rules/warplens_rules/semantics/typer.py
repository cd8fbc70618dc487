"""What the names in one declaration mean, and what types its expressions have, with nothing run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warplens_rules.model import ir, types
from warplens_rules.model.types import UNKNOWN, ArrayType, IntType, OpaqueType, PointerType, StructType, Type
from warplens_rules.semantics.deduction import names_in
from warplens_rules.semantics.dependent import dependent_scope, unknowns
from warplens_rules.semantics.entities import (
    DISABLED,
    FieldOfThis,
    Foreign,
    Overloads,
    Qualified,
    Static,
    Template,
)
from warplens_rules.semantics.lookup import find_namespace, home_of, member, with_associated
from warplens_rules.semantics.nesting import Nesting
from warplens_rules.semantics.overloads import choose
from warplens_rules.semantics.ranking import Argument
from warplens_rules.semantics.resolve import (
    constant,
    is_all_in_sight,
    resolve_arguments,
    resolve_name,
    resolve_qualified,
    settle,
)
from warplens_rules.semantics.signatures import parameter_type, stand_in
from warplens_rules.semantics.traits import foreign_constant
from warplens_rules.semantics.world import DIRECTIVES, Scope, World
from warplens_rules.syntax.cached import cached_property
from warplens_rules.values.arithmetic import COMPARISONS, common_type
from warplens_rules.values.value import RVALUE, Value, number

INDEX_VARIABLES = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})
_CONTAINERS = frozenset({"vector", "array", "host_vector", "device_vector", "iterator"})
_DEEPEST = 60


class Typer:
    """`context` is a function, or a declaration outside any. Each answer is worked out when it is asked for.

    What depends on a template parameter is UNKNOWN, unless the `scope` of an instance is given. Calls and
    overloaded operators are put to the interpreter, as the operand of a `decltype` is.
    """

    def __init__(self, world: World, nesting: Nesting, scope: Scope | None = None) -> None:
        assert isinstance(nesting.root, ir.Declaration)
        self.world, self.context, self._nesting, self._given = world, nesting.root, nesting, scope
        self._known: dict[Any, Any] = {}
        self._depth = 0

    # Scopes

    @cached_property
    def _home(self) -> Scope:
        scope = self._given or dependent_scope(self.context, self.world)
        lambdas = (each for each in self._nesting.all(ir.Function) if each is not self.context)
        generic = unknowns((parameter for each in lambdas for parameter in each.template or ()), scope)
        return scope.child(generic) if generic else scope

    @cached_property
    def template_parameters(self) -> frozenset[str]:
        """Its own, its classes' and its lambdas'."""
        names, scope = set[str](), self._home
        while scope.parent is not None:
            names, scope = names.union(scope.bindings), scope.parent
        return frozenset(names)

    def is_local(self, declaration: ir.Declaration) -> bool:
        return declaration in self._nesting.parent

    def _scope(self, node: ir.Node, with_values: bool = False) -> Scope:
        """With the locals that `node` mentions, and the directives that are in force there."""
        bindings: dict[str, Any] = {}
        for use in (inside := node.walk()):
            name = use.parts[0].identifier if isinstance(use, (ir.Name, ir.NamedType)) else ""
            if name and (local := self._nesting.local(name, use)) and local not in inside:
                is_value = with_values or not isinstance(node, ir.Expr) or isinstance(use, ir.NamedType)
                bindings[name] = self._binding(local, is_value)
        for directive in self._nesting.all(ir.UsingNamespace):
            if node.at.start in self._nesting.reach(directive):
                written = [part.identifier for part in directive.namespace.parts]
                if path := find_namespace(written, self._home.child({**bindings}), node.at.chunk):
                    bindings[DIRECTIVES] = (*bindings.get(DIRECTIVES, ()), path)
        return self._home.child(bindings) if bindings else self._home

    def _binding(self, local: ir.Declaration, with_value: bool = False) -> Any:
        if not isinstance(local, ir.Variable):
            whole = local.enum if isinstance(local, ir.Enumerator) else local
            scope = self._once(("scope", whole), lambda: self._scope(whole).child({}), self._home)
            return settle((local, scope))
        declared = self._local_type(local)
        is_fixed = "constexpr" in local.specifiers or declared.cv & types.CONST
        if with_value and is_fixed and local.initial and isinstance(self._nesting.parent[local], ir.Declare):
            return Static(local, self._once(("scope", local), lambda: self._scope(local), self._home))
        return stand_in(declared)

    def _once(self, key: Any, compute: Callable[[], Any], meanwhile: Any) -> Any:
        """Half-typed code may refer to itself, and generated code may nest without end."""
        if key not in self._known and self._depth < _DEEPEST:
            self._known[key], self._depth = meanwhile, self._depth + 1
            self._known[key] = compute()
            self._depth -= 1
        return self._known.get(key, meanwhile)

    # Names

    def meanings(self, node: ir.Node, part: int = -1) -> Sequence[ir.Declaration]:
        """The declarations that a name (or that `part` of it) or a member access may refer to.

        Empty for a template parameter, and for what comes from a header that is not read.
        """
        found = self._declared(self._entity(node, part), node)
        return [each for each in found if each.at.chunk not in self.world.modelled]

    def _declared(self, found: Any, node: ir.Node) -> Sequence[ir.Declaration]:
        match found:
            case Overloads():
                return self._declarations(found)
            case Template():
                return found.declarations
            case Static(variable=one) | FieldOfThis(field=types.Field(declaration=one)):
                return [one] if one else ()
            case StructType(declaration=ir.Struct() as struct) if struct.name in node.text:
                return [struct]
        return [found] if isinstance(found, ir.Declaration) else found[:1] if type(found) is tuple else ()

    def functions(self, callee: ir.Expr) -> list[ir.Function]:
        """Every overload, prototype and definition."""
        return [each for each in self.meanings(callee) if isinstance(each, ir.Function)]

    def call_of(self, callee: ir.Node) -> ir.Call | ir.KernelCall | None:
        user = self._nesting.parent.get(callee)
        return user if isinstance(user, (ir.Call, ir.KernelCall)) and user.callee is callee else None

    def chosen(self, call: ir.Call | ir.KernelCall) -> ir.Function | None:
        """The function that the call picks, its definition if there is one. None if that can't be told."""
        callee, overloads = call.callee, self._entity(call.callee)
        if not isinstance(overloads, Overloads):
            return None
        given = [self._argument(each) for each in call.arguments]
        written = callee.member.arguments if isinstance(callee, ir.Member) else None
        written = callee.parts[-1].arguments if isinstance(callee, ir.Name) else written
        if written is not None:
            overloads = overloads._replace(arguments=resolve_arguments(written, self._scope(callee)))
        this = None
        if isinstance(callee, ir.Member):
            this = self._argument(ir.Unary(callee.at, "*", callee.base) if callee.arrow else callee.base)
        elif struct := overloads.owner.struct:
            this = Argument(struct, types.CONST * ("const" in self.context.specifiers))
        choice = None if any("?" in each.type.name for each in given) else choose(overloads, given, this)
        function = choice.definition.function if choice else None
        return function if function and function.at.chunk not in self.world.modelled else None

    def _argument(self, expression: ir.Expr) -> Argument:
        type_, cv, reference, *_ = self._asked(expression)
        is_null = isinstance(expression, ir.Number) and expression.text == "0"
        return Argument(type_, cv | RVALUE * (reference != "&"), is_null or None)

    def _entity(self, node: ir.Node, part: int = -1) -> Any:
        """A local's declaration, or what lookup gives."""
        if isinstance(node, ir.Member):
            owner = self.owner(node)
            owner = self.resolve(node.qualifier) if node.qualifier else owner
            return member(owner, node.member.identifier) if isinstance(owner, StructType) else None
        if not isinstance(node, (ir.Name, ir.NamedType)):
            return None
        part, first, call = part % len(node.parts), node.parts[0].identifier, self.call_of(node)
        # A constructor's `n(n)` names the field, and then the parameter.
        if call and isinstance(self._nesting.parent[call], ir.Function):
            return resolve_name(node, self._home, part=part)
        if not part and (local := self._nesting.local(first, node)):
            return local
        if part and first in self.template_parameters and not self._given:
            return None
        scope = self._scope(node)
        found = resolve_name(
            node, scope, isinstance(node, ir.NamedType) and not self._is_argument(node), part
        )
        home = (
            found.owner
            if isinstance(found, Overloads)
            else found.scope
            if isinstance(found, Static)
            else None
        )
        if len(node.parts) > 1 or (home and home.struct):
            return found
        if home and (struct := scope.enclosing_struct()) and not is_all_in_sight(struct):
            # A base that is not read may have a member of that name.
            return None
        if call and isinstance(found, (Overloads, Foreign)):
            return self._by_arguments(found, first, call, scope)
        return found

    def _is_argument(self, name: ir.NamedType) -> bool:
        """A lone name among template arguments, or in `sizeof`, may be a value's."""
        return isinstance(self._nesting.parent.get(name), (ir.Name, ir.NamedType, ir.Member, ir.SizeOf))

    def _by_arguments(
        self, found: Overloads | Foreign, name: str, call: ir.Call | ir.KernelCall, scope: Scope
    ) -> Any:
        known = found if isinstance(found, Overloads) else None
        if len(self.world.declarations(name)) <= len(self._declarations(known) if known else ()):
            return found
        given = [self.exact(each) for each in call.arguments]
        more = with_associated(None, name, given, scope, call.at.chunk)
        if known is None or more is None:
            return more or found
        others = tuple(each for each in more.functions if each not in known.functions)
        return known._replace(others=(*known.others, more._replace(functions=others))) if others else known

    def _declarations(self, overloads: Overloads) -> list[ir.Declaration]:
        """Lookup leaves out what stands further down, such as the body for a prototype."""
        found: list[ir.Declaration] = [x for each in (overloads, *overloads.others) for x in each.functions]
        if overloads.owner.struct is None and found:
            homes = {home_of(each, self.world) for each in found}
            named = (each for each in self.world.declarations(found[0].name) if isinstance(each, ir.Function))
            found += [each for each in named if home_of(each, self.world) in homes]
        return [*dict.fromkeys(found)]

    # Types

    def of(self, expression: ir.Expr) -> Type:
        """As an operand: a plain enum is the integer that it turns into. Const and references are dropped."""
        type_ = self.exact(expression)
        enum = type_.enum if isinstance(type_, IntType) else None
        return enum.promoted if enum and not enum.declaration.scoped else type_

    def exact(self, expression: ir.Expr) -> Type:
        found: Type = self._once(expression, lambda: self._expression(expression), UNKNOWN)
        return found

    def value(self, expression: ir.Expr) -> int | float | None:
        """That of a constant expression."""
        found: int | float | None = self._once(
            ("value", expression), lambda: number(constant(expression, self._scope(expression, True))), None
        )
        return found

    def resolve(self, written: ir.TypeExpr | None) -> Type:
        return self._qualified(written).type if written else UNKNOWN

    def declared(self, declaration: ir.Variable | ir.Function) -> Type:
        """The type of a variable, or the result of a function."""
        written = declaration.type if isinstance(declaration, ir.Variable) else declaration.result
        if declaration is self.context or self.is_local(declaration):
            return (
                self._local_type(declaration).type
                if isinstance(declaration, ir.Variable)
                else self.resolve(written)
            )
        return (
            resolve_qualified(written, dependent_scope(declaration, self.world)).type if written else UNKNOWN
        )

    def parameter_type(self, function: ir.Function, position: int) -> Type:
        parameters, scope = (
            function.parameters[position : position + 1],
            dependent_scope(function, self.world),
        )
        return parameter_type(parameters[0], scope).type if parameters else UNKNOWN

    def _qualified(self, written: ir.TypeExpr) -> Qualified:
        if written.__class__ is ir.TypeOf and not written.parenthesised:
            return Qualified(self.exact(written.operand))
        found = (
            Qualified(UNKNOWN) if "..." in written.text else resolve_qualified(written, self._scope(written))
        )
        return (
            found._replace(type=UNKNOWN) if found.type is DISABLED or found.type.name[:2] == "?:" else found
        )

    def _local_type(self, variable: ir.Variable) -> Qualified:
        def compute() -> Qualified:
            declared, holder = self._qualified(variable.type), self._nesting.parent.get(variable)
            if "?" not in declared.type.name or "auto" not in names_in(variable.type) or variable.bindings:
                return declared
            if isinstance(holder, ir.RangeLoop):
                return declared._replace(type=element_type(self.of(holder.range)))
            found = self.exact(variable.initial) if variable.initial else UNKNOWN
            return declared._replace(type=found if declared.reference else types.decayed(found))

        found: Qualified = self._once(variable, compute, Qualified(UNKNOWN))
        return found

    def _asked(self, expression: ir.Expr, stand_ins: dict[str, Any] | None = None) -> Qualified:
        scope = self._scope(expression).child(stand_ins or {})
        found: Qualified = self.world.constants.type_of(ir.TypeOf(expression.at, expression, True), scope)
        return Qualified(UNKNOWN) if found.type is DISABLED or "..." in expression.text else found

    def _expression(self, expression: ir.Expr) -> Type:
        match expression:
            case ir.Number():
                return self.world.built_in_types.get(expression.type, UNKNOWN)
            case ir.Name() | ir.Member():
                return self._value(expression)
            case ir.Step(target=target) | ir.Assign(target=target) | ir.Binary(operator=",", right=target):
                return self.exact(target)
            case ir.Unary(operator="&"):
                return types.pointer_to(self.exact(expression.operand))
            case ir.Index() | ir.Unary() | ir.Binary():
                return self._operation(expression)
            case ir.Conditional():
                then, otherwise = self.of(expression.then), self.of(expression.otherwise)
                return then if then.name == otherwise.name else common_type(then, otherwise)
            case ir.Cast() | ir.Braces():
                return self.resolve(expression.type)
            case ir.SizeOf():
                return self.world.built_in_types["size_t"]
            case ir.Call():
                return self._call(expression)
        return UNKNOWN

    def _value(self, expression: ir.Name | ir.Member) -> Type:
        found = self._entity(expression)
        if isinstance(found, ir.Declaration):
            found = self._binding(found)
        elif isinstance(expression, ir.Name) and expression.parts[-1].arguments is not None:
            return self._asked(expression).type
        match settle(found):
            case Value(type=type_) | FieldOfThis(field=types.Field(type=type_)):
                return type_
            case Static(variable=variable, scope=scope):
                type_ = resolve_qualified(variable.type, scope).type
                return self._asked(expression).type if "auto" in variable.type.text else type_
            case Foreign(identifier="this") if struct := self._home.enclosing_struct():
                return types.pointer_to(struct)
            case Foreign(identifier=identifier) as name:
                known = foreign_constant(name)
                return types.DIM3 if identifier in INDEX_VARIABLES else known.type if known else UNKNOWN
        return UNKNOWN

    def owner(self, access: ir.Member) -> Type:
        """The type whose member it names."""
        base = self.of(access.base)
        return element_type(base) if access.arrow else base

    def _operation(self, expression: ir.Index | ir.Unary | ir.Binary) -> Type:
        symbol = getattr(expression, "operator", "[]")
        operands = expression.children()[: 1 if symbol == "[]" else 2]
        left, *others = (self.of(each) for each in operands if isinstance(each, ir.Expr))
        if any(each.takes_operators for each in (left, *others)):
            return self._asked(expression).type
        if not others and symbol in ("[]", "*"):
            return element_type(left)
        left, right = types.decayed(left), types.decayed(others[0]) if others else types.INT
        if symbol in COMPARISONS or symbol in ("&&", "||", "!"):
            return UNKNOWN if isinstance(left, OpaqueType) or isinstance(right, OpaqueType) else types.BOOL
        if isinstance(left, PointerType) and (symbol == "+" or isinstance(right, IntType)):
            return left
        return common_type(left, types.INT if symbol in ("<<", ">>") else right)

    def _call(self, call: ir.Call) -> Type:
        callee = call.callee
        if isinstance(callee, ir.Member) and isinstance(owner := self.owner(callee), OpaqueType):
            is_iterator = callee.member.identifier in ("begin", "cbegin")
            return OpaqueType("iterator", "iterator", (element_type(owner),)) if is_iterator else UNKNOWN
        given = [self.exact(each) for each in call.arguments]
        if not any("?" in each.name or isinstance(each, OpaqueType) for each in given):
            return self._result(call, given)
        if functions := self.functions(callee):
            results = {each.result and each.result.text for each in functions}
            return self._result(call, given) if len(results) == 1 else UNKNOWN
        # A built-in's result is known if it is the same whatever the unknown types are.
        one, other = (
            self._result(call, [tried if isinstance(each, OpaqueType) else each for each in given])
            for tried in (types.FLOAT, types.DOUBLE)
        )
        return one if one is other else UNKNOWN

    def _result(self, call: ir.Call, given: list[Type]) -> Type:
        """Numbers come as stand-ins, so that nested calls are not gone through again at each level."""
        arguments, stand_ins = [*call.arguments], {}
        for index, (argument, type_) in enumerate(zip(call.arguments, given, strict=True)):
            if type_.rank != types.NO_RANK and not isinstance(argument, ir.Number):
                stand_ins[f"#{index}"] = stand_in(Qualified(type_))
                arguments[index] = ir.Name(argument.at, (ir.NamePart(f"#{index}"),))
        return self._asked(ir.Call(call.at, call.callee, tuple(arguments)), stand_ins).type


def element_type(container: Type) -> Type:
    """What indexing or `*` gives."""
    if isinstance(container, PointerType):
        return container.target
    if isinstance(container, ArrayType):
        return container.element
    is_container = isinstance(container, OpaqueType) and container.identifier in _CONTAINERS
    first = next(iter(getattr(container, "arguments", ())), None) if is_container else None
    return first if isinstance(first, Type) else UNKNOWN
