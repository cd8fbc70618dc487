"""Drives compute-sanitizer's four tools, and reads their reports."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from warplens.settings.installation import find_toolkit, on_path
from warplens.worker.channel import report_progress
from warplens.worker.protocol import WorkerError
from warplens.worker.running.job import Fault
from warplens.worker.running.output import Ended, run_capped

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")

_REPORTS_PER_TOOL = 100
_MARK = re.compile(r"^=+ ?", re.MULTILINE)
_FRAME = re.compile(r" at (?:.+?\+)?0x[0-9a-f]+ in (.+):(\d+)|^Device Frame: ?.+ in (.+):(\d+)")
_DETAIL = re.compile(r"by thread \(|Address 0x|Access (to|at) 0x|and is \d")
_NOT_A_REPORT = re.compile(
    r"COMPUTE-SANITIZER|(ERROR|RACECHECK|LEAK) SUMMARY|Target application|Error: process"
)
_CANNOT_RUN = re.compile(r"Error: (.*(?:not supported|Failed to initialize|Unable to|No attachable).*)")


def find_sanitizer(toolkit_setting: str | None) -> str:
    toolkit = find_toolkit(toolkit_setting)
    beside_nvcc = toolkit and shutil.which("compute-sanitizer", path=toolkit.nvcc.parent)
    if found := beside_nvcc or on_path("compute-sanitizer"):
        return str(found)
    raise WorkerError("compute-sanitizer was not found. It comes with the CUDA toolkit; put it on PATH.")


def run_tools(
    sanitizer: str, command: Sequence[str], seconds: float | None = None, folder: Path | None = None
) -> tuple[Ended, list[Fault]]:
    """How the command ended under the first tool, and what all four report."""
    endings = []
    faults: list[Fault] = []
    for tool in TOOLS:
        report_progress(f"Checking with {tool}")
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log")
            options = ["--tool", tool, "--log-file", str(log), "--print-limit", str(_REPORTS_PER_TOOL)]
            options += ["--show-backtrace", "device", "--strip-paths", "no"]
            endings.append(run_capped([sanitizer, *options, *command], seconds, folder))
            text = log.read_text(errors="replace") if log.exists() else endings[-1].output
        if refusal := _CANNOT_RUN.search(text):
            raise WorkerError(f"compute-sanitizer can't run here: {refusal[1].rstrip('.')}.")
        # After a fault, the later tools only stumble over the same one.
        seen = {fault.places[:1] for fault in faults}
        faults += [fault for fault in read_log(tool, text) if fault.places[:1] not in seen]
        if endings[-1].status is None:
            return endings[-1], faults
    return endings[0], faults


def read_log(tool: str, log: str) -> Iterator[Fault]:
    """One fault for each kind of report on each line, with the first report's witness."""
    reports = [_report(lines) for lines in _paragraphs(log)]
    seen = set()
    for title, details, places in reports:
        # A fault fails every later API call too, which says nothing new.
        if not places and any(others for _, _, others in reports):
            continue
        if (key := (title, places[:1])) not in seen:
            seen.add(key)
            message = f"{tool}: {title.removeprefix('Error: ').removeprefix('Warning: ')}{details}."
            yield Fault("sanitizer", message, places, "warning" if title.startswith("Warning") else "error")


def _paragraphs(log: str) -> Iterator[list[str]]:
    for paragraph in re.split(r"\n(?=\S)", _MARK.sub("", log)):
        lines = [line.strip() for line in paragraph.splitlines() if line.strip()]
        if lines and not _NOT_A_REPORT.match(lines[0]):
            yield lines


def _report(lines: list[str]) -> tuple[str, str, tuple[tuple[str, int], ...]]:
    frames = [frame for line in lines if (frame := _FRAME.search(f" {line}" if line[:3] == "at " else line))]
    places = tuple((frame[1] or frame[3], int(frame[2] or frame[4])) for frame in frames)
    title = lines[0].partition(" at ")[0].rstrip(".")
    if "Race reported" in title:
        others = [
            f"{line.split()[1].lower()} on line {place[1]}"
            for line, place in zip(lines, places, strict=False)
        ]
        access = "write" if "Write" in title else "read"
        severity = "Warning: " if title.startswith("Warning") else ""
        return (
            f"{severity}This {access} of shared memory races with the ",
            " and the ".join(others[1:]),
            places,
        )
    details = [line.rstrip(".") for line in lines[1:] if _DETAIL.match(line)]
    return title, "".join(f"{' ' if line[0].islower() else '. '}{line}" for line in details), places
