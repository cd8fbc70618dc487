"""The runtime's error codes."""

from __future__ import annotations

import ctypes
from enum import IntEnum
from functools import cache

from warplens.settings.installation import wheel_folder


class Code(IntEnum):
    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INVALID_CONFIGURATION = 9
    INVALID_PITCH = 12
    INVALID_SYMBOL = 13
    INVALID_DIRECTION = 21
    MISSING_CONFIGURATION = 52
    INVALID_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_HANDLE = 400
    ILLEGAL_STATE = 401
    ASSERT = 710
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    LAUNCH_FAILURE = 719
    COOPERATIVE_TOO_LARGE = 720
    CAPTURE_UNSUPPORTED = 900
    INVALID_CLUSTER = 912


class Failed(Exception):
    """The call returns `code`, and the program goes on. `why` is a clause.

    With a `status`, it is the run's fault unless the program asks for the error and then ends well.
    """

    def __init__(self, code: Code, why: str, status: str = "") -> None:
        self.code, self.why, self.status = code, why, status


class Lacking(Exception):
    """`str()` names what a run on the CPU does not have."""


@cache
def error_text(function: str, code: int) -> bytes:
    """What `cudaGetErrorName` or `cudaGetErrorString` says. NVIDIA's own need no driver."""
    wheel = wheel_folder()
    library = next(wheel.glob("lib/libcudart.so.*"), None) if wheel else None
    if library is None:
        return b"error %d" % code
    ask = ctypes.CDLL(str(library))[function]
    ask.restype = ctypes.c_char_p
    return bytes(ask(code))
