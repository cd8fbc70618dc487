"""Writes files whole or not at all, and shows a rewrite as a patch."""

from __future__ import annotations

import difflib
import errno
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path


def write_atomically(path: str, text: str, *, replacing: str | None = None) -> None:
    """Keeps links, rights, attributes and the owner. Raises OSError, also if the file is not `replacing`."""
    file, content = Path(path).resolve(), text.encode("utf-8", "surrogateescape")
    exists = file.exists()
    if exists and not os.access(file, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    handle, name = tempfile.mkstemp(".tmp", ".warplens-", file.parent)
    os.close(handle)
    draft = Path(name)
    try:
        if not exists:
            # A new file gets the rights that the umask gives.
            draft.unlink()
            draft.touch(exist_ok=False)
        in_place = exists and not _stands_in_for(file, draft)
        old = file.read_bytes() if exists else b""
        _fill(draft, old if in_place else content)
        if replacing is not None and file.read_bytes() != replacing.encode("utf-8", "surrogateescape"):
            raise OSError(errno.EBUSY, "it changed while it was being checked")
        if not in_place:
            draft.replace(file)
            return
        backup = draft.replace(draft.with_suffix(f".{file.name[-100:]}.bak"))
    finally:
        draft.unlink(missing_ok=True)
    _overwrite(file, content, old, backup)


def _stands_in_for(file: Path, draft: Path) -> bool:
    """Gives the draft all that the file has besides its text, and says whether that could be done."""
    status = file.stat()
    # Elsewhere Python can't copy extended attributes and access lists.
    if status.st_nlink > 1 or sys.platform != "linux":
        return False
    try:
        os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(file, draft)
        return _attributes(draft) == _attributes(file)
    except OSError:
        return False


def _attributes(file: Path) -> dict[str, bytes]:
    return {name: os.getxattr(file, name) for name in os.listxattr(file)}


def _overwrite(file: Path, content: bytes, old: bytes, backup: Path) -> None:
    """The backup stays only if the old text could not be put back."""
    try:
        _fill(file, content)
    except BaseException:
        try:
            _fill(file, old)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}; its old text is in {backup}") from error
        backup.unlink()
        raise
    backup.unlink()


def _fill(file: Path, content: bytes) -> None:
    """Cuts the file only at the end, so that the room for its old text is never given up early."""
    with file.open("r+b") as stream:
        stream.write(content)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())


def patch(name: str, before: str, after: str) -> str:
    """As `git apply` and `patch -p1` take it. Only line feeds end a line there."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    label = name.lstrip("/") + ("\t" if " " in name else "")
    lines = difflib.unified_diff(old, new, f"a/{label}", f"b/{label}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
