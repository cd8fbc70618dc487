"""What the name of a function says about it, when its body is out of sight."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache


def name_test(pattern: str) -> Callable[[str], bool]:
    """The same few names come up again and again."""
    matches = re.compile(pattern).fullmatch
    return lru_cache(maxsize=4096)(lambda name: matches(name) is not None)


ends_program = name_test(
    r"_?exit|_Exit|quick_exit|terminate|AT_ERROR|(\w+_)?(abort|ABORT|fatal|FATAL|panic)"
    r"|__assert_fail|__builtin_trap|mexErrMsg\w+|(?i:(throw|raise)_?error|(throw|raise|run)_?excep\w+)"
)
requires = name_test(
    r"assert|TORCH_(INTERNAL_ASSERT|CHECK)|AT_ASSERTM?|(GGML_|C10_|CUDA_KERNEL_)?ASSERT|D?CHECK"
)
# What neither waits for the GPU nor keeps its arguments.
is_harmless = name_test(
    r"f?printf|puts|fputs|fflush|operator<<|to_string|now|static_assert|setw|setprecision|duration(_cast)?"
    r"|cudaGetError(String|Name)|(?!.*(?i:sync)).*(?i:check|safe_?call|getLastCudaError|errchk).*"
)
gives_warp_size = name_test(r"(?i).*warp_?size.*")
gives_rank = name_test(r"(?i)(.*(get|my|comm|world|local|mpi)_?rank|omp_get_thread_num)")
rounds_up = name_test(r"(?i).*(ceil_?div|div_?(up|ceil)).*")
never_waits = name_test(
    r"std::(?!.*(thread|future|async|function|mutex|condition|invoke|apply|visit|optional|variant)).*"
    r"|cudaGetDevice|(cudaMemGetInfo|cudaPointerGetAttributes|cudaFuncGetAttributes).*"
)
gives_status = name_test(
    r"(?!.*(String|Name|Query|Desc$|make))(cu(da|blas|fft|rand|sparse|solver|dnn)?|nccl)[A-Z]\w+"
)
prints = name_test(r"f?printf|f?puts|fflush")
