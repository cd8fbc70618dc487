"""A program's kernels and device variables, by the addresses that its host code has for them.

nvcc's code registers them. Without nvcc they are found by their symbols, and NVRTC compiles each kernel.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from warplens.worker.compiling.compiler import demangle
from warplens.worker.compiling.slices import job_for
from warplens.worker.programs.binary import Binary
from warplens.worker.programs.building import Built
from warplens.worker.programs.errors import Code, Failed, Lacking
from warplens.worker.programs.job import CpuProgram
from warplens.worker.programs.memory import Block, Memory
from warplens.worker.programs.process import Verb
from warplens.worker.running.sent_sources import NotCompiled, first_ptx
from warplens_rules.analysis.programs.gpu import SimulatedGpu
from warplens_rules.analysis.programs.kernels import Kernel, Source, find_kernel
from warplens_rules.analysis.programs.memory import Allocation
from warplens_rules.analysis.programs.modules import ProgramModule, linked
from warplens_rules.model.ir import Variable
from warplens_rules.slicing.slice import slice_kernel

_LONGEST_NAME = 1 << 16
_SPACES = frozenset({"__device__", "__constant__", "__managed__"})


def _plain(name: str) -> str:
    return demangle(name) or name


class DeviceCode:
    def __init__(
        self, request: CpuProgram, built: Built, gpu: SimulatedGpu, memory: Memory, binary: Binary
    ) -> None:
        self._request, self._built, self._gpu, self._memory, self._binary = (
            request,
            built,
            gpu,
            memory,
            binary,
        )
        self._texts = [linked(built.modules)] if built.is_relocatable else built.modules
        self._module = cache(self._load)
        # By the host's address: the number of the module, and the address of the name in it.
        self.registered: dict[int, tuple[int, int]] = {}
        self._kernels: dict[int, Kernel] = {}
        # By the module's number, which is 0 for all that are linked, and the name.
        self._variables: dict[tuple[int, str], Block] = {}

    def _load(self, number: int) -> ProgramModule:
        return self._gpu.load(self._texts[number - 1], partial(self._home, number))

    def _home(self, module: int, name: str, size: int) -> tuple[Allocation, bool]:
        key = (module, name if self._texts else _plain(name))
        if is_new := key not in self._variables:
            block = self._variables[key] = self._memory.allocate(size, "variable", ())
            block.allocation.symbol = _plain(name)
            self._gpu.variables.append(block.allocation)
        return self._variables[key].allocation, is_new

    def named(self, name: str, size: int) -> Allocation:
        """The variable that the source calls so."""
        known = next((each for each in self._gpu.variables if each.symbol == name), None)
        return known or self._home(0, name, size)[0]

    def _name_at(self, address: int) -> str:
        """Names lie in the program's file, whose pages are all there."""
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_NAME:
            at = address + len(text)
            text += self._memory.read_all([(at, 1024 - at % 1024)])[0]
        return text.partition(b"\0")[0].decode(errors="replace")

    def variable(self, address: int) -> Block:
        if address in self.registered:
            number, at = self.registered[address]
            if self._module(number).variable(name := self._name_at(at)):
                return self._variables[number, name]
        symbol = None if self._texts else self._binary.symbol_at(address)
        if symbol and symbol.address == address and self.is_declared(_plain(symbol.name)):
            _, is_new = self._home(0, symbol.name, symbol.size)
            block = self._variables[0, _plain(symbol.name)]
            if is_new:
                self._memory.move(Verb.FETCH, [(address, 0, block.offset, 0, block.size, 1)])
            return block
        raise Failed(Code.INVALID_SYMBOL, "it is given no `__device__` or `__constant__` variable")

    def is_declared(self, name: str, spaces: frozenset[str] = _SPACES) -> bool:
        declared = (
            x
            for each in self._gpu.analyses
            for x in each.program.declarations(name.rpartition("::")[2], True)
        )
        return any(
            isinstance(x, Variable) and x.qualified_name == name and x.specifiers & spaces for x in declared
        )

    def share_managed(self) -> None:
        """Without nvcc, a `__managed__` variable is the host's own memory, which kernels then use too."""
        texts = (text for unit in self._request.units for text in (unit.job.source, *unit.job.files.values()))
        if self._texts or not any("__managed__" in text for text in texts):
            return
        for symbol in self._binary.symbols:
            if self.is_declared(name := _plain(symbol.name), frozenset({"__managed__"})):
                block = self._variables[0, name] = self._memory.allocate(
                    symbol.size, "registered", (), symbol.address
                )
                block.allocation.symbol = name
                self._gpu.variables.append(block.allocation)

    def kernel(self, address: int) -> Kernel:
        if address not in self._kernels:
            self._kernels[address] = self._compiled(address) if self._texts else self._from_source(address)
            self._binary.stubs.add(address)
        return self._kernels[address]

    def _compiled(self, address: int) -> Kernel:
        number, name = self.registered.get(address, (0, 0))
        entry = self._name_at(name) if name else ""
        if not entry or entry not in (module := self._module(number)).module.functions:
            raise Failed(Code.INVALID_FUNCTION, "it is given no kernel", "launch-error")
        module.prepare(entry)
        # Two files may each have a kernel of one name.
        analyses = sorted(self._gpu.analyses, key=lambda each: each.path not in module.module.files.values())
        return replace(find_kernel(analyses, _plain(entry)), module=module, entry=entry)

    def _from_source(self, address: int) -> Kernel:
        symbol = self._binary.symbol_at(address)
        if symbol and symbol.address != address:
            return self.kernel(symbol.address)
        homes = [path for path, _ in self._binary.places([address + 1])] if self._request.units[1:] else []
        analyses = sorted(self._gpu.analyses, key=lambda each: each.path not in homes)
        kernel = find_kernel(analyses, _plain(symbol.name)) if symbol else None
        if kernel is None or kernel.source is None:
            raise Failed(Code.INVALID_FUNCTION, "it is given no kernel", "launch-error")
        try:
            return self._with_ptx(kernel, kernel.source)
        except NotCompiled as reason:
            if kernel.runnable_source is None:
                raise Lacking(f"a way to run `{kernel.name}` without nvcc: {reason}") from None
            return kernel

    def _with_ptx(self, kernel: Kernel, source: Source) -> Kernel:
        program = source.analysis.program
        flags = self._request.units[self._gpu.analyses.index(source.analysis)].job.flags
        piece = slice_kernel(program, source.function, source.template_arguments, marked=True)
        ptx, _ = first_ptx([job_for(piece, program, flags)])
        module = self._gpu.load(ptx.text, partial(self._home, 0))
        module.prepare(ptx.entry)
        return replace(kernel, module=module, entry=ptx.entry)
