"""One worker process, here or behind a command prefix, and why it could not be reached."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from warplens.settings.settings import Settings
from warplens.worker.protocol import WorkerCancelled, WorkerUnavailable, decode, encode, version

# Long enough for a short wait in a batch queue.
_START_SECONDS = 120
_END_SECONDS = 2
_POLL_SECONDS = 0.02
_NOISE_BYTES = 2000
_PROMPT = re.compile(r"(password|passphrase|passcode|verification code)[^\n]*: ?\Z", re.IGNORECASE)
_PROMPT_PATIENCE_SECONDS = 1
_LOGIN_REFUSED = re.compile(r"Permission denied \(|a password is required|a terminal is required")
_NOT_INSTALLED = re.compile(
    r"No module named '?warplens|Unknown option: -P|python[^\n]*(not found|No such file|is not recognized)"
)


@dataclass(frozen=True)
class Location:
    """Where workers run. With a `prefix` such as `("ssh", "box")`, `python` has Warplens there."""

    prefix: tuple[str, ...] = ()
    python: str = "python3"
    # The file descriptors that a worker on this machine inherits.
    files: tuple[int, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Location:
        return cls(settings.command_prefix, settings.remote_python)

    @property
    def command(self) -> list[str]:
        # -P keeps the current folder, which a repository fills, off the import path.
        return [
            *self.prefix,
            self.python if self.prefix else sys.executable,
            "-P",
            "-m",
            "warplens.worker.main",
        ]

    def __str__(self) -> str:
        return f"`{shlex.join(self.prefix)}`" if self.prefix else "this machine"


class Connection:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._noise = b""
        self._noise_time = 0.0
        self._scratch: str | None = None
        try:
            self._process = subprocess.Popen(
                location.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=location.files,
                # Away from the repository, so that no program is looked up in it.
                cwd=Path(sys.executable).parent,
                # With no terminal and no dialog, ssh gives up on a password instead of waiting for one.
                start_new_session=True,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
            )
        except OSError as error:
            raise WorkerUnavailable(f"Can't start `{location.command[0]}`: {error.strerror}.") from None
        self._error_reader = threading.Thread(target=self._read, args=(self._process.stderr,), daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._read_replies, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def greet(self, cancelled: Callable[[], bool]) -> None:
        """Waits until the worker is ready, or says why it never will be."""
        kind, hello = self.receive(_START_SECONDS, lambda: cancelled() or self._is_prompting(), "prompt")
        if cancelled():
            raise WorkerCancelled("Cancelled.")
        if kind != "hello":
            raise WorkerUnavailable(self._why_unreachable(kind))
        if hello["version"] != version():
            raise WorkerUnavailable(
                f"Warplens is version {version()} here but {hello['version']} on {self._location}. "
                "Install the same version on both."
            )
        self._scratch = None if self._location.prefix else hello["scratch"]
        self._noise = b""

    def send(self, value: object) -> int:
        """Returns the request's size at once: a stalled connection blocks the writer for good."""
        data = encode("request", value)
        threading.Thread(target=self._write, args=(data,), daemon=True).start()
        return len(data)

    def receive(
        self, seconds: float, interrupted: Callable[[], bool], interruption: str = "cancelled"
    ) -> tuple[str, Any]:
        """The next message, or else `ended`, `timeout` or the `interruption`."""
        deadline = time.monotonic() + seconds
        while not interrupted():
            with contextlib.suppress(queue.Empty):
                return self._messages.get(timeout=_POLL_SECONDS)
            if time.monotonic() > deadline:
                return "timeout", None
        return interruption, None

    def close(self) -> None:
        """Closing stdin ends a worker on any machine; the kill is for a local process that is stuck."""
        threading.Thread(target=self._write, args=(None,), daemon=True).start()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_END_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def last_words(self) -> str:
        """How the process ended and the last line that it printed, to follow a colon."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_END_SECONDS)
        self._error_reader.join(_END_SECONDS)
        status = self._process.returncode or 0
        ending = (signal.strsignal(-status) or "killed").lower() if status < 0 else f"exit status {status}"
        lines = self._printed().strip().splitlines()
        return f"{lines[-1].strip().rstrip('.')} ({ending})" if lines else ending

    def _why_unreachable(self, event: str) -> str:
        where = self._location
        if event == "timeout":
            return f"No worker answered on {where} within {_START_SECONDS} s."
        ending = self.last_words() if event == "ended" else ""
        if event == "prompt" or _LOGIN_REFUSED.search(ending):
            return (
                f"{where} needs a password, which Warplens can't enter. Set up a key (`ssh-copy-id`), or log "
                "in once in a terminal with ssh's ControlMaster on."
            )
        if where.prefix and _NOT_INSTALLED.search(self._printed()):
            return (
                f"Warplens is not installed for `{where.python}` on {where}. Install version {version()} "
                "there, with Python 3.11 or newer, and name that Python in the `remote-python` setting."
            )
        return f"No worker started on {where}: {ending}."

    def _is_prompting(self) -> bool:
        waited = time.monotonic() - self._noise_time
        return waited > _PROMPT_PATIENCE_SECONDS and bool(_PROMPT.search(self._printed()))

    def _printed(self) -> str:
        return self._noise.decode(errors="replace")

    def _write(self, data: bytes | None) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):
            if data is None:
                self._process.stdin.close()
            else:
                self._process.stdin.write(data)
                self._process.stdin.flush()

    def _read_replies(self) -> None:
        self._read(self._process.stdout)
        self._messages.put(("ended", None))

    def _read(self, pipe: object) -> None:
        """Reads by the piece, not by the line, because a prompt has no line end."""
        with cast(BufferedReader, pipe) as stream:
            line = bytearray()
            while piece := stream.read1():
                for part in piece.splitlines(keepends=True):
                    line += part
                    if not line.startswith(b"{") and line.strip():
                        self._noise = (self._noise + part)[-_NOISE_BYTES:]
                        self._noise_time = time.monotonic()
                    if part.endswith(b"\n"):
                        if pipe is self._process.stdout and (message := decode(bytes(line))):
                            self._messages.put(message)
                        line.clear()
