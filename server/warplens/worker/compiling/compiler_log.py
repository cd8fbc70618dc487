"""Reads what NVRTC, nvcc, the host's preprocessor and ptxas print."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from warplens.worker.compiling.job import Compiled, CompilerMessage, Resources
from warplens_rules.model.architectures import ARCHITECTURES
from warplens_rules.syntax.line_directive import read_path

_SEVERITY = r"(?P<severity>(?:catastrophic |fatal |internal )?error|warning|fatal)"
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<path>\S.*?)\((?P<line>\d+)\): {_SEVERITY}(?: #[\w-]+| C\d+)?: (?P<text>.*)",
        rf"(?P<path>\S.*?):(?P<line>\d+):(?:\d+:)? {_SEVERITY}: (?P<text>.*)",
        rf"ptxas .*, line (?P<ptx_line>\d+); {_SEVERITY} *: (?P<text>.*)",
        rf"(?:(?:ptxas|nvcc|nvrtc|cc1plus|<command-line>):? )?{_SEVERITY} *: (?P<text>.*)",
    )
]
_MISSING = re.compile(
    r"""cannot open source file "(.+?)"|^(.+): No such file or directory|open include file: '(.+?)'"""
)
_INCLUDED_FROM = re.compile(r"(?:In file included| +) from (.+?):(\d+)[:,\d]*$")
_INSTANTIATED = re.compile(r" at line (\d+)(?: of (.+?))? *$")
_NEEDS_TARGET = re.compile(r"requires \.target (sm_\d+)")
_NEEDS_NEWER = re.compile(r"not supported (on \.target|for this GPU arch)|cluster|only supported .*compute_9")
_SUMMARIES = ("Ptx assembly aborted", "Compilation terminated")
_HOST_COMPILER = re.compile(
    r"host_config\.h.*unsupported (?:GNU|clang|Microsoft Visual Studio) version!(?P<limit>[^!\n]*)"
    r"|^nvcc fatal *: (?:Failed to preprocess host compiler|Cannot find compiler|Host compiler targets)",
    re.MULTILINE,
)
_MOST_MESSAGES = 100


def read_messages(log: str, ptx: str = "") -> tuple[CompilerMessage, ...]:
    """`ptx` is what ptxas was given, to lead its messages back to the source."""
    if refusal := _HOST_COMPILER.search(log):
        limit = f" ({refusal['limit'].strip()})" if refusal["limit"] else ""
        text = (
            f"nvcc can't work with this machine's default host compiler{limit}. Set the environment variable "
            "`NVCC_CCBIN` to one that it supports; a build's `-ccbin` is never run."
        )
        return (CompilerMessage("error", text, is_about_host_compiler=True),)
    messages: list[CompilerMessage] = []
    included: list[tuple[str, int]] = []
    continues = False
    for line in log.splitlines():
        if match := _INCLUDED_FROM.match(line):
            included.append((_path(match[1]), int(match[2])))
        elif match := next(filter(None, (pattern.match(line) for pattern in _PATTERNS)), None):
            continues = not match["text"].startswith(_SUMMARIES)
            if continues:
                messages.append(_message(match.groupdict(), tuple(included), ptx))
            included.clear()
        elif messages and line.startswith(" " * 10) and (match := _INSTANTIATED.search(line)):
            last = messages[-1]
            if path := (_path(match[2]) if match[2] else last.path):
                messages[-1] = replace(last, context=(*last.context, (path, int(match[1]))))
        elif continues and re.match(r" {12}(argument|operand|object) types? (are|is):", line):
            messages[-1] = replace(messages[-1], text=f"{messages[-1].text}; {line.strip()}")
    unique = sorted(dict.fromkeys(messages), key=lambda message: message.severity != "error")
    return tuple(unique[:_MOST_MESSAGES])


def _message(parts: dict[str, str], context: tuple[tuple[str, int], ...], ptx: str) -> CompilerMessage:
    path, line = (_path(parts["path"]), int(parts["line"])) if "path" in parts else (None, 1)
    if "ptx_line" in parts and (places := _places_of_ptx_line(ptx, int(parts["ptx_line"]))):
        (path, line), context = places[0], tuple(places[1:])
    missing = _MISSING.search(parts["text"])
    return CompilerMessage(
        severity="warning" if parts["severity"].lower() == "warning" else "error",
        text=parts["text"].strip(),
        path=path,
        line=line,
        missing_header=missing[missing.lastindex or 0] if missing else None,
        context=context,
    )


def _path(spelled: str) -> str:
    return os.path.normpath(read_path(spelled))


def _places_of_ptx_line(ptx: str, number: int) -> list[tuple[str, int]]:
    """The source line of an instruction, then that of the call that it was inlined at."""
    files = dict(re.findall(r'^\s*\.file\s+(\d+) "(.*)"', ptx, re.MULTILINE))
    for line in reversed(ptx.split("\n", number)[:number]):
        if places := re.findall(r"(?:^\s*\.loc|inlined_at)\s+(\d+) (\d+)", line):
            return [(_path(files[file]), int(at)) for file, at in places if file in files]
    return []


def read_resources(log: str) -> dict[str, Resources]:
    """From `ptxas -v`, by mangled kernel name."""
    resources = {}
    for section in log.split("Compiling entry function '")[1:]:
        name = section.partition("'")[0]
        frame = section.partition(f"Function properties for {name}")[2]

        def count(what: str, text: str = section) -> int:
            match = re.search(rf"(\d+) {what}", text)
            return int(match[1]) if match else 0

        if "Used " in section:
            resources[name] = Resources(
                registers=count("registers"),
                shared=count("bytes smem"),
                stack=max(count("bytes stack frame", frame), count("bytes cumulative stack size")),
                spill_stores=count("bytes spill stores", frame),
                spill_loads=count("bytes spill loads", frame),
                barriers=count("barriers"),
            )
    return resources


def newer_architecture(compiled: Compiled) -> str | None:
    """The target that the errors ask for."""
    errors = "\n".join(error.text for error in compiled.errors)
    named = [name for name in _NEEDS_TARGET.findall(errors) if name in ARCHITECTURES]
    needed = max((ARCHITECTURES[name].number for name in named), default=0)
    if re.search(r"tcgen05|block.scale", errors):
        return "sm_100a" if "tcgen05" in errors else "sm_120a"
    if _NEEDS_NEWER.search(errors):
        needed = max(needed, 90)
    return f"sm_{needed}{'a' * (needed >= 90)}" if needed else None
