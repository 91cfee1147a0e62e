// Causes a known number of events: known_counts MODE N
//
//   faults   touches N new pages
//   calls    makes N getppid calls, each through probed()
//   loop     spins N times
//   sizes    writes 0, 1, ... N-1 bytes to no file
//   offset   prints the file offset of probed()
//   serve    follows its input: at each byte it starts a thread and echoes the byte, and at the end
//            each of those threads makes N calls and the main thread 2N
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

extern char __executable_start[];

static long n;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t named;

__attribute__((noipa)) static void probed(void) { syscall(SYS_getppid); }

static void calls(long count) {
    while (count--) probed();
}

static void *worker(void *unused) {
    prctl(PR_SET_NAME, "=a,\"b");
    pthread_barrier_wait(&named);
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    calls(n);
    return unused;
}

static void serve(void) {
    pthread_t threads[256];
    int count = 0;
    pthread_mutex_lock(&gate);
    pthread_barrier_init(&named, NULL, 2);
    for (char byte; count < 256 && read(0, &byte, 1) == 1; count++) {
        pthread_create(&threads[count], NULL, worker, NULL);
        pthread_barrier_wait(&named);
        if (write(1, &byte, 1) != 1) exit(1);
    }
    pthread_mutex_unlock(&gate);
    calls(2 * n);
    while (count--) pthread_join(threads[count], NULL);
}

static void faults(void) {
    long page = sysconf(_SC_PAGESIZE), size = (n + 1) * page;
    volatile char *memory = mmap(0, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (long i = 0; i < n; i++) memory[i * page] = 1;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const char *mode = argv[1];
    n = atol(argv[2]);
    if (!strcmp(mode, "faults")) faults();
    if (!strcmp(mode, "calls")) calls(n);
    if (!strcmp(mode, "serve")) serve();
    if (!strcmp(mode, "offset")) printf("%#lx\n", (long)((char *)probed - __executable_start));
    if (!strcmp(mode, "loop"))
        for (volatile long i = 0; i < n; i++) continue;
    if (!strcmp(mode, "sizes"))
        for (long i = 0; i < n; i++) syscall(SYS_write, -1, "", i);
    return 0;
}
