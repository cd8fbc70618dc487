"""The IR: C++ declarations, statements and expressions after preprocessing.

Nodes never change and compare by identity. They hold no file position, only offsets into their `Chunk`, so a
declaration that an edit did not touch keeps its nodes and everything computed from them. `Program.span` turns
a node into a position. Types stand as written; `semantics` resolves them for each template instantiation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, dataclass_transform

from warplens_rules.syntax.cached import cached_property


@dataclass(eq=False, slots=True)
class Chunk:
    """One declaration at namespace scope, after macro expansion, with its `template<...>` head."""

    path: str
    text: str
    identifiers: frozenset[str]

    @property
    def scope(self) -> tuple[str, ...]:
        """The namespaces around it."""
        return ()

    def pack_at(self, offset: int) -> int | None:
        """The value of `#pragma pack` in force at an offset of `text`; None where there is none."""
        return None


class Place(NamedTuple):
    chunk: Chunk
    start: int
    end: int


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Node:
    """Subclasses list their fields as annotations."""

    at: Place

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False, match_args=True)(cls)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.text[:60]}>"

    @property
    def text(self) -> str:
        """The node's text after macro expansion."""
        chunk, start, end = self.at
        return chunk.text[start:end]

    def children(self) -> list[Node]:
        """The commonest classes spell theirs out, which is several times as fast."""
        found: list[Node] = []
        for name in self.__match_args__[1:]:  # type: ignore[attr-defined]
            value = getattr(self, name)
            if isinstance(value, Node):
                found.append(value)
            elif value.__class__ is tuple and value:
                _add_nodes(value, found)
        return found

    def walk(self) -> list[Node]:
        """This node and all below it, in source order."""
        found, pending = [], [self]
        while pending:
            found.append(node := pending.pop())
            if children := node.children():
                children.reverse()
                pending += children
        return found


def _add_nodes(items: tuple[object, ...], found: list[Node]) -> None:
    for item in items:
        if isinstance(item, Node):
            found.append(item)
        elif isinstance(item, tuple):
            _add_nodes(item, found)


class Placed(Node):
    at: Place


# Types


class TypeExpr(Placed):
    pass


class Expr(Placed):
    """Parentheses leave no node: an expression's place excludes its own and includes its operands'."""


# A lone name is a `NamedType` even if it turns out to name a value; `N * 2` and `sizeof(T)` are expressions.
TemplateArgument: TypeAlias = TypeExpr | Expr


class NamePart(NamedTuple):
    """One step of `a::b<int>::c`. Methods may be named `operator+`, `operator()`, `operator float`, `~T`."""

    identifier: str
    arguments: tuple[TemplateArgument, ...] | None = None


def _template_arguments(parts: tuple[NamePart, ...]) -> list[Node]:
    return [argument for part in parts for argument in part.arguments or ()]


class NamedType(TypeExpr):
    """Built-in types are one part in canonical spelling: `unsigned int`, `long long`, `signed char`, `auto`.

    `struct`, `typename`, `template` and a leading `::` are dropped. An unnamed struct or enum gets a name,
    and so does the `auto` of a parameter, which becomes a parameter of the template.
    """

    parts: tuple[NamePart, ...]
    const: bool = False
    volatile: bool = False

    def children(self) -> list[Node]:
        parts = self.parts
        return [] if len(parts) == 1 and parts[0][1] is None else _template_arguments(parts)


class PointerTo(TypeExpr):
    target: TypeExpr
    const: bool = False

    def children(self) -> list[Node]:
        return [self.target]


class ReferenceTo(TypeExpr):
    target: TypeExpr
    rvalue: bool = False


class ArrayOf(TypeExpr):
    """`float a[2][3]` is `ArrayOf(ArrayOf(float, 3), 2)`."""

    element: TypeExpr
    length: Expr | None


class FunctionOf(TypeExpr):
    result: TypeExpr
    parameters: tuple[TypeExpr, ...]


class TypeOf(TypeExpr):
    """`decltype(operand)`. An operand that is `parenthesised` counts as an expression, not as a name."""

    operand: Expr
    parenthesised: bool = False
    const: bool = False


# Expressions


class Number(Expr):
    """Also `true` and `'a'`. `type` is the canonical built-in type that C++ gives the literal on LP64."""

    value: int | float
    type: str

    def children(self) -> list[Node]:
        return []


class String(Expr):
    value: str

    def children(self) -> list[Node]:
        return []


class Null(Expr):
    """`nullptr` or `NULL`."""


class Name(Expr):
    """Also `this`."""

    parts: tuple[NamePart, ...]

    @property
    def identifier(self) -> str:
        return self.parts[-1][0]

    @property
    def is_global(self) -> bool:
        """Whether it starts with `::`, and so passes over locals and members."""
        chunk, start, _ = self.at
        return chunk.text[start : start + 1] == ":"

    def children(self) -> list[Node]:
        parts = self.parts
        return [] if len(parts) == 1 and parts[0][1] is None else _template_arguments(parts)


class Member(Expr):
    """`qualifier` is the `Base::` of `object.Base::member`."""

    base: Expr
    member: NamePart
    arrow: bool
    qualifier: NamedType | None = None

    def children(self) -> list[Node]:
        return [self.base, *(self.member.arguments or ())]


class Index(Expr):
    base: Expr
    index: Expr

    def children(self) -> list[Node]:
        return [self.base, self.index]


class Call(Expr):
    """`T(x)` is a call when `T` is a name; the evaluator finds out whether it names a type."""

    callee: Expr
    arguments: tuple[Expr, ...]

    def children(self) -> list[Node]:
        return [self.callee, *self.arguments]


class KernelCall(Expr):
    """`callee<<<configuration>>>(arguments)`."""

    callee: Expr
    configuration: tuple[Expr, ...]
    arguments: tuple[Expr, ...]


class Unary(Expr):
    """`+ - ! ~ * &`."""

    operator: str
    operand: Expr

    def children(self) -> list[Node]:
        return [self.operand]


class Step(Expr):
    """`++` (`by` is 1) or `--` (`by` is -1)."""

    target: Expr
    by: int
    prefix: bool

    def children(self) -> list[Node]:
        return [self.target]


class Binary(Expr):
    """Also `&&`, `||` and the comma. `and`, `or` and their kin come in their symbol spelling."""

    operator: str
    left: Expr
    right: Expr

    def children(self) -> list[Node]:
        return [self.left, self.right]


class Assign(Expr):
    """`operator` is empty for `=` and `+` for `+=`."""

    operator: str
    target: Expr
    value: Expr

    def children(self) -> list[Node]:
        return [self.target, self.value]


class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


class Cast(Expr):
    """`(T)x`, the four casts that have a `keyword`, and `float(x)` for a built-in type."""

    type: TypeExpr
    operand: Expr
    keyword: str = ""

    def children(self) -> list[Node]:
        return [self.type, self.operand]


class Braces(Expr):
    """`{a, b}` or `T{a, b}`. `designators` is empty, or holds a field name or None for each item."""

    type: TypeExpr | None
    items: tuple[Expr, ...]
    designators: tuple[str | None, ...] = ()


class SizeOf(Expr):
    """`operator` is `sizeof`, `alignof` or `sizeof...`. A lone name may come as either kind of operand."""

    operator: str
    operand: TemplateArgument


class New(Expr):
    type: TypeExpr
    count: Expr | None
    arguments: tuple[Expr, ...] | None
    placement: tuple[Expr, ...] = ()


class Delete(Expr):
    operand: Expr
    array: bool


class Throw(Expr):
    operand: Expr | None


class Lambda(Expr):
    """`copies` is true for `[=]`; `captures` holds the init-captures such as `[n = size]`.

    `listed` has each name in the brackets, `this` too, and whether it is copied.
    """

    function: Function
    copies: bool
    captures: tuple[Variable, ...] = ()
    listed: tuple[tuple[str, bool], ...] = ()


class StatementExpression(Expr):
    """`({ statements; value; })`."""

    block: Block


class Expansion(Expr):
    """`pattern...` among arguments, or a fold over `operator` with an optional start value."""

    pattern: TemplateArgument
    operator: str | None = None
    start: Expr | None = None
    # `(x - ...)`, which groups from the right.
    rightwards: bool = False


class Temporary(Expr):
    """Never in a tree: where the object was made that is destroyed at the end of an expression."""


class Unsupported(Expr):
    """What the front end does not lower. `what` names it for the user: "a pointer to a member"."""

    what: str


# Statements


class Statement(Placed):
    """A statement's place includes its semicolon."""


class Block(Statement):
    """Also the empty statement."""

    statements: tuple[Statement, ...]

    def children(self) -> list[Node]:
        return [*self.statements]


class Evaluate(Statement):
    expression: Expr

    def children(self) -> list[Node]:
        return [self.expression]


class Declare(Statement):
    """Local variables, aliases, structs and enums, in order."""

    declarations: tuple[Declaration, ...]

    def children(self) -> list[Node]:
        return [*self.declarations]


class If(Statement):
    """`if (int x = f())` has the declaration as `setup` and the name `x` as its condition."""

    setup: Statement | None
    condition: Expr
    then: Statement
    otherwise: Statement | None
    constexpr: bool = False

    def children(self) -> list[Node]:
        return [*filter(None, (self.setup, self.condition, self.then, self.otherwise))]


class Loop(Statement):
    """`for`, `while`, and `do` (which has `tests_first` false)."""

    setup: Statement | None
    condition: Expr | None
    step: Expr | None
    body: Statement
    tests_first: bool = True

    def children(self) -> list[Node]:
        return [*filter(None, (self.setup, self.condition, self.step, self.body))]


class RangeLoop(Statement):
    variable: Variable
    range: Expr
    body: Statement


class Case(Placed):
    """`label` is None for `default`. Control falls through to the next case."""

    label: Expr | None
    statements: tuple[Statement, ...]


class Switch(Statement):
    value: Expr
    cases: tuple[Case, ...]


class Return(Statement):
    value: Expr | None


class Break(Statement):
    pass


class Continue(Statement):
    pass


class Goto(Statement):
    label: str


class Label(Statement):
    """Stands alone in its block; the labelled statement follows it."""

    name: str


class Try(Statement):
    body: Block
    handlers: tuple[Block, ...]


class AsmOperand(Placed):
    constraint: str
    value: Expr


class Asm(Statement):
    template: str
    outputs: tuple[AsmOperand, ...]
    inputs: tuple[AsmOperand, ...]


# Declarations


class TemplateParameter(Placed):
    """`type` is None for a type parameter."""

    name: str
    type: TypeExpr | None
    default: TemplateArgument | None
    pack: bool = False


class Declaration(Placed):
    """`scope` holds the enclosing namespaces and classes, also for `void ns::A::f() {}`; locals have none.

    `specifiers` holds the words as written: `__global__`, `__device__`, `__host__`, `__shared__`,
    `__constant__`, `__managed__`, `static`, `extern`, `constexpr`, `inline`, `virtual`, `explicit`, `friend`;
    `mutable`, `packed`, `no_unique_address`, `requires` and `extern "C"`; a method's `const`, `volatile`,
    `&` and `&&`; `delete` and `default` for `= delete` and `= default`; `private` for what is not public.
    """

    name: str
    name_at: Place
    scope: tuple[str, ...] = field(default=(), kw_only=True)
    specifiers: frozenset[str] = field(default=frozenset(), kw_only=True)
    # None when it is no template; empty for `template<>`.
    template: tuple[TemplateParameter, ...] | None = field(default=None, kw_only=True)
    # The `<...>` after the name of a specialisation or an explicit instantiation.
    specialises: tuple[TemplateArgument, ...] | None = field(default=None, kw_only=True)
    # The `<...>` of the class in `void S<int>::f() {}`.
    owner_arguments: tuple[TemplateArgument, ...] | None = field(default=None, kw_only=True)

    @property
    def qualified_name(self) -> str:
        return "::".join((*self.scope, self.name))


class Variable(Declaration):
    """A variable, field or parameter (whose `initial` is its default, and whose name may be empty).

    `T x = v` and `T x{v}` set `initial` (the latter to `Braces`); `T x(a, b)` sets `arguments`.
    """

    type: TypeExpr
    initial: Expr | None = None
    arguments: tuple[Expr, ...] | None = None
    alignment: Expr | None = None
    bits: Expr | None = None
    pack: bool = False
    # The names in `auto [a, b] = ...`.
    bindings: tuple[str, ...] = ()

    def children(self) -> list[Node]:
        if self.template or self.specialises or self.arguments or self.alignment or self.bits:
            return super().children()
        return [self.type, self.initial] if self.initial else [self.type]


class Body(NamedTuple):
    """`initialisers` are a constructor's `name(arguments)`. `damaged` means that it has a syntax error."""

    block: Block
    initialisers: tuple[Call, ...] = ()
    damaged: bool = False


class Function(Declaration):
    """`result` is None for constructors and destructors. `lower_body` is None for a prototype."""

    result: TypeExpr | None
    parameters: tuple[Variable, ...]
    lower_body: Callable[[], Body] | None
    variadic: bool = False
    launch_bounds: tuple[Expr, ...] = ()
    cluster_dims: tuple[Expr, ...] = ()

    @cached_property
    def body(self) -> Body | None:
        """Lowered on first use: most functions in headers are never needed."""
        return self.lower_body() if self.lower_body else None

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.specifiers

    @property
    def runs_on_device(self) -> bool:
        return "__global__" in self.specifiers or "__device__" in self.specifiers

    @property
    def runs_on_host(self) -> bool:
        return not self.runs_on_device or "__host__" in self.specifiers

    @property
    def signature(self) -> list[list[str]]:
        """The parameters' types as written, to match two declarations without resolving them."""
        types = ([x for x in each.type.walk() if isinstance(x, TypeExpr)] for each in self.parameters)
        return [[x.parts[-1].identifier if isinstance(x, NamedType) else "*" for x in each] for each in types]

    def children(self) -> list[Node]:
        inside = [*self.body.initialisers, self.body.block] if self.body else []
        return [*super().children(), *inside]


class Struct(Declaration):
    """A struct, class or union with a body. The fields of an anonymous union or struct inside it come as a
    nested `Struct` followed by a `Variable` of that type with an empty name."""

    members: tuple[Declaration, ...]
    bases: tuple[TypeExpr, ...] = ()
    union: bool = False
    alignment: Expr | None = None
    # The most that `#pragma pack` lets a field be aligned to.
    packing: int | None = None
    has_virtual_base: bool = False


class Enumerator(Declaration):
    """Its value is `base + offset`, where `base` is the last value written in the enum, or 0 for None.

    `scope` ends with the enum's name only for an `enum class`.
    """

    base: Expr | None
    offset: int

    @property
    def enum(self) -> Enum:
        found: Enum = self.__dict__["enum"]
        return found


class Enum(Declaration):
    enumerators: tuple[Enumerator, ...]
    underlying: TypeExpr | None = None
    scoped: bool = False

    def __post_init__(self) -> None:
        for enumerator in self.enumerators:
            enumerator.__dict__["enum"] = self


class Alias(Declaration):
    """`typedef`, `using name = type` and `namespace name = other`; `using other::name` `imports` its name."""

    type: TypeExpr
    imports: bool = False
    alignment: Expr | None = None


class UsingNamespace(Declaration):
    """The directive, inside a function. Its name is empty."""

    namespace: NamedType
