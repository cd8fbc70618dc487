"""The functions and constants of CUDA's runtime and driver APIs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

SHIPPED_TABLE = Path(__file__).with_name("api_table.json")

# The table's sources. Each comes after those whose types it uses.
HEADERS = (
    "driver_types.h",
    "surface_types.h",
    "texture_types.h",
    "library_types.h",
    "cuda_runtime_api.h",
    "cuda.h",
)


class ApiParameter(NamedTuple):
    name: str
    type: str

    @property
    def declaration(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}".rstrip()


class ApiFunction(NamedTuple):
    name: str
    result: str
    parameters: tuple[ApiParameter, ...]
    deprecated: bool

    @property
    def signature(self) -> str:
        parameters = ", ".join(each.declaration for each in self.parameters)
        return f"{ApiParameter(self.name, self.result).declaration}({parameters})"

    @property
    def returns_status(self) -> bool:
        return self.result in ("cudaError_t", "CUresult")


class Api:
    """Made from the JSON that `read_headers` gives."""

    def __init__(self, table: str) -> None:
        data = json.loads(table)
        self.version: tuple[int, int] = (data["version"][0], data["version"][1])
        self.enums: Mapping[str, tuple[str, ...]] = {
            name: tuple(constants.split()) for name, constants in data["enums"].items()
        }
        self._flags: list[str] = data["flags"]
        self._functions: dict[str, tuple[str, list[tuple[str, str]], bool]] = data["functions"]

    @cached_property
    def functions(self) -> Mapping[str, ApiFunction]:
        return {
            name: ApiFunction(name, result, tuple(map(ApiParameter._make, parameters)), deprecated)
            for name, (result, parameters, deprecated) in self._functions.items()
        }

    @cached_property
    def constants(self) -> Mapping[str, str]:
        """The enum of each constant; empty for a flag that is a macro."""
        members = {constant: name for name, constants in self.enums.items() for constant in constants}
        return dict.fromkeys(self._flags, "") | members

    def values_for(self, parameter: ApiParameter) -> tuple[str, ...]:
        """The constants that a parameter of an enum type takes."""
        return self.enums.get(parameter.type.removeprefix("const "), ())


@cache
def shipped_api() -> Api:
    """For machines with no toolkit. scripts/generate_api_table.py writes the table."""
    return Api(SHIPPED_TABLE.read_text(encoding="utf-8"))
