"""The headers that go before a slice.

A slice gets only the headers whose names it uses: `<cooperative_groups.h>` alone takes longer to compile than
most kernels, and most host headers don't compile under NVRTC at all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from warplens_rules.syntax.line_directive import without_line_directives

SHIMS = Path(__file__).with_name("shims")

_C_STEMS = (
    "assert ctype errno float inttypes limits math stdarg stdbool stddef stdint stdio stdlib string time"
)
C_HEADERS = frozenset(name for stem in _C_STEMS.split() for name in (f"{stem}.h", f"c{stem}"))
# Those that libcu++ can stand in for.
DEVICE_CPP_HEADERS = (
    "algorithm",
    "array",
    "complex",
    "functional",
    "limits",
    "tuple",
    "type_traits",
    "utility",
)
TORCH_HEADER = re.compile(r"(torch|ATen|c10|THC|pybind11)/|Python\.h")
_HOST_ONLY_HEADER = re.compile(
    r"(sys|GL|GLUT|GLES\d?|EGL|GLFW|X11|OpenGL|vulkan|nvtx3|opencv2)/|[a-z_]+$"
    r"|(unistd|strings|windows|omp|mpi|nccl|nvml|nvrtc|pthread|dirent|fcntl|cuda_runtime(_api)?|device_launch_parameters"
    r"|cu(blas|solver|sparse|dnn)\w*|cuda_(gl_interop|profiler_api))\.h$"
)

_GROUP_NAMES = (
    r"this_(thread_block|grid|cluster|thread)|(thread|coalesced|grid|cluster)_group|thread_block(_tile)?"
    r"|(tiled|labeled|binary)_partition|coalesced_threads"
)
# A header is needed when the slice matches all of its patterns.
_TOOLKIT_HEADERS: dict[str, tuple[str, ...]] = {
    "cuda_fp16.h": (r"\b(__)?(nv_)?half2?(_raw)?\b|\b__\w*half",),
    "cuda_bf16.h": (r"bfloat16",),
    "cuda_fp8.h": (r"\b__nv_\w*(fp8|e8m0)|\b__NV_E[45]M",),
    "cuda_fp6.h": (r"\b__nv_\w*fp6",),
    "cuda_fp4.h": (r"\b__nv_\w*fp4",),
    "mma.h": (r"\bwmma\b",),
    "cuComplex.h": (r"\b(make_)?cu(Float|Double)?Complex\b",),
    "math_constants.h": (r"\bCUDART_[A-Z0-9_]+\b",),
    "cuda_runtime.h": (r"\bcuda[A-Z]\w*",),
    "cuda_device_runtime_api.h": (r"<<<|\bcuda[A-Z]\w* *\(",),
    "cuda.h": (r"\bCU[a-z]\w*",),
    "cuda_pipeline.h": (r"\b__pipeline_",),
    "curand_kernel.h": (r"\bcurand\w*",),
    "cooperative_groups.h": (
        r"\bcooperative_groups\b",
        _GROUP_NAMES + r"|= *cooperative_groups|cooperative_groups *::",
    ),
    "cooperative_groups/reduce.h": (
        _GROUP_NAMES,
        r"\b(plus|less|greater|bit_and|bit_or|bit_xor) *<|:: *reduce\b",
    ),
    "cooperative_groups/scan.h": (_GROUP_NAMES, r"\b(in|ex)clusive_scan"),
    "cooperative_groups/memcpy_async.h": (_GROUP_NAMES, r"\bmemcpy_async\b"),
}
_CUB_CLASS = re.compile(
    r"\b(Block|Warp)(Reduce|Scan|Load|Store|Exchange|RadixSort|RadixRank|MergeSort|Histogram|Shuffle"
    r"|Discontinuity|AdjacentDifference)\b"
)
_TORCH_NAMES = re.compile(r"\b(at|c10|torch) *(::|;)|\bC10_[A-Z]|\b(CUDA_KERNEL_(LOOP|ASSERT)|gpuAtomicAdd)")


class Needs:
    """What a slice's text calls for. `headers` are the unread includes of its translation unit."""

    def __init__(self, source: str, headers: Sequence[str]) -> None:
        self._text = text = without_line_directives(source)
        self.torch = bool(_TORCH_NAMES.search(text))
        self.std_names = set(re.findall(r"\bstd *:: *(\w+)", text))
        self.toolkit = [
            header
            for header, patterns in _TOOLKIT_HEADERS.items()
            if all(re.search(pattern, text) for pattern in patterns)
        ]
        if re.search(r"\bcub\b", text):
            self.toolkit += sorted({_cub_header(*parts) for parts in _CUB_CLASS.findall(text)})
        if re.search(r"\bcuda *::|\busing namespace cuda\b", text):
            self.toolkit += [header for header in headers if header.startswith("cuda/")]
        self.standard = [header for header in headers if "." not in header and "/" not in header]
        # Third-party headers, which may declare anything.
        self.others = [
            header
            for header in dict.fromkeys(headers)
            if header not in C_HEADERS and header not in self.toolkit and not _HOST_ONLY_HEADER.match(header)
        ]

    def mentions(self, header: str) -> bool:
        """Whether the slice uses a namespace or a prefix that goes by the name of this library's header."""
        library = re.escape(re.split(r"[/._]", header)[0])
        is_ours = TORCH_HEADER.match(header) or library in ("cuda", "cooperative")
        return not is_ours and bool(library and re.search(rf"\b{library}(\b|_|[A-Z])", self._text))


def _cub_header(scope: str, name: str) -> str:
    return f"cub/{scope.lower()}/{scope.lower()}{re.sub('[A-Z]', lambda m: '_' + m[0].lower(), name)}.cuh"


def includes(headers: Iterable[str]) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)


def definitions(defines: Iterable[str]) -> str:
    """As source text, because nvcc hands the value of a `-D` to a shell."""
    parts = (define.partition("=") for define in defines)
    return "".join(f"#define {name} {value if equals else 1}\n" for name, equals, value in parts)


def host_prelude(needs: Needs, others: Sequence[str] = ()) -> str:
    """For nvcc, which has the real standard library. `others` are the third-party headers to include."""
    standard = ["cassert", "cfloat", "climits", "cmath", "cstdint", "cstdio"]
    if needs.std_names or others:
        standard += ["algorithm", "limits", "type_traits", "utility"]
        standard += [header for header in needs.standard if header in needs.std_names or others]
    stand_in = needs.torch and not any(map(TORCH_HEADER.match, others))
    torch = (SHIMS / "torch.h").read_text("utf-8") if stand_in else ""
    return includes(dict.fromkeys([*standard, *needs.toolkit, *others])) + torch


def find_header(header: str, folders: Iterable[str | Path]) -> Path | None:
    return next((path for folder in folders if (path := Path(folder, header)).is_file()), None)
