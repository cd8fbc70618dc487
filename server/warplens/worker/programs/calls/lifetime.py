"""How a program starts, and how it ends: by `exit`, or by a signal."""

from __future__ import annotations

import re
import signal

from warplens.worker.programs.runtime import Int, Runtime, answers

_FIRST_PAGES = 1 << 16


@answers("start")
def _start(rt: Runtime, address: int) -> None:
    rt.binary.start = address
    rt.code.share_managed()


@answers("exit", always=True)
def _exit(rt: Runtime) -> None:
    rt.exit = rt.call


@answers("signal", always=True)
def _signal(rt: Runtime, number: Int, address: int, refused_bytes: int, has_address: Int) -> None:
    """Returns only if the access may be tried again."""
    is_access = number in (signal.SIGSEGV, signal.SIGBUS) and has_address
    if is_access and (block := rt.memory.near(address)):
        offset, memory = address - block.address, block.allocation
        if block.freed:
            raise rt.stop(
                "fault",
                f"The host uses {rt.described(block)}, which were freed on {rt.binary.where(block.freed)}.",
            )
        if not memory.is_on_host:
            advice = "The host can reach it only with `cudaMemcpy`, and free it only with `cudaFree`."
            raise rt.stop(
                "fault", f"The host uses device memory: byte {offset} of {rt.described(block)}. {advice}"
            )
        if not rt.streams.admit(memory, offset):
            raise rt.stop("out-of-bounds", f"The host uses byte {offset} of {rt.described(block)}.")
        return
    printed = rt.process.tail.decode(errors="replace")
    if refused_bytes and (is_access or "bad_alloc" in printed):
        limit = f"the {rt.request.memory_bytes >> 20} MiB that the `run-memory-mb` setting allows"
        raise rt.stop(
            "out-of-memory", f"The host code has asked for {refused_bytes} bytes, which is past {limit}."
        )
    if number == signal.SIGABRT and (assertion := re.search(r"Assertion [`'](.*)' failed\.\s*\Z", printed)):
        raise rt.stop("assert", f"The host code fails the assertion `{assertion[1]}`.")
    if number == signal.SIGABRT and (
        thrown := re.search(r"after throwing an instance of '(.*)'\n(?: *what\(\): *(.*))?\s*\Z", printed)
    ):
        raise rt.stop(
            "fault",
            f"Nothing catches the `{thrown[1]}` that is thrown here"
            + (f": {thrown[2].rstrip('.')}." if thrown[2] else "."),
        )
    what = (signal.strsignal(number) or "a signal").lower()
    if is_access:
        what += ", through a null pointer" if address < _FIRST_PAGES else f", at the address {address:#x}"
    raise rt.stop("fault", f"The host code crashes: {what}.")
