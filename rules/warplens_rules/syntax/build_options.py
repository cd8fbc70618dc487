"""What a build tells the preprocessor."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class BuildOptions:
    """`defines` are spelled as after `-D`: `A` or `A=1`."""

    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    # The virtual architecture, which sets `__CUDA_ARCH__`, and the others that the build compiles for.
    arch: str = "sm_80"
    other_archs: tuple[str, ...] = ()
    # Read before the first line of the main file.
    forced_includes: tuple[str, ...] = ()
    # In nvcc's long spelling. Some define macros.
    compiler_options: tuple[str, ...] = ()
    toolkit: tuple[int, int] = (13, 0)
    # Whether the host compiler is Microsoft's, whose `long` has 4 bytes on the device too.
    windows: bool = False
