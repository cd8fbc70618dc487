import os
import subprocess

import pytest

from tests.support.cli import findings, warplens, write
from tests.support.sources import NARROWING, REMOVED
from warplens.cli.rewriting import write_atomically

UNTIDY = b"\xef\xbb\xbf// caf\xe9 \xc4\xe3\x0c\r\n" + REMOVED.replace("\n", "\r\n").encode().rstrip()
# The successor's name would be just as wrong here.
UNCURABLE = "__global__ void k() { cudaThreadSynchronize(); }\n"
MENDED = UNTIDY.replace(b"cudaThread", b"cudaDevice")


def test_fix_changes_no_other_byte_and_keeps_links_and_rights(tmp_path):
    write(tmp_path, {"real/a.cu": UNTIDY})
    (tmp_path / "real" / "a.cu").chmod(0o750)
    (tmp_path / "link.cu").symlink_to("real/a.cu")
    done = warplens(tmp_path, "check", "--fix", "link.cu")
    assert (done.returncode, "Applied 1 fix in 1 file" in done.stdout) == (0, True)
    assert (tmp_path / "link.cu").is_symlink()
    [file] = (tmp_path / "real").iterdir()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (MENDED, 0o750)


def test_fix_takes_only_the_selected_rules(tmp_path):
    write(tmp_path, {"a.cu": REMOVED + NARROWING})
    warplens(tmp_path, "check", "--fix", "--unsafe-fixes", "--select", "removed-api")
    assert [finding["rule"] for finding in findings(tmp_path)] == ["narrowing-accumulator"]


def test_diff_writes_nothing_and_git_applies_it(tmp_path):
    write(tmp_path, {"my file.cu": UNTIDY})
    done = warplens(tmp_path, "check", "--diff", "--fix")
    assert ((tmp_path / "my file.cu").read_bytes(), done.returncode) == (UNTIDY, 1)
    patch = done.stdout.encode("utf-8", "surrogateescape")
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "my file.cu").read_bytes() == MENDED


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    write(tmp_path, {"a.cu": "newer"})
    with pytest.raises(OSError, match="changed"):
        write_atomically(str(tmp_path / "a.cu"), "fixed", replacing="older")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["newer"]


def test_fix_keeps_hard_links(tmp_path):
    write(tmp_path, {"a.cu": UNTIDY})
    for name in ("b.cu", "copy.txt"):
        (tmp_path / name).hardlink_to(tmp_path / "a.cu")
    assert warplens(tmp_path, "check", "--fix").returncode == 0
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [MENDED] * 3
    assert (tmp_path / "a.cu").stat().st_nlink == 3


def test_writing_keeps_extended_attributes_and_renews_the_time(tmp_path):
    file = tmp_path / "a.cu"
    file.write_text("old")
    os.utime(file, (0, 0))
    try:
        os.setxattr(file, "user.origin", b"here")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    write_atomically(str(file), "new")
    assert (file.read_text(), os.getxattr(file, "user.origin")) == ("new", b"here")
    assert file.stat().st_mtime > 0


@pytest.mark.parametrize("links", [0, 1])
def test_a_write_that_fails_halfway_loses_nothing(tmp_path, links):
    resource = pytest.importorskip("resource")
    write(tmp_path, {"a.cu": "old"})
    if links:
        (tmp_path / "b.cu").hardlink_to(tmp_path / "a.cu")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_atomically(str(tmp_path / "a.cu"), "new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"] * (1 + links)


def test_fix_follows_no_link_out_of_the_checked_folder(tmp_path):
    write(tmp_path, {"outside/a.cu": UNTIDY, "project/b.cu": UNTIDY})
    (tmp_path / "project" / "a.cu").symlink_to("../outside/a.cu")
    for names in ((), ("a.cu", "b.cu")):
        done = warplens(tmp_path / "project", "check", "--fix", *names)
        assert "outside the checked folder" in done.stderr
        assert (tmp_path / "outside" / "a.cu").read_bytes() == UNTIDY
        assert (tmp_path / "project" / "b.cu").read_bytes() == MENDED


def test_a_fix_that_fails_its_trial_is_neither_listed_nor_written(tmp_path):
    write(tmp_path, {"a.cu": UNCURABLE})
    assert [finding["fixes"] for finding in findings(tmp_path)] == [[]]
    warplens(tmp_path, "check", "--fix", "--unsafe-fixes")
    assert (tmp_path / "a.cu").read_text() == UNCURABLE
