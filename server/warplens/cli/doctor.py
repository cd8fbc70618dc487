"""`warplens doctor`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from warplens.cli.common import CLEAN, FAILED, add_common_flags, existing, flag_type, overrides
from warplens.cli.text_format import Piece, print_pieces
from warplens.project.build import build_for
from warplens.project.projects import Projects, user_settings_path
from warplens.settings.settings import KEYS, Settings, editor_layer
from warplens.worker.client import Worker
from warplens.worker.connection import Location
from warplens.worker.inventory import TAKE_INVENTORY, InventoryQuery
from warplens.worker.protocol import WorkerError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default=".", metavar="PATH", help="whose settings to show")
    add_common_flags(parser)
    for flag, whose in (("--editor-settings", "your own"), ("--workspace-settings", "a repository's")):
        about = f"{whose} settings in the editor, as it sends them to the server"
        parser.add_argument(flag, type=flag_type(json.loads), metavar="JSON", help=about)


def run(arguments: argparse.Namespace) -> int:
    path = existing(arguments.path)
    layers = [
        editor_layer(arguments.editor_settings, trusted=True),
        editor_layer(arguments.workspace_settings, trusted=False),
        *overrides(arguments),
    ]
    project = Projects(layers, [path] if Path(path).is_dir() else []).of(path)
    settings = project.settings
    locations = dict.fromkeys([Location(python=settings.remote_python), Location.of(settings)])
    machines = [_examine(location, settings) for location in locations]
    build = build_for(project, path).on_gpu(machines[-1]["gpu_arch"])
    report = {
        "version": version("warplens"),
        "machines": machines,
        "project": project.root,
        "user_settings": user_settings_path(),
        "arch": build.arch,
        "arch_source": build.arch_source,
        "flags": build.describe(),
        "settings": {
            key: {"value": getattr(settings, entry.name), "origin": project.origins.get(key)}
            for key, entry in KEYS.items()
        },
        "problems": [*project.problems, *filter(None, [build.problem])],
    }
    if arguments.format == "json":
        print(json.dumps(report, indent=2))
    else:
        print_pieces(_as_text(report))
    return FAILED if report["problems"] or any(machine["error"] for machine in machines) else CLEAN


def _examine(location: Location, settings: Settings) -> dict[str, Any]:
    machine: dict[str, Any] = {"name": str(location), "system": None, "items": [], "gpu_arch": None}
    try:
        with Worker("doctor", location) as worker:
            inventory = worker.call(
                TAKE_INVENTORY, InventoryQuery(settings.toolkit, settings.gpu), timeout=60
            )
    except WorkerError as error:
        return machine | {"error": str(error)}
    return machine | asdict(inventory) | {"error": None}


def _as_text(report: dict[str, Any]) -> Iterator[Piece]:
    yield f"Warplens {report['version']}", "bold"
    yield ". Checks, fixes and CPU runs need nothing below.\n", ""
    for machine in report["machines"]:
        yield f"\nOn {machine['name']}", "bold"
        yield f" ({machine['system']})\n" if machine["system"] else "\n", ""
        if machine["error"]:
            yield f"  {machine['error']}\n", "red"
        for item in machine["items"]:
            yield ("  found    ", "green") if item["found"] else ("  missing  ", "yellow")
            yield f"{item['name']:<19}", "bold"
            yield f"{item['found']}\n" if item["found"] else f"For {item['purpose']}. {item['remedy']}\n", ""
    yield "\nSettings\n", "bold"
    rows = [
        ("project", report["project"]),
        ("user settings", report["user_settings"]),
        ("architecture", f"{report['arch']} ({report['arch_source']})"),
        ("flags", report["flags"] or "none"),
    ]
    for label, value in rows:
        yield f"  {label:<15}{value}\n", ""
    for key, setting in report["settings"].items():
        if setting["origin"]:
            yield f"  {key} = {json.dumps(setting['value'], ensure_ascii=False)}", ""
            yield f"  (from {setting['origin']})\n", "dim"
    for problem in report["problems"]:
        yield "  wrong: ", "red"
        yield f"{problem}\n", ""
