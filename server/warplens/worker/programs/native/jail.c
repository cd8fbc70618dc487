// Runs the program named by its first argument so that it can only compute, read files, and write to the
// files that it was given. The second argument is its limit of memory.
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __aarch64__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE AUDIT_ARCH_X86_64
#endif
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value, then, otherwise) BPF_JUMP(BPF_JMP | test | BPF_K, value, then, otherwise)
#define PASS BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(name) IF(BPF_JEQ, SYS_##name, 0, 1), PASS

int main(int count, char **words) {
    struct sock_filter rules[] = {
        LOAD(arch), IF(BPF_JEQ, ARCHITECTURE, 1, 0), REFUSE, LOAD(nr),
        ALLOW(read), ALLOW(write), ALLOW(pread64), ALLOW(pwrite64), ALLOW(close), ALLOW(fstat), ALLOW(newfstatat),
        ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(brk), ALLOW(futex), ALLOW(execve),
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(exit_group),
        ALLOW(set_tid_address), ALLOW(set_robust_list), ALLOW(clock_gettime), ALLOW(getrandom),
#ifdef SYS_arch_prctl
        ALLOW(arch_prctl),
#endif
        IF(BPF_JEQ, SYS_openat, 0, 3), LOAD(args[2]), IF(BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, 1, 0), PASS, REFUSE,
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    struct rlimit memory = {strtoul(words[2], NULL, 10), strtoul(words[2], NULL, 10)}, no_core = {0, 0};
    setrlimit(RLIMIT_AS, &memory);
    setrlimit(RLIMIT_CORE, &no_core);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 70;
    execl(words[1], words[1], NULL);
    return 71;
}
