"""Keeps the server small, and the collector out of a keystroke's way."""

from __future__ import annotations

import ctypes
import gc
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Around the imports. What is left of them lives for ever, so the collector need never scan it."""
    gc.set_threshold(20_000, 1000, 1000)
    yield
    # attrs leaves 5 MB of drafts and source text behind.
    linecache.clearcache()
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def give_back() -> None:
    """glibc keeps what each thread has freed, tens of megabytes after a compile, until it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
