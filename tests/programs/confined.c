// Usage: confined [-f FILTER] PROGRAM [ARGUMENT]...
//
// Runs a program under a seccomp filter that answers with SIGSYS, as an Android app's does. FILTER
// holds BPF instructions that judge a call's number. Without one, the calls below are allowed.
#include <err.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Those that simpleperf has use for, of the calls that every Android from 8 on allows an app.
static const unsigned ALLOWED[] = {
    SYS_brk, SYS_clock_gettime, SYS_clock_nanosleep, SYS_clone, SYS_close, SYS_connect, SYS_copy_file_range,
    SYS_dup, SYS_dup3, SYS_eventfd2, SYS_execve, SYS_exit, SYS_exit_group, SYS_faccessat, SYS_fchmod,
    SYS_fchmodat, SYS_fcntl, SYS_fdatasync, SYS_flock, SYS_fsync, SYS_futex, SYS_getcwd, SYS_getdents64,
    SYS_getpid, SYS_getppid, SYS_getrandom, SYS_gettid, SYS_gettimeofday, SYS_ioctl, SYS_kill, SYS_lseek,
    SYS_madvise, SYS_mkdirat, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_nanosleep, SYS_openat,
    SYS_perf_event_open, SYS_pipe2, SYS_ppoll, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_process_vm_readv,
    SYS_pwrite64, SYS_read, SYS_readlinkat, SYS_readv, SYS_recvfrom, SYS_renameat, SYS_renameat2,
    SYS_restart_syscall, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sched_getaffinity,
    SYS_sched_setaffinity, SYS_sched_yield, SYS_sendto, SYS_set_tid_address, SYS_setpriority,
    SYS_setsockopt, SYS_sigaltstack, SYS_signalfd4, SYS_socket, SYS_socketpair, SYS_sysinfo, SYS_tgkill,
    SYS_fchownat, SYS_getcpu, SYS_linkat, SYS_setpgid, SYS_tkill, SYS_uname,
    SYS_unlinkat, SYS_wait4, SYS_write, SYS_writev, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
#ifdef __arm__
    SYS__llseek, SYS_access, SYS_dup2, SYS_fchown32, SYS_fcntl64, SYS_fork, SYS_fstat64, SYS_fstatat64,
    SYS_ftruncate64, SYS_geteuid32, SYS_getuid32, SYS_lstat64, SYS_mkdir, SYS_mmap2, SYS_open, SYS_pipe,
    SYS_poll, SYS_readlink, SYS_rename, SYS_sigreturn, SYS_stat64, SYS_unlink, __ARM_NR_set_tls,
#define ARCH AUDIT_ARCH_ARM
#else
    SYS_fchown, SYS_fstat, SYS_ftruncate, SYS_geteuid, SYS_getuid, SYS_mmap, SYS_newfstatat,
#endif
#ifdef __x86_64__
    SYS_arch_prctl,
#define ARCH AUDIT_ARCH_X86_64
#elif defined __aarch64__
    // Not Android's, but the stand-in for getprop is linked with glibc.
    SYS_rseq, SYS_set_robust_list,
#define ARCH AUDIT_ARCH_AARCH64
#endif
};

int main(int count, char **words) {
    // A 32-bit program's children may be 64-bit ones, whose calls have other numbers.
    static struct sock_filter code[BPF_MAXINSNS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    struct sock_filter *next = code + 4;
    if (count > 3 && !strcmp(words[1], "-f")) {
        ssize_t size = read(open(words[2], O_RDONLY | O_CLOEXEC), next, sizeof code / 2);
        if (size <= 0) err(1, "%s", words[2]);
        next += size / sizeof *code;
        words += 2;
    } else {
        for (size_t i = 0; i < sizeof ALLOWED / sizeof *ALLOWED; i++) {
            *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ALLOWED[i], 0, 1);
            *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        }
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP);
    struct sock_fprog filter = {next - code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) err(1, "seccomp");
    execvp(words[1], words + 1);
    err(1, "%s", words[1]);
}
