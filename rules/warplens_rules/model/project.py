"""The project's files: which one an include means, who includes a file, and where a name occurs."""

from __future__ import annotations

import os
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from warplens_rules.model.indexed_file import FileSearch, IndexedFile
from warplens_rules.syntax.limits import Refusal

# In a hurry, a search reads this many files that are not indexed yet.
_FILES_NEARBY = 96
_SEPARATOR = re.compile(r"[/\\]")
_THIRD_PARTY = re.compile(
    r"(?:^|/)(?:cutlass|cute|cub|thrust|Eigen|boost|pybind11|nlohmann|gtest|gmock|glm|fmt|spdlog|ATen|c10|nvtx3"
    r"|cuda/std|opencv2|GL|GLFW|EGL|KHR|vulkan|rapidjson|catch2|cudnn_frontend)/"
    r"|(?:^|/)(?:json\.hpp|stb_\w+\.h|catch\.hpp|doctest\.h|httplib\.h|miniaudio\.h|dr_wav\.h|tiny_obj_loader\.h"
    r"|glad\.h|glew\.h|glext\.h|cxxopts\.hpp|CLI11\.hpp|cudnn_frontend\.h)$"
)
_SYSTEM = re.compile(
    r"[^.]*$|(?:sys|linux|bits|arpa|netinet|torch|cuda|crt|hip|cooperative_groups|CL)/"
    r"|(?:assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|math|memory|malloc|setjmp|signal|std\w+"
    r"|string|strings|time|wchar|unistd|fcntl|dirent|dlfcn|getopt|glob|pthread|sched|semaphore|omp|mpi|windows|io"
    r"|error|features|endian|alloca|direct|process|\w*intrin|Python|nccl|nvml|nvrtc|nvToolsExt\w*|npp\w*|nvjpeg"
    r"|cuda|cuda_(?:runtime\w*|fp\d+|bf16|profiler_api|\w+_interop|pipeline\w*|awbarrier\w*|occupancy|texture_types)"
    r"|cuda(?:GL|Profiler|Typedefs)|cu(?:blas|dnn|fft|rand|solver|sparse|tensor|pti)(?:_v2|_api|Lt|Xt|Dn|Sp|_kernel)?"
    r"|cuComplex|cooperative_groups|mma|math_constants|math_functions|device_\w+_parameters|device_functions"
    r"|(?:vector|driver|builtin|texture|surface|library)_(?:types|functions)|sm_\d+_\w+)\.h$"
)


class Reader(Protocol):
    """The only way to files. Paths are absolute.

    One whose files may have several paths also has `identity(path)`, which is equal for those.
    """

    def read(self, path: str) -> str | None:
        """None when there is no such regular file. Cheap while the file is unchanged. Raises `Refusal`."""

    def files(self) -> Sequence[str]:
        """All C, C++ and CUDA sources and headers of the project, sorted."""


def _folder_of(path: str) -> str:
    return os.path.split(path)[0]


def name_of(path: str) -> str:
    return os.path.split(path)[1]


def _joined(folder: str, name: str) -> str:
    return os.path.normpath(folder + os.sep + name if name[:1] != "/" and name[1:2] != ":" else name)


@lru_cache(maxsize=8192)
def nearness(origin: str, path: str) -> tuple[int, int, str]:
    """Sorts paths by how much of their folder they share with `origin`, and then by depth."""
    here, there = _SEPARATOR.split(origin)[:-1], _SEPARATOR.split(path)[:-1]
    shared = next(
        (i for i, (a, b) in enumerate(zip(here, there, strict=False)) if a != b), min(len(here), len(there))
    )
    return -shared, len(there), path


class Project:
    """`refresh` starts each request: until the next one, a file is read once."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._identity: Callable[[str], str] = getattr(reader, "identity", str)
        self._texts: dict[str, str | None] = {}
        self._resolved: dict[tuple[str, str, tuple[str, ...]], str | None] = {}
        self._listed: Sequence[str] | None = None
        self._indexed: Sequence[str] = ()
        self._by_name: dict[str, list[str]] = {}
        self._by_folder: dict[str, list[str]] = {}
        self._by_header: dict[str, list[str]] | None = None
        self._entries: dict[str, IndexedFile] = {}
        self._current: FileSearch | None = None
        self._typing = False
        # The file that a user is waiting for. Searches then keep to what is at hand.
        self.hurried_for: str | None = None
        self.was_cut_short = False
        # Whether no file will change any more, so that all that was read stands.
        self.is_frozen = False

    def refresh(self, path: str | None = None) -> None:
        """While `path` is being typed in, the index is trusted for the files that are not read anyway."""
        if self.is_frozen:
            return
        self._texts, self._resolved, self._listed, self._typing = {}, {}, None, False
        self._current = None
        if path is not None:
            before = self._entries.get(path)
            with suppress(Refusal):
                self.read(path)
            self._typing = before not in (None, self.entry(path))

    def read(self, path: str) -> str | None:
        if path not in self._texts:
            self._texts[path] = self.reader.read(path)
        return self._texts[path]

    def files(self) -> Sequence[str]:
        if self._listed is None:
            self._listed = self.reader.files()
            if self._listed is not self._indexed and self._listed != self._indexed:
                self._indexed, self._by_header = self._listed[:], None
                self._by_name, self._by_folder = {}, {}
                for path in self._listed:
                    folder, name = os.path.split(path)
                    self._by_name.setdefault(name, []).append(path)
                    self._by_folder.setdefault(folder, []).append(path)
                self._entries = {path: self._entries[path] for path in self._listed if path in self._entries}
        return self._listed

    def neighbours(self, path: str) -> list[str]:
        """The files in the folder of `path` and in the two above."""
        self.files()
        parent = _folder_of(_folder_of(path))
        folders = dict.fromkeys((_folder_of(path), parent, _folder_of(parent)))
        return [other for folder in folders for other in self._by_folder.get(folder, ())]

    def resolve(self, includer: str, header: str, include_dirs: tuple[str, ...]) -> str | None:
        """The file to read for `header`, which is spelled with its quotes or angle brackets."""
        key = (_folder_of(includer), header, include_dirs)
        if key not in self._resolved:
            self._resolved[key] = self._search(includer, header, include_dirs)
        return self._resolved[key]

    def resolver(
        self, known: Iterable[str], include_dirs: tuple[str, ...]
    ) -> Callable[[str, str], str | None]:
        """Resolves the includes of one unit, in which a file keeps the first path that it is reached by."""
        spellings: dict[str, str] = {}

        def spelled(path: str) -> str:
            return spellings.setdefault(self._identity(path), path)

        def resolve(includer: str, header: str) -> str | None:
            path = self.resolve(includer, header, include_dirs)
            return path and spelled(path)

        for path in known:
            spelled(path)
        return resolve

    def _search(self, includer: str, header: str, include_dirs: tuple[str, ...]) -> str | None:
        name = header[1:-1].replace("\\", "/")
        system = _SYSTEM.match(name) is not None
        if "\0" in name or _THIRD_PARTY.search(name) or (system and header[0] == "<"):
            return None
        folders = (_folder_of(includer), *include_dirs) if header[0] == '"' else include_dirs
        for path in (_joined(folder, name) for folder in folders):
            if self._exists(path):
                return path
        if system:
            return None
        self.files()
        tail = os.sep + os.path.normpath(re.sub(r"^(?:\.\.?/)+", "", name))
        matches = [path for path in self._by_name.get(name_of(tail), ()) if path.endswith(tail)]
        return min(matches, key=lambda path: nearness(includer, path), default=None)

    def _exists(self, path: str) -> bool:
        try:
            return self.read(path) is not None
        except Refusal:
            # Reading it as part of the unit will give the refusal, at the include.
            return True

    def entry(self, path: str) -> IndexedFile:
        known = self._entries.get(path)
        if known and (self._typing or self.hurried_for) and path not in self._texts:
            return known
        try:
            text = self.read(path) or ""
        except Refusal:
            text = ""
        if known and known.text == text:
            return known
        entry = self._entries[path] = IndexedFile(text)
        self._current = None
        if not known or known.headers != entry.headers:
            self._by_header = None
        return entry

    def includes(self, includer: str, path: str, include_dirs: tuple[str, ...]) -> bool:
        """Whether `includer` has an include of `path`, under any conditions."""
        ends = (name_of(path) + '"', name_of(path) + ">")
        headers = [header for header in self.entry(includer).headers if header.endswith(ends)]
        found = filter(None, (self.resolve(includer, each, include_dirs) for each in headers))
        return includer != path and any(self._identity(each) == self._identity(path) for each in found)

    def _searched(self) -> FileSearch:
        if self._current is None:
            paths = self.files() if self.hurried_for is None else self._at_hand(self.hurried_for)
            self._current = FileSearch([(path, self.entry(path)) for path in paths])
        return self._current

    def _at_hand(self, origin: str) -> Sequence[str]:
        """The files that are indexed already, and those next to `origin` in the listing."""
        files = self.files()
        start = max(min(bisect(files, origin) - _FILES_NEARBY // 2, len(files) - _FILES_NEARBY), 0)
        nearby = {*files[start : start + _FILES_NEARBY], *self.neighbours(origin)[:_FILES_NEARBY]}
        found = [path for path in files if path in self._entries or path in nearby]
        self.was_cut_short |= len(found) < len(files)
        return found

    def including(self, name: str) -> list[str]:
        """The files with an include of some file of that name."""
        entries = self._searched().files
        if self._by_header is None:
            self._by_header = {}
            for other, entry in entries:
                for header in entry.headers:
                    self._by_header.setdefault(_SEPARATOR.split(header[1:-1])[-1], []).append(other)
        return self._by_header.get(name, [])

    def includers(self, path: str, include_dirs: tuple[str, ...] = ()) -> set[str]:
        found: set[str] = set()
        pending = [path]
        while pending:
            target = pending.pop()
            possible = set(self.including(name_of(target))) - found
            fresh = {other for other in possible if self.includes(other, target, include_dirs)}
            found |= fresh
            pending += fresh
        return found - {path}

    def mentioning(self, name: str, line: str | None = None) -> list[str]:
        """The files that hold the word `name`; with `line`, only on a line that matches that pattern."""
        return self._searched().mentioning(name, line)

    def index(self) -> Iterator[None]:
        """Reads what a hurried search left out, and yields after each file."""
        self.refresh()
        for path in self.files():
            self.entry(path).take_fingerprint()
            yield
        self.was_cut_short = False
