"""What the caller chooses about an analysis."""

from __future__ import annotations

from dataclasses import dataclass

from warplens_rules.model.api import Api
from warplens_rules.model.run_request import Shape


@dataclass(frozen=True)
class Options:
    arch: str = "sm_80"
    # The shape for kernels with no launch in sight.
    block: Shape | None = None
    grid: Shape | None = None
    # The toolkit in use, as (major, minor).
    toolkit: tuple[int, int] = (13, 0)
    # False when none is installed, and the version is assumed.
    has_toolkit: bool = True
    # Whether to sweep over sampled inputs: always in the CLI, and in the server when idle.
    sweep: bool = True
    # Whether to ask the solver, and to run small launches exactly. It needs `sweep`.
    solves: bool = False
    # The API of the user's own toolkit, in place of the table that comes with Warplens.
    api: Api | None = None
    # Whether to look for the edits that mend no finding, which only an editor shows.
    offers: bool = True
