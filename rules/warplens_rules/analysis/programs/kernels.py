"""From the name and the bytes that a compiled program launches, back to the source's kernel and values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.programs.memory import Allocation
from warplens_rules.analysis.programs.modules import ProgramModule
from warplens_rules.analysis.units import is_guessed
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED_LONG, PointerType, Type
from warplens_rules.modes.exact.data_memory import gather
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.layout import parts, scalars
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.values.value import Value

# The allocation that an address belongs to, if any.
Owner = Callable[[int], Allocation | None]


class Source(NamedTuple):
    analysis: Analysis
    function: ir.Function
    template_arguments: tuple[str, ...]
    instance: Instance
    # None if the front end does not know them all.
    types: list[Type] | None


@dataclass(eq=False)
class Kernel:
    """It has a `source`, or PTX in a `module`, or both."""

    name: str
    source: Source | None
    module: ProgramModule | None = None
    entry: str = ""
    launches: int = 0
    # What checks of its source have cost so far, in accesses times lanes.
    source_work: int = 0

    @property
    def sizes(self) -> list[int] | None:
        """Those of its parameters."""
        if self.module:
            return [each.size or 0 for each in self.module.module.functions[self.entry].parameters]
        types = self.source.types if self.source else None
        return None if types is None else [each.size or 0 for each in types]

    @property
    def shared_bytes(self) -> int:
        return self.module.shared_bytes(self.entry) if self.module else 0

    @property
    def block_bound(self) -> Shape | None:
        return self.module.module.functions[self.entry].shape("maxntid") if self.module else None

    @property
    def runnable_source(self) -> Source | None:
        source = self.source
        is_known = source and source.types is not None and [x.size for x in source.types] == self.sizes
        return source if is_known else None


def _split(text: str) -> Iterator[str]:
    """At the commas that no bracket encloses."""
    depth = start = 0
    for mark in re.finditer(r"[<>(){},]", text):
        depth += (mark[0] in "<({") - (mark[0] in ">)}")
        if mark[0] == "," and not depth:
            yield text[start : mark.start()].strip()
            start = mark.end()
    yield from [text[start:].strip()] * bool(text)


def _without_last(text: str, brackets: str) -> tuple[str, list[str]]:
    """The text before the brackets that it ends with, and the list in them."""
    depth = 0
    for at in reversed(range(len(text))) if text.endswith(brackets[1]) else ():
        depth += (text[at] == brackets[1]) - (text[at] == brackets[0])
        if not depth:
            return text[:at], [*_split(text[at + 1 : -1])]
    return text, []


def find_kernel(analyses: Sequence[Analysis], signature: str) -> Kernel:
    """`signature` is demangled, as in `void ns::scale<float, 4>(float*, int)`."""
    head, parameters = _without_last(signature, "()")
    name, arguments = _without_last(head.removeprefix("void "), "<>")
    for analysis in analyses:
        functions = [each for each in analysis.program.kernels if each.qualified_name == name]
        special = [each for each in functions if each.specialises is not None]
        if own := [
            x for x in special if [_words(y.text) for y in x.specialises or ()] == [*map(_words, arguments)]
        ]:
            functions = own
        elif special:
            functions = [each for each in functions if each not in special]
        sources = [
            _source(analysis, x, tuple(arguments))
            for x in functions
            if bool(x.template is not None) == bool(arguments)
        ]
        if sources:
            best = max(sources, key=lambda source: _likeness(source, parameters))
            ties = sum(_likeness(each, parameters) == _likeness(best, parameters) for each in sources)
            return Kernel(name, best if ties == 1 else best._replace(types=None))
    return Kernel(name, None)


def _words(type_: str) -> list[str]:
    return sorted(re.findall(r"\w+|\*", type_))


def _likeness(source: Source, parameters: list[str]) -> tuple[bool, int]:
    pairs = zip(source.types or (), parameters, strict=False)
    is_as_long = len(source.function.parameters) == len(parameters)
    return is_as_long, sum(_words(type_.name) == _words(spelled) for type_, spelled in pairs)


def _source(analysis: Analysis, function: ir.Function, arguments: tuple[str, ...]) -> Source:
    instance = analysis.instance(function, arguments if function.template else ())
    types = parameter_types(function, instance.scope)
    is_plain = not any(x.pack or isinstance(x.type, ir.ReferenceTo) for x in function.parameters)
    is_whole = function.body is not None and not function.body.damaged
    is_named = not any(re.search(r"[{}'$]|__nv_\w*wrapper", each) for each in arguments)
    is_known = is_named and not is_guessed(instance) and all(type_.size for type_ in types)
    return Source(
        analysis, function, arguments, instance, types if is_plain and is_whole and is_known else None
    )


def pointers_in(source: Source, parameters: Sequence[Any]) -> Iterator[tuple[str, PointerType, int]]:
    """Each with its name, as in `matrix.cells`, and the address that it holds."""

    def inside(name: str, type_: Type, data: Any) -> Iterator[tuple[str, PointerType, int]]:
        if isinstance(type_, PointerType):
            yield name, type_, _address(data)
        names = {x.offset: f"{name}.{x.name}" for x in getattr(type_, "fields", {}).values()}
        for at, part in parts(type_):
            yield from inside(names.get(at, name), part, data[at:])

    for written, type_, data in zip(source.function.parameters, source.types or (), parameters, strict=False):
        yield from inside(written.name, type_, data)


def _address(data: Any) -> int:
    address: int = gather(data, 0, UNSIGNED_LONG, 0).data
    return address


def value_of(type_: Type, data: Any, owner: Owner) -> Value:
    """A parameter as the source's interpreter takes it."""
    if type_.is_aggregate:
        return Value(type_, {at: value_of(part, data[at:], owner) for at, part in scalars(type_)})
    if isinstance(type_, PointerType) and (memory := owner(address := _address(data))):
        pointer = Value(type_, address - memory.base)
        pointer.memory = memory
        return pointer
    return gather(data, 0, type_, 0)


def plain_argument(type_: Type, data: Any, pointer: Callable[[int], Any]) -> Any:
    """A parameter as a number, what `pointer` makes of an address, or a tuple of those."""
    if type_.is_aggregate:
        return tuple(plain_argument(part, data[at:], pointer) for at, part in parts(type_))
    return pointer(_address(data)) if isinstance(type_, PointerType) else gather(data, 0, type_, 0).data
