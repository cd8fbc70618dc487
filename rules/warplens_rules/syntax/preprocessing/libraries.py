"""What the headers of a current install would tell the preprocessor. They are not read themselves.

Each file in `library_macros/` holds the macros of the headers whose names match its `// headers:` line.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache
from pathlib import Path

from warplens_rules.syntax.preprocessing.macros import Macro, parse_definition

# The headers of each library, and the version macros that they define: CUDA 13.0 and releases of its time.
_VERSIONS = {
    r"cub/|thrust/|cuda/": """
        CCCL_VERSION=3000001 CCCL_MAJOR_VERSION=3 CCCL_MINOR_VERSION=0 CCCL_PATCH_VERSION=1
        _LIBCUDACXX_CUDA_API_VERSION=3000001""",
    r"cub/|thrust/": """
        CUB_VERSION=300001 CUB_MAJOR_VERSION=3 CUB_MINOR_VERSION=0 CUB_SUBMINOR_VERSION=1
        THRUST_VERSION=300001 THRUST_MAJOR_VERSION=3 THRUST_MINOR_VERSION=0 THRUST_SUBMINOR_VERSION=1""",
    r"cublas|ATen/cuda/": "CUBLAS_VERSION=130000 CUBLAS_VER_MAJOR=13 CUBLAS_VER_MINOR=0 CUBLAS_VER_PATCH=0",
    r"cusparse|ATen/cuda/": "CUSPARSE_VERSION=12602 CUSPARSE_VER_MAJOR=12 CUSPARSE_VER_MINOR=6",
    r"cusolver": "CUSOLVER_VERSION=12003 CUSOLVER_VER_MAJOR=12 CUSOLVER_VER_MINOR=0",
    r"cufft": "CUFFT_VERSION=12000 CUFFT_VER_MAJOR=12 CUFFT_VER_MINOR=0",
    r"curand": "CURAND_VERSION=10400 CURAND_VER_MAJOR=10 CURAND_VER_MINOR=4",
    r"npp": "NPP_VERSION_MAJOR=13 NPP_VERSION_MINOR=0 NPP_VER_MAJOR=13 NPP_VER_MINOR=0",
    r"nvtx3/": "NVTX_VERSION=3",
    r"cudnn|ATen/cudnn/": "CUDNN_VERSION=91300 CUDNN_MAJOR=9 CUDNN_MINOR=13 CUDNN_PATCHLEVEL=0",
    r"nccl": """
        NCCL_VERSION_CODE=22707 NCCL_MAJOR=2 NCCL_MINOR=27 NCCL_PATCH=7
        NCCL_VERSION(X,Y,Z)=((X)*((X)<=2&&(Y)<=8?1000:10000)+(Y)*100+(Z))""",
    r"NvInfer": "NV_TENSORRT_MAJOR=10 NV_TENSORRT_MINOR=13 NV_TENSORRT_PATCH=0",
    r"cutlass/|cute/": "CUTLASS_VERSION=420 CUTLASS_MAJOR=4 CUTLASS_MINOR=2 CUTLASS_PATCH=0",
    r"torch/|ATen/|c10/": "TORCH_VERSION_MAJOR=2 TORCH_VERSION_MINOR=9 TORCH_VERSION_PATCH=0",
    r"Python\.h|pybind11/|torch/extension": "PY_VERSION_HEX=0x030D00F0 PY_MAJOR_VERSION=3",
    r"(?:eigen3/)?Eigen/": "EIGEN_WORLD_VERSION=3 EIGEN_MAJOR_VERSION=4 EIGEN_MINOR_VERSION=0",
    r"boost/": "BOOST_VERSION=108800",
    r"opencv2/": "CV_VERSION_MAJOR=4 CV_VERSION_MINOR=12 CV_MAJOR_VERSION=4 CV_MINOR_VERSION=12",
}
# It spares most files the compiling of each pattern.
_HAS_VERSION = re.compile("|".join(_VERSIONS))
# The toolkit, NVIDIA's other libraries, PyTorch, and the C and C++ libraries of Linux.
_INSTALLED = re.compile(
    r"[^.]*$|(?:cub|thrust|cuda|nv|nvtx3|crt|cooperative_groups|torch|ATen|c10|sys|linux|arpa|netinet)/"
    r"|(?:cuda\w*|cu(?:blas|dnn|fft|file|rand|solver|sparse|pti|Complex)\w*|nccl|npp\w*|nv(?:ml|rtc|jpeg|JitLink)"
    r"|cooperative_groups|mma|math_(?:constants|functions)|device_\w+|sm_\d+_\w+"
    r"|(?:vector|driver|builtin|texture|surface|library)_(?:types|functions)"
    r"|assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|math|malloc|setjmp|signal|std\w+|strings?"
    r"|time|wchar|unistd|fcntl|dirent|dlfcn|getopt|pthread|sched|semaphore|omp|alloca|endian|execinfo|cxxabi"
    r"|\w+intrin)\.h$"
)
_HEADERS = re.compile(r"^// headers: (.*)", re.MULTILINE)
_DEFINE = re.compile(r"^#define (.*)", re.MULTILINE)


def _spellings(listed: str) -> list[list[str]]:
    return [spelling.split("=", 1) for spelling in listed.split()]


# For a test of a version whose header comes in through another that is not read.
CURRENT_VERSIONS = {name: value for listed in _VERSIONS.values() for name, value in _spellings(listed)}


@cache
def _definitions() -> list[tuple[str, list[str]]]:
    files = sorted(Path(__file__).with_name("library_macros").glob("*.h"))
    texts = (file.read_text(encoding="utf-8").replace("\\\n", "") for file in files)
    return [(_HEADERS.findall(text)[0], _DEFINE.findall(text)) for text in texts]


@lru_cache(maxsize=1024)
def library_macros(header: str) -> tuple[Macro, ...]:
    """`header` is spelled without its quotes or angle brackets."""
    versions = _VERSIONS if _HAS_VERSION.match(header) else {}
    listed = " ".join(macros for pattern, macros in versions.items() if re.match(pattern, header))
    written = [" ".join(each) for each in _spellings(listed)]
    written += [each for pattern, macros in _definitions() if re.match(pattern, header) for each in macros]
    return tuple(filter(None, map(parse_definition, written)))


def is_installed(header: str) -> bool:
    return _INSTALLED.match(header) is not None
