"""Keeps compilers' results on disk, up to a fixed size, for as long as their headers stay the same."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from warplens.project.projects import cache_folder
from warplens.worker.compiling.job import Compiled, CompileJob
from warplens.worker.protocol import converter, version


class ResultCache:
    """A cache that can't be read or written is only slower."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        # Trimming reads the whole folder, so it waits until enough was written. The first write trims.
        self._untrimmed = limit

    def get(self, job: CompileJob, compiler: str) -> Compiled | None:
        file = self._file(job, compiler)
        with contextlib.suppress(OSError, ValueError, zlib.error):
            stamps, compiled = json.loads(zlib.decompress(file.read_bytes()))
            if stamps == _stamps(stamps):
                os.utime(file)
                return converter().structure(compiled, Compiled)
        return None

    def put(self, job: CompileJob, compiler: str, compiled: Compiled, inputs: Iterable[str]) -> None:
        if not self._limit:
            return
        file = self._file(job, compiler)
        with contextlib.suppress(OSError):
            data = zlib.compress(json.dumps([_stamps(inputs), converter().unstructure(compiled)]).encode(), 1)
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = file.with_suffix(f".{os.getpid()}")
            partial.write_bytes(data)
            partial.replace(file)
            self._untrimmed += len(data)
            if self._untrimmed > self._limit // 16:
                self._trim()

    def _trim(self) -> None:
        self._untrimmed = total = 0
        files = [(file.stat(), file) for file in self._folder.iterdir()]
        for status, file in sorted(files, key=lambda entry: -entry[0].st_mtime_ns):
            total += status.st_size
            if total > self._limit - self._limit // 16:
                file.unlink(missing_ok=True)

    def _file(self, job: CompileJob, compiler: str) -> Path:
        key = json.dumps([version(), compiler, converter().unstructure(job)])
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


@cache
def result_cache(limit: int) -> ResultCache:
    return ResultCache(cache_folder() / "compiled", limit)


def _stamps(paths: Iterable[str]) -> dict[str, list[int]]:
    statuses = {path: Path(path).stat() for path in paths}
    return {path: [status.st_mtime_ns, status.st_size] for path, status in statuses.items()}
