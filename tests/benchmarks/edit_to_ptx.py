"""Times an edit to its PTX in a hover, over the wire, beside `nvcc -ptx` on the same files in the same run.

Usage: python -m tests.benchmarks.edit_to_ptx [--edits N] [-I DIR]... FILE...

`-I` folders go to nvcc only: Warplens gets no configuration. "Warm" is the median over edits of the file's
first kernel. "Cold" is from opening the file in a new server, with no cache, to that kernel's PTX. The exit
status is 1 when the median of the warm ratios is under 5.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.lsp import Editor
from warplens.project.checker import Checker
from warplens.project.projects import Projects
from warplens.settings.installation import find_toolkit

TARGET = 5
POLL_SECONDS = 0.01
PATIENCE = 300


def versions(path):
    """The project's root, and a function that puts a numbered instruction into the first kernel."""
    project = Projects().of(str(path))
    analysis = Checker(project).analyse(str(path), sweep=False)
    text, site = analysis.text(str(path)), analysis.span(analysis.kernels[0].body.block).start + 1
    return (
        project.root,
        lambda number: f'{text[:site]}\nasm volatile("nanosleep.u32 {number};");{text[site:]}',
    )


async def seconds_to_ptx(editor, path, number):
    began = time.perf_counter()
    async with asyncio.timeout(PATIENCE):
        while f"nanosleep.u32 {number};" not in await editor.hover(path, "nanosleep"):
            await asyncio.sleep(POLL_SECONDS)
    return time.perf_counter() - began


async def time_warplens(path, root, version, edits):
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"WARPLENS_CACHE": cache, "WARPLENS_CONFIG": f"{cache}/none.toml"}
        editor = await Editor.start(root, settings={"background-compile": True, "arch": "sm_80"}, env=env)
        editor.open(path)
        editor.change(path, version(0))
        times = [await seconds_to_ptx(editor, path, 0)]
        for number in range(1, edits + 1):
            await editor.idle()
            editor.change(path, version(number))
            times.append(await seconds_to_ptx(editor, path, number))
        await editor.stop()
    return times[0], median(times[1:])


def time_nvcc(path, includes):
    command = [
        find_toolkit(None).nvcc,
        "-ptx",
        "-arch=sm_80",
        "-lineinfo",
        "--extended-lambda",
        "-o",
        os.devnull,
    ]
    began = time.perf_counter()
    subprocess.run([*command, *(f"-I{folder}" for folder in includes), path], check=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("-I", dest="includes", action="append", default=[])
    parser.add_argument("--edits", type=int, default=7)
    arguments = parser.parse_args()
    ratios = []
    print(f"{'file':28} {'nvcc ms':>8} {'cold ms':>8} {'warm ms':>8} {'cold':>6} {'warm':>6}")
    for path in (file.absolute() for file in arguments.files):
        cold, warm = asyncio.run(time_warplens(path, *versions(path), arguments.edits))
        nvcc = median(time_nvcc(path, arguments.includes) for _ in range(3))
        ratios.append((nvcc / cold, nvcc / warm))
        times = " ".join(f"{seconds * 1000:8.0f}" for seconds in (nvcc, cold, warm))
        print(f"{path.name:28} {times} {nvcc / cold:5.1f}x {nvcc / warm:5.1f}x", flush=True)
    cold, warm = (median(column) for column in zip(*ratios, strict=True))
    print(f"median: {warm:.1f} times as fast as nvcc when warm, {cold:.1f} times when cold")
    sys.exit(warm < TARGET)


if __name__ == "__main__":
    main()
