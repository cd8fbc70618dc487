"""Reads an nvcc or clang command line through an allow-list.

The command comes from a repository, so only what is listed here is kept, and only with a value of the
expected form. Nothing kept names a program, a plug-in or a file to write.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from warplens.project.command_words import split_command
from warplens.project.files import read_text
from warplens.settings.values import DEFINE
from warplens_rules.model.architectures import architecture
from warplens_rules.syntax.limits import Refusal

_MOST_OPTION_FILES = 16
_BOOLEAN = "true|false"
_RELOCATABLE = "--relocatable-device-code=true"

_SWITCHES = {
    "use_fast_math": "--use_fast_math",
    "ffast-math": "--use_fast_math",
    "restrict": "--restrict",
    "expt-relaxed-constexpr": "--expt-relaxed-constexpr",
    "extended-lambda": "--extended-lambda",
    "expt-extended-lambda": "--extended-lambda",
    "extra-device-vectorization": "--extra-device-vectorization",
    "fgpu-flush-denormals-to-zero": "--ftz=true",
    "fcuda-flush-denormals-to-zero": "--ftz=true",
    "dc": _RELOCATABLE,
    "device-c": _RELOCATABLE,
    "fgpu-rdc": _RELOCATABLE,
    "fcuda-rdc": _RELOCATABLE,
}
# Each with the form that its value must have.
_VALUED = {
    "std": r"c\+\+(03|11|14|17|20)",
    "ftz": _BOOLEAN,
    "prec-div": _BOOLEAN,
    "prec-sqrt": _BOOLEAN,
    "fmad": _BOOLEAN,
    "relocatable-device-code": _BOOLEAN,
    "maxrregcount": r"[0-9]{1,3}",
    "diag-suppress": r"[0-9]+(,[0-9]+)*",
}
_STANDARD_DRAFTS = {
    "0x": "11",
    "1y": "14",
    "1z": "17",
    **dict.fromkeys(("2a", "2b", "23", "26", "latest"), "20"),
}
# Options of which only the macro is kept.
_MACROS = {
    ("G", ""): "__CUDACC_DEBUG__",
    ("device-debug", ""): "__CUDACC_DEBUG__",
    ("default-stream", "per-thread"): "CUDA_API_PER_THREAD_DEFAULT_STREAM",
    ("fopenmp", ""): "_OPENMP=201511",
}
_PREPROCESSOR_OPTIONS = ("include-path", "system-include", "pre-include", "define-macro", "undefine-macro")
# nvcc takes a comma-separated list wherever it takes a path or a macro.
_LIST_ITEM = re.compile(r"""(?:\\[,"]|"(?:\\.|[^"\\])*"|\((?:[^()]|\([^()]*\))*\)|[^,])+""")
_ASSEMBLER_OPTION = re.compile(r"-O[0-3]|--?maxrregcount=[0-9]{1,3}|-d[ls]cm=[a-z]{2}")
_SYNONYMS = {
    "I": "include-path",
    "iquote": "include-path",
    "isystem": "system-include",
    "idirafter": "system-include",
    "external:I": "system-include",
    "include": "pre-include",
    "imacros": "pre-include",
    "FI": "pre-include",
    "D": "define-macro",
    "U": "undefine-macro",
    "optf": "options-file",
    "rdc": "relocatable-device-code",
    "Xptxas": "ptxas-options",
    "Xcuda-ptxas": "ptxas-options",
    **dict.fromkeys(("gpu-architecture", "cuda-gpu-arch", "offload-arch"), "arch"),
    "generate-code": "gencode",
    "gpu-code": "code",
    **dict.fromkeys(("Xcompiler", "Xclang", "Xpreprocessor"), "compiler-options"),
    # Dropped, along with the value, which could else be taken for an option.
    **dict.fromkeys(("Xlinker", "Xcudafe", "Xfatbin", "o"), "dropped"),
}
_TAKES_A_VALUE = {*_SYNONYMS.values(), *_VALUED, "default-stream"}


class Target(NamedTuple):
    """Code for the `real` architecture, from source that is preprocessed for the `virtual` one."""

    real: str
    virtual: str


@dataclass
class Arguments:
    """`options` are in nvcc's long spelling."""

    include_dirs: list[str] = field(default_factory=list)
    system_dirs: list[str] = field(default_factory=list)
    forced_includes: list[str] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    options: list[str] = field(default_factory=list)


def read_arguments(words: Sequence[str], folder: str, *, windows: bool) -> Arguments:
    """`words` start with the compiler. Relative paths start at `folder`."""
    found = Arguments()
    is_nvcc = any("nvcc" in PureWindowsPath(word).name.lower() for word in words[:2])
    if not is_nvcc:
        # clang allows both without being asked.
        found.options += ["--expt-relaxed-constexpr", "--extended-lambda"]
    options = list(_options(words[1:], folder, windows=windows, lists=is_nvcc))
    passed_on = [value for name, value in options if name == "compiler-options"]
    if is_nvcc:
        passed_on = [word for value in passed_on for word in _words_if_whole(value, windows)]
    # nvcc puts these before its own.
    for name, value in _options(passed_on, folder, windows=windows, lists=False):
        if name in _PREPROCESSOR_OPTIONS or name == "fopenmp":
            _take(found, name, value, folder, windows)
    for name, value in options:
        _take(found, name, value, folder, windows)
    arch, code = (" ".join(value for name, value in options if name == key) for key in ("arch", "code"))
    found.targets += _targets(arch, code)
    return found


def _options(words: Iterable[str], folder: str, *, windows: bool, lists: bool) -> Iterator[tuple[str, str]]:
    """Each option's name and value, with `lists` and files of options taken apart."""
    pending, files_left = deque(words), _MOST_OPTION_FILES
    while pending:
        if pending[0].startswith("-Wp,"):
            pending.extendleft(reversed(pending.popleft().split(",")[1:]))
            continue
        name, value = _next_option(pending, windows)
        items = [value]
        if lists and name in (*_PREPROCESSOR_OPTIONS, "options-file", "compiler-options"):
            items = [re.sub(r'\\([,"])', r"\1", item) for item in _LIST_ITEM.findall(value)]
        for item in (item for item in items if "\0" not in item):
            if name != "options-file":
                yield name, item
            elif (files_left := files_left - 1) >= 0:
                with suppress(Refusal):
                    text = read_text(_path(item, folder, windows)) or ""
                    pending.extendleft(reversed(_words_if_whole(text.removeprefix("\ufeff"), windows)))


def _words_if_whole(text: str, windows: bool) -> list[str]:
    try:
        return split_command(text, windows=windows)
    except ValueError:
        return []


def _next_option(pending: deque[str], windows: bool) -> tuple[str, str]:
    word = pending.popleft()
    if word.startswith("@"):
        return "options-file", word[1:]
    if windows and re.match(r"/(I|D|U|FI|std:|external:I)", word):
        word = "-" + word[1:]
    if not word.startswith("-"):
        return "", ""
    joined = re.fullmatch(r"-(I|D|U|FI|isystem|iquote|external:I|std(?=:))[=:]?(.+)", word, re.DOTALL)
    name, equals, value = (joined[1], "=", joined[2]) if joined else word.lstrip("-").partition("=")
    name = _SYNONYMS.get(name, name)
    if name in _TAKES_A_VALUE and not equals and pending:
        value = pending.popleft()
    return name, value


def _take(found: Arguments, name: str, value: str, folder: str, windows: bool) -> None:
    if (name, value) in _MACROS:
        name, value = "define-macro", _MACROS[name, value]
    if name in _SWITCHES:
        found.options.append(_SWITCHES[name])
    elif name in _VALUED:
        if name == "std":
            year = value.partition("++")[2]
            value = f"c++{_STANDARD_DRAFTS.get(year, year)}"
        if re.fullmatch(_VALUED[name], value):
            found.options.append(f"--{name}={value}")
    elif name == "gencode":
        arch = re.search(r"arch=(\w+)", value)
        found.targets += _targets(arch[1], value.replace(arch[0], "")) if arch else ()
    elif name == "ptxas-options":
        allowed = filter(_ASSEMBLER_OPTION.fullmatch, re.split("[, ]", value))
        found.options += (f"--ptxas-options={option}" for option in allowed)
    elif name == "include-path" and value:
        found.include_dirs.append(_path(value, folder, windows))
    elif name == "system-include" and value:
        found.system_dirs.append(_path(value, folder, windows))
    elif name == "pre-include" and value:
        path = _path(value, folder, windows)
        header = path if os.access(path, os.F_OK) else _path(value, "", windows)
        if not re.search(r'["<>\r\n]', header):
            found.forced_includes.append(header)
    elif name == "define-macro" and DEFINE.fullmatch(value):
        found.defines[re.split("[=(]", value)[0]] = value
    elif name == "undefine-macro":
        found.defines.pop(value, None)


def _path(value: str, folder: str, windows: bool) -> str:
    value = value.strip('"')
    return os.path.normpath(Path(folder, value.replace("\\", "/") if windows else value))


def _targets(arch: str, code: str) -> list[Target]:
    reals = _architectures(code, "sm")
    return [
        Target(real, virtual) for virtual in _architectures(arch, "sm|compute") for real in reals or [virtual]
    ]


def _architectures(text: str, prefixes: str) -> list[str]:
    names = []
    for spelling in re.findall(rf"(?:{prefixes})_\w+", text):
        with suppress(ValueError):
            names.append(architecture(spelling).name)
    return names
