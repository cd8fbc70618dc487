"""The one table of what CUDA and its libraries supply: functions by name, and methods by type."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.lanes import Lanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNKNOWN, PointerType, Type, decayed
from warplens_rules.semantics.entities import Foreign
from warplens_rules.values.value import NOTHING, Ref, Value, ref_at

# The values of `Interpreter.side` for which an entry runs.
HOST, DEVICE = frozenset({"host"}), frozenset({"device"})
ANYWHERE = HOST | DEVICE | {"constant"}
# These offer the standard library's functions, and CUDA's, under the same names.
_STANDARD = ("std::", "cuda::std::", "thrust::", "cute::", "cub::", "c10::cuda::compat::")


@dataclass(slots=True)
class Call:
    """`given` holds the arguments as written, so lvalues are not yet read.

    `this` is a method's object, and `lvalue` is what holds it.
    """

    m: Interpreter
    name: Foreign
    given: list[Value]
    node: Node
    f: Frame
    this: Value = NOTHING
    lvalue: Value = NOTHING

    @property
    def lanes(self) -> Lanes:
        lanes: Lanes = self.m.lanes
        return lanes

    def value(self, index: int) -> Value:
        return self.m.read(self.given[index], self.node)

    def values(self) -> list[Value]:
        return [self.m.read(item, self.node) for item in self.given]

    def target(self, index: int) -> Ref:
        """What that argument points to."""
        return ref_at(self.value(index), self.target_type(index))

    def target_type(self, index: int = 0) -> Type:
        pointer = decayed(self.given[index].type)
        return pointer.target if isinstance(pointer, PointerType) else UNKNOWN

    def explicit_type(self) -> Type | None:
        """The `T` of `name<T>(...)`."""
        first = self.name.arguments[0] if self.name.arguments else None
        return first if isinstance(first, Type) else None


# It gives None for a call that is not its own, which then goes to the next entry of that name.
Run: TypeAlias = Callable[[Call], Value | None]


class Primitive(NamedTuple):
    run: Run
    where: frozenset[str] = ANYWHERE
    # The fewest arguments. A half-typed call with fewer is one that can't be followed.
    takes: int = 0
    # The result's type, for `decltype` and the like, where an entry for one side alone can't be run.
    gives: Type | Callable[[Call], Type] = UNKNOWN
    # False if it has the right accesses but not the right values. The CPU run then refuses it by name.
    exact: bool = True
    # It only computes its result from its arguments.
    pure: bool = False
    # Its result has its arguments' type, as that of `sqrt` or `max` does.
    generic: bool = False
    # Whether it competes with a project's own function of that name, as an overload or a redeclaration.
    overloads: bool = False


_FUNCTIONS: dict[str, list[Primitive]] = {}
_FAMILIES: dict[str, list[Primitive]] = {}
_METHODS: dict[tuple[str, str], list[Primitive]] = {}


def define(functions: Mapping[str, Run], **traits: Any) -> None:
    """A name may be qualified, as `std::min` is, or end in `*` for all that start so."""
    for name, run in functions.items():
        table = _FAMILIES if name.endswith("*") and not name.startswith("operator") else _FUNCTIONS
        found = table.setdefault(name[:-1] if table is _FAMILIES else name, [])
        found.append(Primitive(run, **traits))
        # The host's own entry refines the one for anywhere.
        found.sort(key=lambda entry: entry.where != HOST)


def primitive(names: str, **traits: Any) -> Callable[[Run], Run]:
    """Enters a function under each of the names. `traits` are the fields of `Primitive`."""

    def enter(run: Run) -> Run:
        define(dict.fromkeys(names.split(), run), **traits)
        return run

    return enter


def method(types: str, names: str, **traits: Any) -> Callable[[Run], Run]:
    """Enters a method of each of the types. A name with a dot before it is a field, and `*` is any other."""

    def enter(run: Run) -> Run:
        for key in ((type_, name) for type_ in types.split() for name in names.split()):
            _METHODS.setdefault(key, []).append(Primitive(run, **traits))
        return run

    return enter


def is_standard(name: Foreign) -> bool:
    return name.path.startswith(_STANDARD)


def qualified_entries(name: Foreign) -> Iterator[Primitive]:
    """Those entered under the name's own qualifier. Libraries that mirror `std` share its entries."""
    if isinstance(name.owner, Foreign):
        yield from _FUNCTIONS.get(f"{name.owner.identifier}::{name.identifier}", ())
        if name.owner.identifier != "std" and is_standard(name):
            yield from _FUNCTIONS.get(f"std::{name.identifier}", ())


def entries(identifier: str) -> list[Primitive]:
    """Those entered with no qualifier."""
    found = _FUNCTIONS.get(identifier)
    return found or next((found for start, found in _FAMILIES.items() if identifier.startswith(start)), [])


def names_where(holds: Callable[[Primitive], bool]) -> frozenset[str]:
    return frozenset(name for name, found in _FUNCTIONS.items() if any(map(holds, found)))


def methods(type_: str, name: str) -> list[Primitive]:
    return _METHODS.get((type_, name), []) + _METHODS.get((type_, "*"), [])


class LibraryObject:
    """The data of a value that primitives make and take. It keeps its methods under any declared type."""

    # Not a plain identifier, or an object of that type whose value is unknown would get the methods too.
    type_name: str
