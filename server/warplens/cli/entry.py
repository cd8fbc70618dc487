"""Picks the subcommand. Its module, `_NAME.py`, has `configure(parser)` and `run(arguments) -> int`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from warplens.cli.common import BAD_USAGE, UsageError
from warplens_rules.syntax.limits import Refusal

_COMMANDS = {
    "check": "find GPU bugs in files or folders, and fix them",
    "ptx": "show the PTX or SASS of a kernel or of one line",
    "run": "run a kernel on the GPU or the CPU",
    "reduce": "cut a file down to one kernel that stands alone",
    "explain": "describe a rule, or list them all",
    "doctor": "say what was found, what is missing and how to get it",
    "debug": "run the debug adapter on standard input and output",
    "serve": "run the language server on standard input and output",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line and returns its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    # OpenBLAS starts a thread per core when numpy loads, and nothing here multiplies matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    parser = _parser(words)
    # What follows `--` is the program's, and argparse would take it for more files.
    end = words.index("--") if "--" in words and "--program" in words[: words.index("--")] else len(words)
    arguments = parser.parse_args(words[:end], argparse.Namespace(program_arguments=words[end + 1 :]))
    if arguments.version:
        from importlib.metadata import version

        print(f"warplens {version('warplens')}")
        return 0
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return BAD_USAGE
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except (UsageError, Refusal) as error:
        print(f"warplens: {error}", file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has left; without this Python fails again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:
        import traceback

        # Python's own status would be 1, which stands for findings.
        print(
            f"{traceback.format_exc()}warplens: internal error, which is a bug in Warplens", file=sys.stderr
        )
        return BAD_USAGE
    return status


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="warplens", description="Finds GPU bugs in CUDA C++, shows PTX and runs kernels."
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command pays for its imports.
        if name == chosen:
            module = import_module(f"warplens.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser
