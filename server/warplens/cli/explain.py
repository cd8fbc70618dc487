"""`warplens explain`."""

from __future__ import annotations

import argparse
import json
import sys

from warplens.cli.common import CLEAN, UsageError
from warplens.settings.selection import categories, expand, manual, summary


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rule", nargs="?", default="all", metavar="RULE", help="a rule, or a category to list"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="the output's format")


def run(arguments: argparse.Namespace) -> int:
    try:
        names = sorted(expand([arguments.rule]), key=lambda name: (categories()[name], name))
    except ValueError as error:
        raise UsageError(error) from error
    pages = [
        {"rule": name, "category": categories()[name], "summary": summary(name), "manual": manual(name)}
        for name in names
    ]
    is_one = arguments.rule in names
    if arguments.format == "json":
        print(json.dumps(pages[0] if is_one else {"rules": pages}, indent=2))
    elif is_one:
        _print_markdown("# {rule} ({category})\n\n{manual}".format_map(pages[0]))
    else:
        for page in pages:
            print("{rule:<26}{category:<13}{summary}".format_map(page))
    return CLEAN


def _print_markdown(text: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(text, code_theme="ansi_dark"))
    else:
        print(text, end="")
