"""Writes a kernel's slice and a `main` that launches it, as one file that stands alone."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from warplens.worker.compiling.prelude import Needs, definitions, host_prelude, includes
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.fitting import host_launch, made_up_launch
from warplens_rules.analysis.launch_view import ArgumentView, BufferView, LaunchView
from warplens_rules.model import ir
from warplens_rules.model.architectures import oldest_compiled
from warplens_rules.model.run_comments import run_requests
from warplens_rules.model.run_request import ArgumentRequest, BufferRequest, Shape
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    ArrayType,
    FloatType,
    IntType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.layout import parts, scalars
from warplens_rules.semantics.runtime_structs import ACCESSOR
from warplens_rules.slicing.as_written import as_written
from warplens_rules.slicing.slice import slice_kernel

_UNKNOWN_BUFFER_BYTES = 1 << 20
_UNKNOWN_STRUCT_BYTES = 4096
_DEFAULT_SHARED_LIMIT = 48 << 10
_LANGUAGE_OPTIONS = ("--use_fast_math", "--relocatable-device-code=true")
_ELEMENTS = {"ones": "1", "iota": "i", "random": "rand() / (RAND_MAX + 1.0)"}
_SHAPED = {
    "full": "{}",
    "iota": "{} + {} * (long)i",
    "random": "{0} + ({1} - {0}) * (rand() / (RAND_MAX + 1.0))",
}

_HELPERS = """\
static void check(cudaError_t status, const char *what) {
    if (status != cudaSuccess) {
        fprintf(stderr, "%s: %s\\n", what, cudaGetErrorString(status));
        exit(1);
    }
}

static void *device_buffer(size_t bytes, const void *values = nullptr) {
    void *buffer;
    check(cudaMalloc(&buffer, bytes), "cudaMalloc");
    if (values) check(cudaMemcpy(buffer, values, bytes, cudaMemcpyHostToDevice), "cudaMemcpy");
    else check(cudaMemset(buffer, 0, bytes), "cudaMemset");
    return buffer;
}
"""


_BYTES = """\
struct FromBytes {
    const char *first;
    template <class T> operator T() const { return *(const T *)first; }
};
"""


def reproducer(
    analysis: Analysis, kernel: ir.Function, launch: LaunchView, arch: str, *, host_code: bool = False
) -> str:
    program = analysis.program
    requests = run_requests(program, kernel, analysis.constant)
    requested = requests[0].arguments if requests and launch.node is None else {}
    parameters = {parameter.name for parameter in launch.parameters}
    symbols = {
        name: type_
        for name in requested
        if name not in parameters and (type_ := analysis.variable_type(name))
    }
    piece = slice_kernel(program, kernel, launch.template_arguments or (), list(symbols), host_code=host_code)

    main = _Main(analysis)
    for name, type_ in symbols.items():
        main.set_symbol(name, type_, requested[name])
    arguments = [
        main.argument(view.name or f"argument{number}", view.type, written, requested.get(view.name, value))
        for number, (view, written, value) in enumerate(
            zip(launch.parameters, kernel.parameters, launch.arguments, strict=False)
        )
    ]
    code = as_written(program, piece, host_code=host_code)
    entry = main.text(piece.name, launch, arguments)
    helpers = _HELPERS + (f"\n{_BYTES}" if "FromBytes{" in entry else "")
    body = "\n".join([code, helpers, entry])

    needs = Needs(body, piece.headers)
    needs.toolkit = [header for header in needs.toolkit if "runtime" not in header]
    libraries = [header for header in needs.others if needs.mentions(header)]
    head = includes(["cstdlib", *(["vector"] if "std::vector" in body else [])]) + host_prelude(
        needs, libraries
    )
    options = program.build.compiler_options
    standard = "c++20" if "--std=c++20" in options else "c++17"
    more = "".join(f" {option}" for option in options if option in _LANGUAGE_OPTIONS)
    arch = oldest_compiled(arch, [program.build.toolkit])
    command = f"nvcc -arch={arch} -std={standard} --expt-relaxed-constexpr{more} {kernel.name}.cu && ./a.out"
    return f"// {command}\n{definitions(piece.defines)}{head}\n{body}"


def launch_to_reproduce(analysis: Analysis, kernel: ir.Function, arguments: Sequence[str]) -> LaunchView:
    """A `run` comment's launch, a real one, or one made up."""
    seen = [x for x in analysis.launches(kernel) if not arguments or x.template_arguments == tuple(arguments)]
    commented = next((launch for launch in seen if launch.node is None), None)
    hosted = host_launch(analysis, kernel)
    if hosted is not None and arguments and hosted.template_arguments != tuple(arguments):
        hosted = next((launch for launch in seen if launch.grid and launch.block), None)
    launch = commented or hosted or made_up_launch(analysis, kernel) or analysis.sampled_launch(kernel)
    if kernel.template and arguments and launch.template_arguments != tuple(arguments):
        parameters = analysis.parameters(kernel, arguments)
        launch = replace(launch, template_arguments=tuple(arguments), parameters=parameters)
    return launch


class _Main:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._lines: list[str] = []
        # `y = x` hands on the very request, and then both point to one buffer.
        self._names_by_request: dict[tuple[int, str], str] = {}

    def argument(
        self, name: str, type_: Type, written: ir.Variable, value: ArgumentView | ArgumentRequest
    ) -> str:
        text = self._value(name, type_, value)
        named = written.type.parts[-1].identifier if isinstance(written.type, ir.NamedType) else ""
        for found in self._analysis.program.declarations(named, device=True):
            if isinstance(found, ir.Enum) and text != "{}":
                return f"({found.qualified_name}){text}"
        return text

    def set_symbol(self, name: str, type_: Type, value: ArgumentRequest) -> None:
        is_array = isinstance(type_, ArrayType)
        element = type_.element if isinstance(type_, ArrayType) else type_
        host = self._host_values(name.replace("::", "_"), element, value if is_array else (value,))
        if host:
            copy = f"cudaMemcpyToSymbol({name}, {host}.data(), {host}.size() * sizeof {host}[0])"
            self._lines.append(f'check({copy}, "cudaMemcpyToSymbol");')

    def text(self, name: str, launch: LaunchView, arguments: Sequence[str]) -> str:
        shared = launch.shared_bytes or 0
        lines = list(self._lines)
        if shared > _DEFAULT_SHARED_LIMIT:
            call = f"cudaFuncSetAttribute({name}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared})"
            lines.append(f'check({call}, "cudaFuncSetAttribute");')
        shape = ", ".join([_shape(launch.grid), _shape(launch.block), *([str(shared)] if shared else [])])
        lines += [
            f"{name}<<<{shape}>>>({', '.join(arguments)});",
            'check(cudaGetLastError(), "launch");',
            'check(cudaDeviceSynchronize(), "kernel");',
            'printf("The kernel ran with no error.\\n");',
        ]
        return "int main() {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"

    def _value(self, name: str, type_: Type, value: ArgumentView | ArgumentRequest) -> str:
        if isinstance(type_, PointerType):
            return self._buffer(name, type_, value) if value != 0 else "nullptr"
        if isinstance(value, int | float):
            return _number(value, type_)
        if isinstance(value, tuple) and isinstance(type_, ArrayType):
            return _braced(
                [self._value(f"{name}_{at}", type_.element, item) for at, item in enumerate(value)]
            )
        if not isinstance(type_, StructType):
            return "{}"
        if type_.name.startswith(ACCESSOR):
            return self._accessor(name, type_, value if isinstance(value, tuple) else ())
        if _takes_braces(type_):
            fields = zip(type_.fields.values(), value if isinstance(value, tuple) else (), strict=False)
            return _braced([self._value(f"{name}_{field.name}", field.type, item) for field, item in fields])
        # No constructor is known to give these members, so they are set as bytes.
        self._lines.append(f"alignas(16) static char bytes_{name}[{type_.size or _UNKNOWN_STRUCT_BYTES}];")
        for offset, scalar, leaf in _leaves(0, type_, value) if type_.size else ():
            text = self._value(f"{name}_{offset}", scalar, leaf)
            self._lines.append(f"*({_plain(scalar)} *)(bytes_{name} + {offset}) = {text};")
        return f"FromBytes{{bytes_{name}}}"

    def _accessor(
        self, name: str, type_: StructType, value: tuple[ArgumentView | ArgumentRequest, ...]
    ) -> str:
        """For the stand-in: a pointer, the sizes and the strides of a contiguous tensor."""
        first, *axes = type_.fields.values()
        data, given = (value[0], value[1:]) if value else (None, (None,) * len(axes))
        sizes = [size if isinstance(size, int) else 1 for size in given]
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        lists = (_braced([*map(str, numbers)]) for numbers in (sizes, strides))
        return _braced([self._value(name, first.type, data), *lists])

    def _buffer(self, name: str, type_: PointerType, value: ArgumentView | ArgumentRequest) -> str:
        if isinstance(value, BufferRequest):
            first = self._names_by_request.setdefault((id(value), type_.target.name), name)
            if first != name:
                return f"d_{first}"
        if isinstance(value, BufferView | None | int | float):
            source = str((value.size if isinstance(value, BufferView) else None) or _UNKNOWN_BUFFER_BYTES)
        elif host := self._host_values(name, type_.target, value):
            source = f"{host}.size() * sizeof {host}[0], {host}.data()"
        else:
            count = value.count if isinstance(value, BufferRequest) else None
            source = str(count * (type_.target.size or 1) if count else _UNKNOWN_BUFFER_BYTES)
        # With a prefix, since a parameter's name may be that of a macro, a helper or the kernel.
        self._lines.append(f"auto d_{name} = ({type_.name})device_buffer({source});")
        return f"d_{name}"

    def _host_values(self, name: str, element: Type, value: ArgumentView | ArgumentRequest) -> str | None:
        """Declares a vector of the values, unless they are zeros or can't be written down."""
        host = f"h_{name}"
        spelled = "unsigned char" if element.name == "bool" else element.name
        if isinstance(value, tuple):
            items = [self._value(f"{name}_{at}", element, item) for at, item in enumerate(value)]
            self._lines.append(f"std::vector<{spelled}> {host} = {_braced(items)};")
            return host
        if (
            isinstance(value, BufferRequest)
            and isinstance(element, IntType | FloatType)
            and (formula := _element(value, isinstance(element, IntType)))
        ):
            formula = formula if isinstance(element, IntType) else f"float({formula})"
            self._lines += [
                f"std::vector<{spelled}> {host}({value.count});",
                f"for (size_t i = 0; i < {host}.size(); i++) {host}[i] = {formula};",
            ]
            return host
        return None


def _element(value: ArgumentRequest, is_integer: bool) -> str | None:
    """Element `i` of a buffer in C++. None for zeros, and for what takes more than an expression."""
    if not isinstance(value, BufferRequest):
        return repr(value) if isinstance(value, int | float) and math.isfinite(value) else None
    if not value.operation:
        return "rand() % 100" if is_integer and value.fill == "random" else _ELEMENTS.get(value.fill)
    parts = [_element(each, is_integer) for each in value.operands]
    if None in parts or (value.operation.isidentifier() and value.operation not in _SHAPED):
        return None
    form = _SHAPED.get(value.operation) or ("{} ? {} : {}" if parts[2:] else f"{{}} {value.operation} {{}}")
    return form.format(*("(long)i" if part == "i" else f"({part})" for part in parts), 1)


def _leaves(
    offset: int, type_: Type, value: ArgumentView | ArgumentRequest
) -> Iterator[tuple[int, Type, ArgumentView | ArgumentRequest]]:
    """The pointers and the known numbers in a value, each with its offset."""
    if type_.is_aggregate:
        for (at, part), item in zip(parts(type_), value if isinstance(value, tuple) else (), strict=False):
            yield from _leaves(offset + at, part, item)
    elif isinstance(type_, PointerType) or isinstance(value, int | float):
        yield offset, type_, value


def _plain(scalar: Type) -> str:
    """A type of the same bits that can be named anywhere, as a private enumeration can't."""
    if isinstance(scalar, IntType):
        return f"{'' if scalar.signed else 'u'}int{scalar.bits}_t"
    return "void *" if isinstance(scalar, PointerType) else scalar.name


def _takes_braces(type_: StructType) -> bool:
    declaration = type_.declaration
    members = declaration.members if declaration else ()
    has_constructor = any(isinstance(member, ir.Function) and member.result is None for member in members)
    # Braces do not turn a number into an enumerator.
    has_enum = any(
        isinstance(t, IntType) and t.name not in BUILT_IN_TYPES for _, t in islice(scalars(type_), 256)
    )
    is_closed = declaration and re.search(
        r"\b(private|protected|virtual)\b|\bclass\s+\w+\s*{", declaration.text
    )
    return not (
        has_constructor or type_.bases or is_closed or has_enum or (declaration and declaration.union)
    )


def _number(value: int | float, type_: Type) -> str:
    if not isinstance(type_, FloatType):
        return str(bool(value)).lower() if type_.name == "bool" else str(value)
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    literal = repr(float(value))
    return {"double": literal, "float": f"{literal}f"}.get(type_.name, f"{type_.name}({literal}f)")


def _braced(items: Sequence[str]) -> str:
    return f"{{{', '.join(items)}}}"


def _shape(shape: Shape | None) -> str:
    x, y, z = shape or (1, 1, 1)
    return str(x) if y == z == 1 else f"dim3({x}, {y})" if z == 1 else f"dim3({x}, {y}, {z})"
