// Calls one host function. Standard input is a file that reference.py has laid out: a header, then each
// argument's bytes, then room for the results. All of it is written back.
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <type_traits>
#include <utility>

extern "C" char __executable_start;

namespace warplens_reference {

struct Header {
    // 1 once the function has returned; else the number of a signal, negated, with the frames where it came.
    long ending, frames[32], calls, pieces, sizes[65];
};
static Header header;
static char *pieces[65];

static void crashed(int number) {
    void *frames[32] = {};
    backtrace(frames, 32);
    for (int i = 0; i < 32; ++i) header.frames[i] = frames[i] ? (char *)frames[i] - &__executable_start : 0;
    header.ending = -number;
    _exit(pwrite(0, &header, sizeof header, 0) < 0);
}

template <class Parameter>
Parameter argument(size_t position, size_t call) {
    using Value = typename std::decay<Parameter>::type;
    if constexpr (std::is_pointer<Value>::value) return (Value)pieces[position];
    else return ((Value *)pieces[position])[size_t(header.sizes[position]) > sizeof(Value) ? call : 0];
}

template <class Result, class... Parameters, size_t... Positions>
void call_all(Result (*function)(Parameters...), std::index_sequence<Positions...>) {
    for (long call = 0; call < header.calls; ++call) {
        if constexpr (std::is_void<Result>::value) function(argument<Parameters>(Positions, call)...);
        else ((Result *)pieces[sizeof...(Positions)])[call] = function(argument<Parameters>(Positions, call)...);
    }
}

template <class Transfer>
bool move_all(Transfer transfer) {
    long offset = sizeof header;
    for (long i = 0; i < header.pieces; offset += header.sizes[i++])
        for (long done = 0, count; done < header.sizes[i]; done += count)
            if ((count = transfer(0, pieces[i] + done, header.sizes[i] - done, offset + done)) <= 0) return false;
    return true;
}

template <class Result, class... Parameters>
int run(Result (*function)(Parameters...)) {
    if (pread(0, &header, sizeof header, 0) != sizeof header) return 72;
    // Each piece ends where memory that faults begins.
    const long guard = 1 << 20;
    for (long i = 0; i < header.pieces; ++i) {
        long room = (header.sizes[i] / guard + 1) * guard;
        char *start = (char *)mmap(nullptr, room + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED || mprotect(start + guard, room, PROT_READ | PROT_WRITE)) return 72;
        pieces[i] = start + guard + room - header.sizes[i];
    }
    static char stack[1 << 17];
    stack_t other = {stack, 0, sizeof stack};
    struct sigaction action = {};
    action.sa_handler = crashed, action.sa_flags = SA_ONSTACK;
    // The first backtrace loads a library, which a signal handler must not.
    backtrace((void **)stack, 1), sigaltstack(&other, nullptr);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (int number : crashes) sigaction(number, &action, nullptr);
    if (!move_all(pread)) return 72;
    call_all(function, std::index_sequence_for<Parameters...>());
    header.ending = 1;
    return move_all(pwrite) && pwrite(0, &header, sizeof header, 0) > 0 ? 0 : 72;
}

}  // namespace warplens_reference
