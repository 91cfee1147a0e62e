// Samples its own registers and stack on a timer, and writes them to perf.data as `record -g
// --no-unwind` would. It needs no perf events, so it runs under an emulator too.
//
// Usage: self_sampler calls|thread|signal|deep|stubs|interpreter|assembly SAMPLE_COUNT [ARCHIVE OFFSET]
// With ARCHIVE, the program claims to be mapped from OFFSET in that file.

#define _GNU_SOURCE
#include <alloca.h>
#include <link.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

// Each architecture's registers in perf's order, and a sigreturn that has no unwind tables.
#if defined(__x86_64__)
#define MACHINE "x86_64"
#define MASK 0xff01ff
#define SP 7
#define R(name) context->gregs[REG_##name]
#define REGISTERS \
    R(RAX), R(RBX), R(RCX), R(RDX), R(RSI), R(RDI), R(RBP), R(RSP), R(RIP), R(R8), R(R9), \
        R(R10), R(R11), R(R12), R(R13), R(R14), R(R15)
#define SIGRETURN "movq $15, %rax; syscall"
#elif defined(__i386__)
#define MACHINE "i686"
#define MASK 0x1ff
#define SP 7
#define R(name) context->gregs[REG_##name]
#define REGISTERS R(EAX), R(EBX), R(ECX), R(EDX), R(ESI), R(EDI), R(EBP), R(ESP), R(EIP)
#define SIGRETURN "movl $173, %eax; int $0x80"
#elif defined(__aarch64__)
#define MACHINE "aarch64"
#define MASK 0x1ffffffff
#define SP 31
#define R(n) ((unsigned long *)context)[1 + (n)]
#define REGISTERS EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), R(32)
#define SIGRETURN "mov x8, #139; svc #0"
#elif defined(__arm__)
// As a 64-bit kernel gives them.
#define MACHINE "aarch64"
#define MASK 0x1ffffffff
#define SP 13
#define R(n) ((unsigned long *)context)[3 + (n)]
#define REGISTERS EIGHT(0), EIGHT(8), [30] = R(14), R(13), R(15)
#define SIGRETURN "mov r7, #173; svc #0"
#elif defined(__riscv)
#define MACHINE "riscv64"
#define MASK 0xffffffff
#define SP 2
#define R(n) context->__gregs[n]
#define REGISTERS EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
#define SIGRETURN "li a7, 139; ecall; enter_handler: lla ra, restorer; j handler"
#endif
#define EIGHT(n) R(n), R(n + 1), R(n + 2), R(n + 3), R(n + 4), R(n + 5), R(n + 6), R(n + 7)

#define KEEP __attribute__((noinline, used))
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define MAX_STACK_COPY 60000

static FILE *out;
static char *stack_end;
static volatile int is_sampling, sample_count, wanted_count;
static volatile unsigned sink;

static void put(uint64_t word) { fwrite(&word, 8, 1, out); }

static void put_header(uint64_t type, uint64_t body_size) {
    put(type | (uint64_t)PERF_RECORD_MISC_USER << 32 | (8 + body_size) << 48);
}

static void put_string(const char *string, size_t size) {
    char padded[512] = {0};
    strncpy(padded, string, size - 1);
    fwrite(padded, size, 1, out);
}

static const uint64_t PID_AND_TID = 0x100000001;

static void take_sample(int signal, siginfo_t *info, void *ucontext) {
    if (!is_sampling) return;
    mcontext_t *context = &((ucontext_t *)ucontext)->uc_mcontext;
    unsigned long registers[] = {REGISTERS};
    size_t count = sizeof registers / sizeof *registers;
    size_t size = (stack_end - (char *)registers[SP]) & ~7;
    if (size > MAX_STACK_COPY) size = MAX_STACK_COPY;
    put_header(PERF_RECORD_SAMPLE, 8 * (7 + count) + size);
    put(0), put(PID_AND_TID), put(++sample_count), put(0);
    put(sizeof(long) == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32);
    for (size_t i = 0; i < count; i++) put(registers[i]);
    put(size), fwrite((char *)registers[SP], size, 1, out), put(size);
}

static int put_mappings(struct dl_phdr_info *file, size_t size, void *argv) {
    char *path = realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", NULL);
    char **archive = (char **)argv + 3;
    uint64_t offset = 0;
    if (*archive && !*file->dlpi_name) path = archive[0], offset = atoi(archive[1]);
    for (int i = 0; path && i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD) continue;
        put_header(PERF_RECORD_MMAP, 32 + 512);
        put(PID_AND_TID), put(file->dlpi_addr + segment->p_vaddr), put(segment->p_memsz);
        put(offset + segment->p_offset), put_string(path, 512);
    }
    return 0;
}

// The workload: short functions with frames of every kind, so that many samples are in prologues
// and epilogues.

KEEP unsigned leaf(unsigned n) { return n * n + sink; }

KEEP unsigned saves_registers(unsigned n) {
    unsigned a = leaf(n), b = leaf(a), c = leaf(b);
    double scale = sink + 0.5;
    return leaf(c) + a + b + c + (scale * n > 3);
}

KEEP unsigned large_frame(unsigned n) {
    volatile char buffer[3000];
    buffer[n % 3000] = n;
    return saves_registers(n) + buffer[n % 3000];
}

KEEP unsigned variable_frame(unsigned n) {
    volatile char *buffer = alloca(16 + n % 64);
    buffer[0] = n;
    return large_frame(n) + buffer[0];
}

KEEP void work(void) {
    is_sampling = 1;
    for (unsigned n = 0; sample_count < wanted_count; n++) sink = variable_frame(n);
    is_sampling = 0;
}

KEEP void call_through_stub(void) {
    is_sampling = 1;
    while (sample_count < wanted_count) sink += ffs(sink);
    is_sampling = 0;
}

// Like ART's interpreter, it tells where in `bytecode` it is: by an expression for register 0 that
// is "DEX1", drop, rbx + 0.
const char bytecode[16] = {1};
void interpret(void (*function)(void), const char *dex_pc);
#ifdef __x86_64__
__asm__(".pushsection .text; .globl interpret; .type interpret, @function; interpret:"
        ".cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16; mov %rsi, %rbx;"
        ".cfi_escape 0x16, 0, 8, 0x0c, 0x44, 0x45, 0x58, 0x31, 0x13, 0x73, 0;"
        "call *%rdi; pop %rbx; ret; .cfi_endproc; .size interpret, . - interpret; .popsection");
#endif

// Like bionic's memcpy and pow, it takes stack that its table says nothing of.
#ifdef __x86_64__
void undescribed(unsigned turns);
__asm__(".pushsection .text; .globl undescribed; .type undescribed, @function; undescribed:"
        ".cfi_startproc; push %rbx; sub $24, %rsp; 1: dec %edi; jnz 1b; add $24, %rsp; pop %rbx; ret;"
        ".cfi_endproc; .size undescribed, . - undescribed; .popsection");

KEEP void call_assembly(void) {
    is_sampling = 1;
    while (sample_count < wanted_count) undescribed(10000000);
    is_sampling = 0;
}
#endif

// Waits for a sample at every twentieth level, on the way down or on the way up.
KEEP void recurse(int depth, int samples_going_down) {
    volatile char buffer[512];
    buffer[0] = depth;
    ESCAPE(buffer);
    for (int is_going_down = 1; is_going_down >= 0; is_going_down--) {
        if (!is_going_down && depth < 400) recurse(depth + 1, samples_going_down);
        int seen = sample_count;
        is_sampling = depth % 20 == 0 && is_going_down == samples_going_down;
        while (is_sampling && sample_count == seen) sink = buffer[0];
        is_sampling = 0;
    }
}

KEEP void descend_slowly(void) { recurse(0, 1), sink++; }
KEEP void ascend_slowly(void) { recurse(0, 0), sink++; }

KEEP void handler(int signal) { work(), sink++; }

void restorer(void), enter_handler(int);
__asm__(".pushsection .text.restorer, \"ax\"; .balign 4; nop; nop; .globl restorer;"
        ".type restorer, %function; restorer: " SIGRETURN ";"
        ".size restorer, . - restorer; .popsection");

KEEP void wait_for_signal(void) {
#ifdef __riscv
    signal(SIGALRM, enter_handler);
#else
    const unsigned long has_restorer = 0x4000000;
    struct { void *handler; unsigned long flags; void *restorer; unsigned mask[2]; } action =
        {handler, SA_SIGINFO | has_restorer, restorer};
    syscall(SYS_rt_sigaction, SIGALRM, &action, NULL, 8);
#endif
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (sample_count < wanted_count) {}
}

KEEP void *thread_main(void *signals) {
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&stack_end, &size);
    stack_end += size;
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    work(), sink++;
    return NULL;
}

KEEP int main(int argc, char **argv) {
    out = fopen("perf.data", "w");
    stack_end = argv[0];
    wanted_count = atoi(argv[2]);
    const uint64_t header_size = 104, attr_size = PERF_ATTR_SIZE_VER5;
    const uint64_t data_start = header_size + attr_size + 16;
    fseek(out, data_start, SEEK_SET);
    dl_iterate_phdr(put_mappings, argv);

    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    if (!strcmp(argv[1], "thread")) {
        pthread_t thread;
        sigaddset(&action.sa_mask, SIGPROF);
        pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
        pthread_create(&thread, NULL, thread_main, &action.sa_mask);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "signal")) {
        wait_for_signal();
        signal(SIGALRM, SIG_IGN);
    } else if (!strcmp(argv[1], "deep")) {
        if (atoi(argv[2]) != 1) descend_slowly();
        if (atoi(argv[2]) != 0) ascend_slowly();
    } else if (!strcmp(argv[1], "stubs")) {
        call_through_stub();
#ifdef __x86_64__
    } else if (!strcmp(argv[1], "interpreter")) {
        interpret(work, bytecode + 6);
    } else if (!strcmp(argv[1], "assembly")) {
        call_assembly();
#endif
    } else {
        work();
    }

    // The features `arch` and `cmdline`, and then the header.
    uint64_t data_end = ftell(out);
    put(data_end + 32), put(68), put(data_end + 100), put(72);
    fwrite(&(uint32_t){64}, 4, 1, out), put_string(MACHINE, 64);
    put(1 | 64ull << 32), put_string("record -g --no-unwind", 64);
    rewind(out);
    fwrite("PERFILE2", 8, 1, out), put(header_size), put(attr_size + 16);
    put(header_size), put(attr_size + 16), put(data_start), put(data_end - data_start);
    put(0), put(0), put(1 << 6 | 1 << 11), put(0), put(0), put(0);
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = attr_size,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MASK,
    };
    fwrite(&attr, attr_size, 1, out), put(0), put(0);
    return fclose(out);
}
