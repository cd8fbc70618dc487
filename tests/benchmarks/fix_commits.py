"""Scores `warplens check` on real bugs, each as it stood just before the commit that fixed it.

    python -m tests.benchmarks.fix_commits LIST.json CLONES

CLONES holds a git clone of each repository as OWNER+NAME. Its files are only read. An entry of the list
gives the `repo`, the `fix`, the project's folder (`root`), the `path` to check and the bug's `lines`.

A bug is named when a finding stands on one of its lines, and the fix leaves fewer findings of that rule.
It is found when that finding is also an error or a warning of the bug category.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".inl", ".c", ".cc", ".cpp")
# These stand on so many lines that one may lie on a bug by chance.
GENERAL_ADVICE = {"unchecked-call", "unchecked-launch", "hardcoded-block-size", "removed-api"}
SECONDS = 120


def check_out(clone, revision, root, folder):
    git = ["git", "-C", clone / "repo" if (clone / "repo").is_dir() else clone]
    listed = subprocess.check_output([*git, "ls-tree", "-rz", revision, "--", root or "."], text=True)
    rows = [
        row.split("\t", 1) for row in listed.split("\0") if row.startswith("100") and row.endswith(SUFFIXES)
    ]
    wanted = "".join(f"{about.split()[2]}\n" for about, _ in rows).encode()
    blobs = io.BytesIO(subprocess.check_output([*git, "cat-file", "--batch"], input=wanted))
    for _, name in rows:
        size = blobs.readline().split()[-1]
        if size != b"missing" and ".." not in Path(name).parts:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(blobs.read(int(size) + 1)[:-1])
    (folder / "warplens.toml").touch()


def findings(clones, bug, revision):
    with tempfile.TemporaryDirectory() as folder:
        check_out(clones / bug["repo"].replace("/", "+"), revision, bug["root"], Path(folder))
        command = [sys.executable, "-m", "warplens", "check", "-j1", "--format", "json", "--", bug["path"]]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=SECONDS, check=False)
        except subprocess.TimeoutExpired:
            print(f"no answer in {SECONDS} s for {bug['repo']} {revision}", file=sys.stderr)
            return []
    found = json.loads(done.stdout)["findings"]
    return [
        each for each in found if each["category"] != "performance" and each["rule"] not in GENERAL_ADVICE
    ]


def outcome(clones, bug):
    before = findings(clones, bug, bug["fix"] + "^")
    placed = [each for each in before if each["line"] in bug["lines"]]
    after = findings(clones, bug, bug["fix"]) if placed else []
    fewer = Counter(each["rule"] for each in before) - Counter(each["rule"] for each in after)
    mended = [each for each in placed if each["rule"] in fewer]
    if any(each["category"] == "bug" and each["severity"] in ("error", "warning") for each in mended):
        return "found"
    return "named" if mended else "missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("list", type=Path)
    parser.add_argument("clones", type=Path)
    arguments = parser.parse_args()
    bugs, counts = json.loads(arguments.list.read_text(encoding="utf-8")), Counter()
    absent = {bug["repo"] for bug in bugs if not (arguments.clones / bug["repo"].replace("/", "+")).is_dir()}
    if absent:
        parser.error(f"there is no clone of {', '.join(sorted(absent))}")
    for bug in bugs:
        counts[result := outcome(arguments.clones, bug)] += 1
        print(f"{result:<7}{bug['repo']} {bug['fix'][:8]}: {bug['why']}", flush=True)
    print(f"Of {len(bugs)} bugs, {counts['found']} are found and {counts['found'] + counts['named']} named.")


if __name__ == "__main__":
    main()
