"""Compiles with the toolkit: through pycuda where that imports, else by calling nvcc."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from warplens.settings.installation import Toolkit
from warplens.worker.compiling.compiler import Output, demangle
from warplens.worker.compiling.job import CompileJob, Flags
from warplens.worker.compiling.prelude import Needs, host_prelude
from warplens.worker.compiling.stage import Stage, staged
from warplens_rules.model.architectures import architecture


class Nvcc:
    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit
        self.version = toolkit.version
        self.name = f"nvcc {toolkit.version[0]}.{toolkit.version[1]}"

    def header_folders(self, job: CompileJob) -> Sequence[str | Path]:
        include = self._toolkit.include
        system = ["/usr/local/include", "/usr/include"]
        return [*job.flags.include_dirs, include, include / "cccl", *job.flags.library_dirs, *system]

    def prelude(self, job: CompileJob, needs: Needs, others: Sequence[str] | None) -> str:
        # The bindings in <torch/extension.h> take most of a minute, and no kernel uses them.
        lighter = ["torch/types.h" if header == "torch/extension.h" else header for header in others or ()]
        return host_prelude(needs, lighter)

    def compile(self, job: CompileJob, prelude: str) -> Output:
        # Taking a kernel's address instantiates it, and leaves its mangled name in the PTX.
        uses = "".join(
            f'\n#line 1 "instantiation"\n__device__ void *warplens_kernel_{number} = (void *){name};\n'
            for number, name in enumerate(job.kernels)
        )
        with staged(replace(job, source=job.source + uses), prelude) as stage:
            kept, rules = stage.folder / "kept", stage.folder / "inputs.d"
            kept.mkdir()
            options = [
                *stage.arguments,
                "--keep",
                f"--keep-dir={kept}",
                "-MD",
                "-MF",
                str(rules),
                "-Xptxas=-v",
            ]
            if job.headers is not None:
                options += [o for o in ("--expt-relaxed-constexpr", "--extended-lambda") if o not in options]
            target, arch = "ptx" if job.output == "ptx" else "cubin", job.flags.arch
            if virtual := self._virtual_arch(job.flags):
                options += [f"--gpu-code={arch}"] if target == "cubin" else []
                arch = virtual.replace("sm_", "compute_")
            product, log = self._run(stage, options, arch, target)
            ptx_file = next(kept.glob("*.ptx"), None)
            ptx = product if target == "ptx" else ptx_file.read_bytes() if ptx_file else None
            text = stage.restore_paths((ptx or b"").decode("utf-8", "surrogateescape"))
            return Output(
                succeeded=product is not None,
                log=stage.restore_paths(log),
                ptx=text,
                cubin=product if product and target == "cubin" else b"",
                names=_names(job, text),
                inputs=prerequisites(rules, stage) if rules.is_file() else (),
            )

    def _virtual_arch(self, flags: Flags) -> str | None:
        """The build's, while it still suits the compiler and the architecture that was settled on."""
        if flags.virtual_arch is None:
            return None
        virtual, real = architecture(flags.virtual_arch), architecture(flags.arch)
        fits = {"a": virtual.name == real.name, "f": virtual.number // 10 == real.number // 10}
        suits = virtual.number <= real.number and fits.get(virtual.name[-1], True)
        return virtual.name if suits and virtual.compiles_with(self.version) else None

    def _run(self, stage: Stage, options: list[str], arch: str, target: str) -> tuple[bytes | None, str]:
        """The PTX or cubin, or None, and all that nvcc printed."""
        product = stage.folder / f"product.{target}"
        done = subprocess.run(
            [stage.nvcc, f"--{target}", "-arch", arch, *options, "-o", product.name, stage.source.name],
            cwd=stage.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        log = done.stdout.decode("utf-8", "surrogateescape")
        return product.read_bytes() if done.returncode == 0 else None, log


class Pycuda(Nvcc):
    def __init__(self, toolkit: Toolkit) -> None:
        super().__init__(toolkit)
        self.name += " through pycuda"

    def _run(self, stage: Stage, options: list[str], arch: str, target: str) -> tuple[bytes | None, str]:
        from pycuda.compiler import compile as compile_source
        from pycuda.driver import CompileError

        # pycuda leaves its own folder behind after an error, so that folder goes inside ours.
        outer, tempfile.tempdir = tempfile.tempdir, str(stage.folder)
        try:
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                product = compile_source(
                    # It writes the text in the locale's encoding, which the user's bytes may not survive.
                    f'#include "{stage.source}"\n',
                    nvcc=stage.nvcc,
                    options=options,
                    no_extern_c=True,
                    arch=arch,
                    cache_dir=False,
                    target=target,
                )
            return product, "\n".join(str(warning.message) for warning in said)
        except CompileError as error:
            return None, f"{error.stdout or ''}\n{error.stderr or ''}"
        finally:
            tempfile.tempdir = outer


def toolkit_compiler(toolkit: Toolkit) -> Nvcc:
    return Pycuda(toolkit) if _pycuda_imports() else Nvcc(toolkit)


@cache
def _pycuda_imports() -> bool:
    try:
        import pycuda.compiler
        import pycuda.driver
    except ImportError:
        return False
    return hasattr(pycuda.driver, "CompileError")


def _names(job: CompileJob, ptx: str) -> dict[str, str]:
    found = dict(re.findall(r"warplens_kernel_(\d+) = (?:generic\()?([\w$]+)", ptx))
    names = {name: found[str(number)] for number, name in enumerate(job.kernels) if str(number) in found}
    for mangled in re.findall(
        r"^(?:\.visible )?\.(?:const|global)\b.* \.[a-z]\d+ ([\w$]+)", ptx, re.MULTILINE
    ):
        name = demangle(mangled) or mangled
        if name in job.symbols:
            names[name] = mangled
    return names


def prerequisites(rules: Path, stage: Stage) -> tuple[str, ...]:
    """Those in a Makefile rule, but for the files of the stage itself."""
    words = re.findall(r"(?:\\ |\S)+", os.fsdecode(rules.read_bytes()))
    paths = (os.path.realpath(word.replace("\\ ", " ")) for word in words if Path(word).is_absolute())
    folder = stage.folder.resolve()
    return tuple(
        dict.fromkeys(
            path for path in paths if Path(path).is_file() and not Path(path).is_relative_to(folder)
        )
    )
