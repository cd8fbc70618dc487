"""`warplens debug`."""

from __future__ import annotations

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An editor starts this, and speaks the Debug Adapter Protocol to it."


def run(arguments: argparse.Namespace) -> int:
    from warplens.debug.adapter import serve

    return serve()
