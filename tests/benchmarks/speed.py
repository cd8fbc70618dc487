"""Times Warplens beside clangd and nvcc, in one run, and beside itself on larger input. For Linux.

Usage: python tests/benchmarks/speed.py --clangd PROGRAM [--check FOLDER] [-I DIR]... FILE...

`-I` folders go to clangd and nvcc only: Warplens gets no configuration. The exit status is 1 when a target
is missed. PROGRAM must be clangd itself, whose memory is read: its wheel has it in `clangd/data/bin`.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from timed_client import TimedClient

import warplens as server
import warplens_rules
from warplens.project.projects import Projects
from warplens.settings.installation import find_toolkit
from warplens_rules.model.workspace import Workspace

WARPLENS = [sys.executable, "-m", "warplens"]
MEASURES = ("clangd", "hover", "check", "tenfold", "edits", "workspace")


class Subject:
    """A real file, and the places in it where edits plant a bug."""

    def __init__(self, path):
        self.path = path.absolute()
        project = Projects().of(str(self.path))
        program = Workspace(project.reader).program(str(self.path))
        self.root, self.text = project.root, program.text(str(self.path))
        self.names = {function.name for function in program.functions(path=str(self.path))}
        bodies = (program.span(kernel.body.block) for kernel in program.kernels)
        self.sites = [body.start + 1 for body in bodies if body.path == program.path and not body.from_macro]
        if not self.sites:
            sys.exit(f"{path} has no kernel")

    def planted(self, count, text=None):
        """The text with a new out-of-bounds store, in each kernel in turn, and the store's line."""
        text, site = text or self.text, self.sites[count % len(self.sites)]
        bug = f"\n__shared__ int planted[4];\nplanted[{count + 4}] = threadIdx.x;\n"
        return text[:site] + bug + text[site:], text.count("\n", 0, site) + 2

    def renamed(self, number):
        """The file with new names for its functions, so that no cache mistakes it for the original."""
        names = "|".join(re.escape(name) for name in self.names if name.isidentifier())
        return re.sub(rf"\b({names})\b", rf"\1_{number}", self.text)

    def tenfold(self):
        copies = (re.sub(r"(?m)^\s*#\s*include.*", "", self.renamed(number)) for number in range(9))
        return self.text + "".join(f"\nnamespace copy{i} {{\n{copy}\n}}\n" for i, copy in enumerate(copies))


@contextmanager
def warplens(root, **settings):
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"WARPLENS_CACHE": cache, "WARPLENS_CONFIG": f"{cache}/none.toml"}
        with TimedClient([*WARPLENS, "serve"], root, settings, env) as client:
            client.settle = lambda: client.request("warplens/idle", {})
            yield client


@contextmanager
def clangd(root, arguments):
    cuda = find_toolkit(None).nvcc.parent.parent
    flags = ["-xcuda", f"--cuda-path={cuda}", "--cuda-gpu-arch=sm_80", "-std=c++17"]
    flags += ["-Wno-unknown-cuda-version", "-isystem", f"{cuda}/include/cccl", *arguments.includes]
    with TimedClient(
        [arguments.clangd, "--background-index=false"], root, {"fallbackFlags": flags}
    ) as client:
        client.settle = lambda: None
        yield client


def session(client, subject, edits, text=None, path=None):
    """Opens the file and edits it. Each edit's first diagnostics must hold its bug."""
    client.open(path or subject.path, text or subject.text)
    opening, diagnostics = client.diagnostics()
    times, missed = [], 0
    for count in range(edits):
        client.settle()
        edited, line = subject.planted(count, text)
        client.change(edited)
        seconds, found = client.diagnostics()
        times.append(seconds)
        missed += not any(
            each["range"]["start"]["line"] == line and "bounds" in str(each.get("code")) for each in found
        )
    client.settle()
    return {
        "start-up": client.start_up * 1000,
        "open": opening * 1000,
        "edit": median(times) * 1000,
        "memory": client.megabytes(),
        "missed": missed,
        "errors": sum(each.get("severity") == 1 for each in diagnostics),
    }


def against_clangd(subjects, arguments):
    ratios, missed = {"start-up": [], "open": [], "edit": [], "memory": []}, 0
    print(f"{'Warplens / clangd':<26}" + "".join(f"{name:>16}" for name in ratios) + "   (ms, MB)")
    for subject in subjects:
        with warplens(subject.root) as client:
            ours = session(client, subject, arguments.edits)
        with clangd(subject.root, arguments) as client:
            theirs = session(client, subject, arguments.edits)
        missed += ours["missed"]
        cells = "".join(f"{f'{ours[name]:.0f} / {theirs[name]:.0f}':>16}" for name in ratios)
        notes = f"bugs missed {ours['missed']} / {theirs['missed']}; clangd's errors {theirs['errors']}"
        print(f"{subject.path.name:<26}{cells}   {notes}", flush=True)
        for name, values in ratios.items():
            values.append(ours[name] / theirs[name])
    yield "open to first diagnostics, of clangd's", median(ratios["open"]), 0.25
    yield "edit to diagnostics, of clangd's", median(ratios["edit"]), 0.5
    yield "memory, of clangd's", median(ratios["memory"]), 0.5
    yield "planted bugs that the timed diagnostics lack", missed, 0


def hovers(subjects, arguments):
    """From each edit until its diagnostics come. The save before it starts a compile of the whole file."""
    worst = []
    for subject in subjects:
        with warplens(subject.root) as client:
            client.open(subject.path, subject.text)
            client.diagnostics()
            times = []
            for count in range(40):
                edited, line = subject.planted(count)
                client.save()
                client.change(edited)
                times.append(client.hover(line + 2, 8))
                while not client.has_pushed():
                    time.sleep(0.01)
                    times.append(client.hover(line + 2, 8))
                client.diagnostics()
        worst.append(quantiles(times, n=20)[-1] * 1000)
        print(f"{subject.path.name:<26}{len(times)} hovers, p95 {worst[-1]:.1f} ms, most {max(times):.3f} s")
    yield "hover under load, p95 in ms", median(worst), 50


def against_nvcc(_, arguments):
    files, cores = sorted(arguments.check.rglob("*.cu")), len(os.sched_getaffinity(0))

    def check(*flags):
        began = time.perf_counter()
        checked = subprocess.run(
            [*WARPLENS, "check", *flags, arguments.check], capture_output=True, check=False
        )
        assert checked.returncode < 2, checked.stderr
        return time.perf_counter() - began

    def compiles(file):
        command = [
            find_toolkit(None).nvcc,
            "-ptx",
            "-arch=sm_80",
            *arguments.includes,
            file,
            "-o",
            os.devnull,
        ]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    # A machine's pace drifts, so the short side is timed on both sides of the long one.
    quick = check("--quick")
    began = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        compiled = sum(pool.map(compiles, files))
    theirs = time.perf_counter() - began
    quick, whole = median([quick, check("--quick")]), check()
    print(f"{cores} cores: check {whole:.1f} s, and {quick:.1f} s with --quick")
    print(f"nvcc {theirs:.1f} s, and {compiled} of {len(files)} compile")
    yield "check --quick, of nvcc's time", quick / theirs, 0.1
    yield "check, of nvcc's time", whole / theirs, 0.5


def tenfold(subjects, arguments):
    opens = []
    for subject in subjects:
        with warplens(subject.root, background_compile=False) as client:
            small = session(client, subject, arguments.edits)
        with warplens(subject.root, background_compile=False) as client:
            large = session(client, subject, arguments.edits, subject.tenfold())
        opens.append(large["open"] / small["open"])
        cells = "; ".join(f"{name} {small[name]:.0f} to {large[name]:.0f} ms" for name in ("open", "edit"))
        print(f"{subject.path.name:<26}{cells}", flush=True)
    yield "opening a file ten times the size, of the original's", median(opens), 10


def many_edits(subjects, _):
    subject, sizes = subjects[0], []
    with warplens(subject.root) as client:
        client.open(subject.path, subject.text)
        for count in range(1, 5001):
            client.change(subject.planted(count)[0])
            client.diagnostics()
            if count % 100 == 0:
                client.settle()
            if count % 500 == 0:
                sizes.append(client.megabytes())
                print(f"{subject.path.name}: {sizes[-1]:.0f} MB after {count} edits", flush=True)
    yield "memory after 5,000 edits, of that after 1,000", sizes[-1] / sizes[1], 1.1


def large_workspace(subjects, arguments):
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        alone, crowded = Path(folder, "alone"), Path(folder, "crowded")
        for root in (alone, crowded):
            (root / ".git").mkdir(parents=True)
        for number in range(2000):
            file = crowded / f"part{number // 40}" / f"file{number}.cu"
            file.parent.mkdir(exist_ok=True)
            file.write_text(subjects[number % len(subjects)].renamed(number), errors="surrogateescape")
        for subject in subjects:
            results = []
            for root in (alone, crowded):
                path = Path(shutil.copy(subject.path, root))
                with warplens(root, background_compile=False) as client:
                    results.append(session(client, subject, arguments.edits, path=path))
                path.unlink()
            ratios.append(results[1]["open"] / results[0]["open"])
            cells = (
                f"{name} {results[0][name]:.0f} to {results[1][name]:.0f}"
                for name in ("open", "edit", "memory")
            )
            print(f"{subject.path.name:<26}{'; '.join(cells)}   (ms, MB)", flush=True)
    yield "opening among 2,000 files, of opening alone", median(ratios), 1.25


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--clangd", default="clangd")
    parser.add_argument("--check", type=Path, metavar="FOLDER", help="for `warplens check` against nvcc")
    parser.add_argument(
        "-I", dest="includes", action="append", default=[], type=lambda d: f"-I{Path(d).absolute()}"
    )
    parser.add_argument("--edits", type=int, default=9, help="timed edits per file")
    parser.add_argument("--only", action="append", choices=MEASURES)
    arguments = parser.parse_args()
    # pip compiles what it installs. An editable install may lack bytecode, and compile at each start.
    for package in (server, warplens_rules):
        compileall.compile_dir(package.__path__[0], quiet=1)
    subjects = [Subject(path) for path in arguments.files]
    runs = (against_clangd, hovers, against_nvcc, tenfold, many_edits, large_workspace)
    results = []
    for name, run in zip(MEASURES, runs, strict=True):
        if name in (arguments.only or MEASURES) and (name != "check" or arguments.check):
            print(f"\n== {name}", flush=True)
            results += run(subjects, arguments)
    print()
    for what, figure, target in results:
        print(f"{what:<56}{figure:>8.3g}   target {target:<6}{'met' if figure <= target else 'MISSED'}")
    return any(figure > target for _, figure, target in results)


if __name__ == "__main__":
    sys.exit(main())
