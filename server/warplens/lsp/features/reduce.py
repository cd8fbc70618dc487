"""Writes a kernel out as a file that stands alone."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.compile.plan import Planner
from warplens.compile.reproducer import launch_to_reproduce, reproducer
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.documents import Snapshot
from warplens.lsp.extensions import Command, Target
from warplens.lsp.server import Server
from warplens_rules.analysis.analysis import Analysis


def register(server: Server) -> None:
    compilations = compilations_of(server)

    async def reduce(target: Target) -> None:
        snapshot, key = await compilations.kernel_of(target)
        document = snapshot.document
        chosen = compilations.sessions[document.uri].chosen.get(key)

        def write(analysis: Analysis) -> tuple[str, str]:
            planner = Planner(analysis, document.project)
            kernel = planner.kernels[key]
            launch = launch_to_reproduce(analysis, kernel, planner.plan(key, chosen).instance.arguments)
            return f"{kernel.name}.cu", reproducer(analysis, kernel, launch, planner.build.arch)

        await server.window.show(server.window.write_view(document, *await server.query(document, write)))

    def actions(snapshot: Snapshot, start: int, _end: int) -> Iterator[Command]:
        if kernel := snapshot.kernel_at(start):
            yield Command(f"Reduce {kernel.name} to a file that stands alone", "warplens.reduce")

    server.add_command("warplens.reduce", reduce)
    server.providers.actions.append(actions)
