"""The ways in which a kernel is instantiated and launched."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function, NamedType, TemplateParameter


@dataclass(frozen=True)
class Instance:
    """`threads` and `dynamic_shared` are those of a launch, where one shows them."""

    arguments: tuple[str, ...] = ()
    threads: int | None = None
    dynamic_shared: int | None = None
    # Whether the template arguments are made up, since nothing in sight instantiates the kernel.
    guessed: bool = False


def instances(analysis: Analysis, kernel: Function) -> list[Instance]:
    """Never empty. Launches and `run` comments come first, then explicit instantiations."""
    found: dict[tuple[str, ...], Instance] = {}
    launches = analysis.launches(kernel)
    # A block size that follows from the source says more than a sampled one.
    for launch in sorted(launches, key=lambda launch: not launch.block_is_fixed):
        arguments = launch.template_arguments if kernel.template else ()
        if arguments is not None:
            threads = prod(launch.block) if launch.block else None
            found.setdefault(arguments, Instance(arguments, threads, launch.shared_bytes))
    if kernel.template:
        for other in analysis.program.declarations(kernel.name, device=True):
            if other.specialises and other.template is None and other.scope == kernel.scope:
                arguments = tuple(argument.text for argument in other.specialises)
                found.setdefault(arguments, Instance(arguments))
    threads = next(
        (prod(shape) for shape in (*(one.block for one in launches), analysis.options.block) if shape), None
    )
    guess = _guess(kernel)
    return list(found.values()) or [Instance(guess, threads, guessed=bool(guess))]


def _guess(kernel: Function) -> tuple[str, ...]:
    parameters = [parameter for parameter in kernel.template or () if not parameter.pack]
    while parameters and parameters[-1].default:
        parameters.pop()
    return tuple(map(_guess_argument, parameters))


def _guess_argument(parameter: TemplateParameter) -> str:
    if parameter.default:
        return parameter.default.text
    if parameter.type is None:
        return "int" if any(word in parameter.name.lower() for word in ("index", "idx", "int")) else "float"
    if not isinstance(parameter.type, NamedType):
        # No made-up pointer gives true code, so the slice is left to fail, naming the parameter.
        return parameter.name
    name = parameter.type.parts[-1].identifier
    if name == "bool":
        return "true"
    is_integer = any(word in name for word in ("int", "long", "short", "char", "size_t", "auto"))
    return "32" if is_integer else f"({parameter.type.text})0"
