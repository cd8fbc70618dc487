"""A worker's line back to its client."""

from __future__ import annotations

import os
import threading
from typing import BinaryIO

from warplens.worker.protocol import encode

_lock = threading.Lock()
_replies: BinaryIO | None = None


def take_over_stdio() -> None:
    """Keeps stdout for replies: what libraries, kernels and children print goes to stderr instead."""
    global _replies
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def send(kind: str, value: object = None) -> None:
    if _replies:
        with _lock:
            _replies.write(encode(kind, value))
            _replies.flush()


def report_output(text: str) -> None:
    """For handlers: hands on what a program has printed."""
    send("output", text)


def report_progress(text: str) -> None:
    """For handlers: tells the caller what is under way, and starts the request's time limit afresh."""
    send("progress", text)
