import os
from pathlib import Path

import pytest

from tests.support.cli import write
from warplens.project.files import DiskReader, read_text, sources_under
from warplens_rules.syntax.limits import MAX_FILE_SIZE, Refusal


def listed(folder):
    return sorted(Path(path).relative_to(folder).as_posix() for path in sources_under(str(folder)))


def test_the_listing_follows_gitignore(tmp_path):
    sources = ["a.cu", "x.gen.cu", "build/b.cu", "src/keep.gen.cu", "src/drop.gen.cu", "src/top.h", "top.h"]
    write(tmp_path, dict.fromkeys([*sources, ".hidden/c.cu", "env/d.cu", "env/pyvenv.cfg", "notes.txt"], ""))
    write(tmp_path, {".gitignore": "build/\r\n*.gen.cu\r\n/top.h\r\nbad\\\r\n", "src/.gitignore": "!keep.*"})
    (tmp_path / ".git").mkdir()
    assert listed(tmp_path) == ["a.cu", "src/keep.gen.cu", "src/top.h"]
    assert listed(tmp_path / "src") == ["keep.gen.cu", "top.h"]
    assert listed(tmp_path / "build") == ["b.cu"]


def test_a_link_cycle_is_not_followed(tmp_path):
    write(tmp_path, {"a.cu": ""})
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.cu").symlink_to(tmp_path / "self.cu")
    assert listed(tmp_path) == ["a.cu"]


def test_text_is_reread_only_when_it_changed(tmp_path):
    write(tmp_path, {"a.cu": b"// caf\xe9\r\n"})
    reader, path = DiskReader(str(tmp_path)), str(tmp_path / "a.cu")
    assert reader.read(path) is reader.read(path)
    assert reader.read(path).encode("utf-8", "surrogateescape") == b"// caf\xe9\r\n"
    write(tmp_path, {"a.cu": "new"})
    assert reader.read(path) == "new"
    reader.overlays = {path: "unsaved"}
    assert reader.read(path) == "unsaved"


@pytest.mark.parametrize("name", ["missing.h", "", "a\0b", "x" * 5000])
def test_what_is_no_file_reads_as_none(tmp_path, name):
    assert read_text(f"{tmp_path}/{name}") is None


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_being_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.h")
    with pytest.raises(Refusal, match="not a regular file"):
        read_text(str(tmp_path / "pipe.h"))


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "big.cu").open("wb") as file:
        file.truncate(MAX_FILE_SIZE + 1)
    with pytest.raises(Refusal, match="larger than the limit"):
        read_text(str(tmp_path / "big.cu"))


def test_gitignore_patterns_need_no_plain_text(tmp_path):
    write(tmp_path, dict.fromkeys(["a1.cu", "ab.cu", "#b.cu", "x/y/z/c.cu", "x/d.h", "e.h", "f g.cu"], ""))
    write(tmp_path, {".gitignore": "a[0-9].cu\n\\#b.cu\nx/**/c.cu  \n?.?\n!/e.h\nf\\ g.cu\n"})
    assert listed(tmp_path) == ["ab.cu", "e.h"]
