"""Refuses what is not CUDA C++. Read as such, it would get no findings, or fixes that break it."""

from __future__ import annotations

import re
from pathlib import PurePath

from warplens.project.files import SOURCE_SUFFIXES
from warplens_rules.model.program import Program
from warplens_rules.syntax.limits import Refusal

_SUFFIXES = {
    "HIP": ".hip",
    "OpenCL": ".cl .clh",
    "Metal": ".metal",
    "a shader": ".glsl .comp .hlsl .wgsl .slang",
    "a notebook": ".ipynb",
    "Python": ".py .pyx .pyi",
    "Julia": ".jl",
    "Fortran": ".cuf .f .f90 .f95 .f03",
    "Rust": ".rs",
    "Go": ".go",
    "Java": ".java",
    "C#": ".cs",
    "MATLAB or Objective-C": ".m .mm",
    "PTX": ".ptx",
    "a document": ".md .rst .html .tex",
}
_LANGUAGES = {suffix: language for language, listed in _SUFFIXES.items() for suffix in listed.split()}
# A search of a folder names these when they hold kernels, and scripts too when it finds nothing else.
SCRIPT_SUFFIXES = (".py", ".jl")
GPU_SUFFIXES = (".hip", ".ipynb", ".cl", ".cuf", ".metal")
_KERNELS = re.compile(r"__global__|<<<|\bkernel\s+void|\(global\)|@cuda\b|@triton\.jit")
_CPP_SUFFIXES = (*SOURCE_SUFFIXES, ".c++", ".h++", ".ipp", ".tpp", ".tcc", ".txx", ".cuinl")
_CUDA_WORD = re.compile(r"__global__|__device__|<<<|\bcuda[A-Z]")
_HIP_CALL = re.compile(r"\bhip(?:Malloc|Memcpy|Launch|Free|Device|BlockIdx|ThreadIdx)")
_CUDA_NAME = re.compile(r"\bcuda[A-Z_]|__CUDA|__NVCC")


class OtherLanguage(Refusal):
    def __init__(self, path: str, language: str) -> None:
        super().__init__(f"{path} is {language}, and Warplens reads only CUDA C++")


def holds_other_kernels(path: str, text: str) -> bool:
    return path.endswith((*GPU_SUFFIXES, *SCRIPT_SUFFIXES)) and _KERNELS.search(text) is not None


def refuse_other_language(path: str) -> None:
    if language := _LANGUAGES.get(PurePath(path).suffix.lower()):
        raise OtherLanguage(path, language)


def refuse_other_text(program: Program) -> None:
    """A file that is named like no C++ must show that it is: by an include, or by CUDA code."""
    source = program.source(program.path)
    if PurePath(program.path).suffix.lower() not in _CPP_SUFFIXES and not (
        program.includes or _CUDA_WORD.search(source.code)
    ):
        raise OtherLanguage(program.path, "of an unknown kind")


def refuse_hip(program: Program) -> None:
    """Code that is written for both is read as the CUDA that nvcc would see."""
    code = program.source(program.path).code
    if "hip" not in code or _CUDA_NAME.search(code):
        return
    includes = [each for each in program.includes if each.name.startswith("hip/") and each.path is None]
    if includes and (_HIP_CALL.search(code) or any(each.span.path == program.path for each in includes)):
        raise OtherLanguage(program.path, "HIP")
