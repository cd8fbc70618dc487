"""What the standard library and the runtime offer only on the host, and what device code can use instead."""

from warplens_rules.library import dispatch


def _each(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


# In the namespaces `std` and `thrust`.
TYPES = _each(
    {
        "vector deque list queue stack priority_queue valarray host_vector device_vector": (
            "Use a fixed-size array, or allocate device memory on the host and pass a pointer and a length."
        ),
        "map set multimap multiset unordered_map unordered_set": (
            "Pass sorted arrays of keys and values in device memory, and search those."
        ),
        "string stringstream ostringstream istringstream": "Use an array of `char`.",
        "ifstream ofstream fstream": "Read and write files on the host, and copy the data.",
        "shared_ptr unique_ptr": "Keep the owner on the host and pass the raw pointer.",
        "function": "Pass the callable as a template parameter.",
        "mutex lock_guard unique_lock": "Use atomics.",
        "mt19937 mt19937_64 random_device": "Use cuRAND's device API, with a state for each thread.",
    }
)

STREAMS = _each({"cout cerr clog": "Use `printf`.", "cin": "Read the input on the host and pass it in."})

# From C, with or without `std::`; and from the runtime.
FUNCTIONS = _each(
    {
        "rand srand random drand48 rand_r": "Use cuRAND's device API, with a state for each thread.",
        "fprintf puts putchar fputs fflush perror sprintf snprintf": "Use `printf`.",
        "fopen fclose fread fwrite fgets fscanf scanf sscanf getenv atoi atof strtol strtod": (
            "Do that on the host and pass the result."
        ),
        "exit abort": "Use `assert` or `__trap()`, or set a flag that the host reads.",
        "strlen strcmp strncmp strcpy strncpy strcat strchr strstr memcmp memmove": "Write it as a loop.",
        "calloc realloc": "Use `malloc`, or better, allocate on the host.",
        "qsort": "Use CUB's block sort, or sort with Thrust from the host.",
        "time gettimeofday": "Use `clock64()`, or time the kernel with events.",
        "sleep usleep": "Use `__nanosleep`.",
        "cudaMemcpy cudaMemset cudaMemcpyToSymbol cudaMemcpyFromSymbol": (
            "A thread reads and writes device memory directly."
        ),
        "cudaMallocManaged cudaMallocHost cudaHostAlloc cudaSetDevice": "Do that on the host.",
    }
)

# Only with `std::`.
ALGORITHMS = _each(
    {
        "sort stable_sort nth_element shuffle": "Use CUB's block sort, or Thrust with `thrust::seq`.",
        "to_string": "Use `printf`.",
        "make_shared make_unique": "Use a local variable, or allocate on the host.",
    }
)

DEVICE_ONLY = dispatch.DEVICE_ONLY | {"threadIdx", "blockIdx"}
ON_BOTH_SIDES = {name for name in dispatch.BUILT_IN - DEVICE_ONLY if name[0] != "_"} | {"printf", "assert"}
_MORE = "malloc free memcpy memset clock frexp modf sincos norm"


def may_be_built_in(name: str) -> bool:
    """Whether CUDA may supply a device overload beside the project's own host function of that name."""
    plain = name in ON_BOTH_SIDES or name.removesuffix("f") in _MORE.split()
    return plain or name.startswith(("__", "atomic", "make_", "tex", "surf", "curand", "operator"))
