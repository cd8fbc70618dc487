"""A kernel's resources, and how it was compiled, in words."""

from __future__ import annotations

from warplens.compile.results import KernelCode

NO_SASS = "SASS needs nvdisasm, which comes with the toolkit or the package nvidia-cuda-nvdisasm."
_HOVER_WIDTH = 200
_ARCH_SOURCES = {
    "setting": "set by you",
    "build": "from the build",
    "GPU": "your GPU",
    "default": "the default",
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def size(bytes_: int) -> str:
    return f"{bytes_} B" if bytes_ < 1024 else f"{bytes_ / 1024:.1f}".removesuffix(".0") + " KB"


def resources_line(code: KernelCode, *, brief: bool = False) -> str:
    """Such as `32 registers, 4 KB shared, no spills, 50% occupancy at 64 threads (limited by registers)`.

    The `brief` form leaves out what is zero, and the block size.
    """
    resources, fit = code.resources, code.occupancy
    if not resources or not fit:
        return count(code.ptx.instruction_count, "PTX instruction")
    shared = resources.shared + (code.plan.instance.dynamic_shared or 0)
    parts = [count(resources.registers, "register")]
    if shared or not brief:
        parts.append(f"{size(shared)} shared")
    if resources.spill_stores or not brief:
        parts.append(f"{size(resources.spill_stores)} spilled" if resources.spill_stores else "no spills")
    if resources.stack > resources.spill_stores:
        parts.append(f"{size(resources.stack)} local")
    assumed = "" if code.plan.instance.threads else "an assumed "
    block = "" if brief else f" at {assumed}{fit.threads} threads"
    limit = f" (limited by {' and '.join(fit.limits)})" if fit.fraction < 1 else ""
    return ", ".join([*parts, f"{fit.fraction:.0%} occupancy{block}{limit}"])


def resources_details(code: KernelCode) -> list[str]:
    resources, fit, instance = code.resources, code.occupancy, code.plan.instance
    lines = []
    if resources and fit:
        dynamic = "an unknown amount" if instance.dynamic_shared is None else size(instance.dynamic_shared)
        has_dynamic = instance.dynamic_shared or any(
            ".extern .shared" in line.text for line in code.ptx.lines
        )
        lines += [
            f"Shared memory: {size(resources.shared)} static"
            + (f", {dynamic} dynamic" if has_dynamic else ""),
            f"Spills: {size(resources.spill_stores)} of stores and {size(resources.spill_loads)} of loads; "
            f"{size(resources.stack)} of stack",
            f"Occupancy: {count(fit.blocks, 'block')} on each multiprocessor",
        ]
    sass = f", {code.sass.instruction_count} SASS" if code.sass else ""
    lines.append(f"Instructions: {code.ptx.instruction_count} PTX{sass}")
    errors = [message.text for message in code.messages if message.severity == "error"]
    return [*lines, *(f"The assembler refused it: {error}" for error in errors[:1])]


def target_line(code: KernelCode) -> str:
    """The architecture, where that came from, and the compiler."""
    build = code.plan.build
    if code.arch == build.arch:
        source = _ARCH_SOURCES[build.arch_source]
    elif build.arch_source == "default":
        source = "which this code needs"
    else:
        wanted = "your GPU is" if build.arch_source == "GPU" else "the build has"
        source = f"the oldest that the compiler takes; {wanted} {build.arch}"
    guessed = "; nothing in sight instantiates it, so its template arguments are a guess"
    note = guessed if code.plan.instance.guessed and not code.from_whole_file else ""
    return f"{code.arch} ({source}), {code.compiler}{note}"


def flags_line(code: KernelCode, width: int | None = _HOVER_WIDTH) -> str:
    flags = code.plan.build.describe().replace("`", "'")
    if width and len(flags) > width:
        flags = f"{flags[:width]}..."
    return f"Flags: `{flags}`" if flags else "Flags: none"
