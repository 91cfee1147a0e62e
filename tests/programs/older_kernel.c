// Usage: older_kernel 3.18|4.14 PROGRAM [ARGUMENT]...
//
// Runs a program as if on that version: `uname` says so, and the system calls and the parts of
// perf_event_attr that came later are refused as that kernel would. Linux 4.19 added none that we use.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct kernel {
    const char *release;
    unsigned last_call, attr_size, flag_bits, sample_bits, branch_bits, last_software_event;
} KERNELS[] = {{"3.18", SYS_bpf, 96, 25, 18, 11, 9}, {"4.14", SYS_statx, 112, 29, 20, 17, 10}};

static int judge_attr(const struct kernel *kernel, pid_t pid, uint64_t address) {
    union { struct perf_event_attr attr; uint64_t words[32]; unsigned char bytes[256]; } it = {0};
    struct iovec ours = {&it, 8}, theirs = {(void *)address, 8};
    process_vm_readv(pid, &ours, 1, &theirs, 1, 0);
    if (it.attr.size > sizeof it) return E2BIG;
    ours.iov_len = theirs.iov_len = it.attr.size;
    process_vm_readv(pid, &ours, 1, &theirs, 1, 0);
    for (unsigned i = kernel->attr_size; i < sizeof it; i++)
        if (it.bytes[i]) return E2BIG;
    uint64_t flags = it.words[5];
    if (flags >> kernel->flag_bits || it.attr.sample_type >> kernel->sample_bits || it.attr.read_format >> 4 ||
        it.attr.branch_sample_type >> kernel->branch_bits || (it.attr.inherit && it.attr.sample_type & PERF_SAMPLE_READ))
        return EINVAL;
    return it.attr.type == PERF_TYPE_SOFTWARE && it.attr.config > kernel->last_software_event ? ENOENT : 0;
}

static void end_with_child(int signal) {
    int status;
    wait(&status);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int main(int count, char **words) {
    if (count < 3) errx(1, "which version and program?");
    const struct kernel *kernel = KERNELS + !strcmp(words[1], "4.14");
    struct utsname names;
    uname(&names);
    strcpy(names.release, kernel->release);
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, kernel->last_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_uname, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int calls = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (calls < 0) err(1, "seccomp");
    signal(SIGCHLD, end_with_child);
    if (!fork()) execv(words[2], words + 2), err(1, "%s", words[2]);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(calls, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        struct seccomp_notif_resp answer = {.id = call.id};
        if (call.data.nr == SYS_uname) {
            struct iovec ours = {&names, sizeof names}, theirs = {(void *)call.data.args[0], sizeof names};
            process_vm_writev(call.pid, &ours, 1, &theirs, 1, 0);
        } else if (!(answer.error = -judge_attr(kernel, call.pid, call.data.args[0]))) {
            answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        }
        ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}
