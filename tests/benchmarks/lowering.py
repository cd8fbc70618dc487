"""Reports the share of a folder's functions that lower with no damage and nothing unsupported.

Usage: python tests/benchmarks/lowering.py [--list] FOLDER...
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from warplens_rules.model import ir
from warplens_rules.model.workspace import Workspace
from warplens_rules.syntax.limits import Refusal

SUFFIXES = {".cu", ".cuh", ".h", ".hpp", ".hh", ".inl", ".c", ".cc", ".cpp", ".cxx"}
TARGET = 0.98


class FolderReader:
    def __init__(self, folder):
        paths = (path for path in folder.rglob("*") if path.suffix in SUFFIXES and path.is_file())
        self._files = sorted(map(str, paths))
        self._texts = {}

    def files(self):
        return self._files

    def read(self, path):
        if path not in self._texts:
            file = Path(path)
            self._texts[path] = (
                file.read_bytes().decode("utf-8", "surrogateescape") if file.is_file() else None
            )
        return self._texts[path]


def flaw(function):
    """Why a function does not count as lowered, with the node to blame."""
    if function.body.damaged:
        return "damaged", function
    return next(((node.what, node) for node in function.walk() if isinstance(node, ir.Unsupported)), None)


def measure(folder, listing):
    reader = FolderReader(folder)
    workspace = Workspace(reader)
    total, lowered, seen = Counter(), Counter(), set()
    for path in reader.files():
        if not path.endswith((".cu", ".cuh")):
            continue
        try:
            program = workspace.program(path)
        except Refusal as refusal:
            print(f"  refused: {refusal}")
            continue
        for function in dict.fromkeys([*program.functions(device=True), *program.functions()]):
            span = program.span(function.name_at)
            if (span, function.name) in seen:
                continue
            seen.add((span, function.name))
            kind = "kernels" if function.is_kernel else "device" if function.runs_on_device else "host"
            found = flaw(function)
            total[kind] += 1
            lowered[kind] += found is None
            if found and listing:
                where = program.span(found[1])
                line = program.lines(where.path).position(where.start)[0] + 1
                print(f"  {where.path}:{line}: {kind}: {function.name}: {found[0]}")
    return total, lowered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="name each function that falls short")
    options = parser.parse_args()
    kernels = good = 0
    for folder in options.folders:
        started = time.process_time()
        total, lowered = measure(folder.resolve(), options.list)
        shares = ", ".join(f"{kind} {lowered[kind]}/{total[kind]}" for kind in ("kernels", "device", "host"))
        print(f"{folder.name}: {shares} in {time.process_time() - started:.1f} s")
        kernels, good = kernels + total["kernels"], good + lowered["kernels"]
    share = good / kernels if kernels else 1
    print(f"{share:.1%} of {kernels} kernels lower; the target is {TARGET:.0%}")
    return share < TARGET


if __name__ == "__main__":
    raise SystemExit(main())
