"""Runs the host function that an `expect` names: natively, where it can do nothing but compute."""

from __future__ import annotations

import signal
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from warplens.worker.channel import report_progress
from warplens.worker.compiling.prelude import C_HEADERS, Needs, includes
from warplens.worker.programs.binary import Binary
from warplens.worker.programs.building import NATIVE, Builder
from warplens.worker.programs.job import ReferenceCall, ReferenceOutcome, Stopped
from warplens.worker.running.job import Fault
from warplens_rules.syntax.line_directive import line_directive

_MOST_PIECES = 65
_HEADER = struct.Struct(f"q32qqq{_MOST_PIECES}q")
_HOST_HEADERS = ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "cuComplex.h", "math_constants.h")
# For the libraries, and the guards around the buffers.
_SPARE_BYTES = 512 << 20
_NO_JAIL = 70


def call_reference(request: ReferenceCall) -> ReferenceOutcome:
    if sys.platform != "linux" or len(request.pieces) > _MOST_PIECES:
        return ReferenceOutcome(
            fault=Fault("unavailable", f"That takes Linux, and at most {_MOST_PIECES - 1} parameters.")
        )
    job = request.job
    needs = Needs(job.source, job.headers or ())
    headers = [x for x in job.headers or () if x in C_HEADERS or x in needs.standard]
    headers += [x for x in needs.toolkit if x in _HOST_HEADERS]
    caller = f"int main() {{ return warplens_reference::run(&{job.kernels[0]}); }}\n"
    source = (
        includes(headers)
        + (NATIVE / "reference.h").read_text("utf-8")
        + job.source
        + line_directive(1, "caller")
        + caller
    )
    options = tuple(
        each for each in job.flags.options if each not in ("--std=c++03", "--std=c++11", "--std=c++14")
    )
    report_progress("Compiling")
    with tempfile.TemporaryDirectory() as name:
        try:
            builder = Builder(job.flags, Path(name), uses_nvcc=False)
            jail, program = builder.build_jailed(
                replace(job, source=source, flags=replace(job.flags, options=options))
            )
            return _called(request, jail, program)
        except Stopped as stopped:
            return ReferenceOutcome(fault=stopped.faults[0])


def _called(request: ReferenceCall, jail: Path, program: Path) -> ReferenceOutcome:
    sizes = [*map(len, request.pieces)]
    header = _HEADER.pack(*[0] * 33, request.calls, len(sizes), *sizes, *[0] * (_MOST_PIECES - len(sizes)))
    with tempfile.TemporaryFile() as file:
        file.writelines([header, *request.pieces])
        file.flush()
        command = [str(jail), str(program), str(request.memory_bytes + _SPARE_BYTES)]
        try:
            done = subprocess.run(
                command,
                stdin=file,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=request.seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Stopped(
                Fault("timeout", f"It did not finish in {request.seconds:g} s; `run-timeout` sets the limit.")
            ) from None
        file.seek(0)
        ending, *frames = _HEADER.unpack(file.read(_HEADER.size))[:33]
        if ending == 1:
            return ReferenceOutcome(tuple(file.read(size) for size in sizes))
    if done.returncode == _NO_JAIL:
        raise Stopped(
            Fault(
                "unavailable",
                "This system has no seccomp filters, which keep it from doing more than compute.",
            )
        )
    if not ending:
        raise Stopped(Fault("fault", f"It ended the process, with status {done.returncode}."))
    places = Binary(program, request.files).places(frames)
    what = (
        "goes through a bad address, as past the end of a buffer, or aborts"
        if ending == -signal.SIGSEGV
        else "crashes"
    )
    raise Stopped(Fault("fault", f"It {what}.", places))
