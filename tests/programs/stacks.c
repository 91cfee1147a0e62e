// Spends its time in spin(), under the kind of stack that its first argument names.
// Work is measured in CPU time, so that a busy machine gives as many samples as an idle one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile unsigned long sink;
static long work_us = 200000;

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

#define CPU_TIME() micros(CLOCK_THREAD_CPUTIME_ID)
#define BUSY(us) for (long end = CPU_TIME() + (us); CPU_TIME() < end;)

KEPT void spin(long us) {
    BUSY(us) for (int i = 0; i < 20000; i++) sink++;
}

KEPT void on_signal(int number) {
    spin(work_us);
    sink += number;
}

KEPT void *in_thread(void *name) {
    if (name) pthread_setname_np(pthread_self(), name);
    spin(work_us);
    return NULL;
}

KEPT void *idle(void *unused) {
    pause();
    return unused;
}

KEPT void *brief(void *unused) {
    spin(200);
    return unused;
}

// 400 frames of 512 bytes, with work on the way down, or only on the way back up.
KEPT void deep(int depth, int works_going_down) {
    volatile char room[496];
    room[depth] = 1;
    if (works_going_down) spin(work_us / 400);
    if (depth < 399) deep(depth + 1, works_going_down);
    if (!works_going_down) spin(work_us / 400);
    sink += room[depth];
}

// One frame that is larger than any copy of the stack.
KEPT void wide(void) {
    volatile char room[300000];
    room[0] = 1;
    spin(work_us);
    sink += room[0];
}

KEPT void nap(void) {
    usleep(10000);
    sink++;
}

// Stays awake for as long as its naps really took.
KEPT void naps(void) {
    long began = micros(CLOCK_MONOTONIC), slept = 0;
    for (int round = 0; round < 50; round++) {
        long before = micros(CLOCK_MONOTONIC);
        nap();
        slept += micros(CLOCK_MONOTONIC) - before;
        while (micros(CLOCK_MONOTONIC) - began < 2 * slept) {
            for (int i = 0; i < 2000; i++) sink++;
        }
    }
}

// Calls `work` of each library in turn. An argument "FROM>TO" renames a file instead.
KEPT void plugins(char **arguments) {
    for (; *arguments; arguments++) {
        char *to = strchr(*arguments, '>');
        if (to) {
            *to++ = 0;
            if (rename(*arguments, to)) abort();
            continue;
        }
        void *library = dlopen(*arguments, RTLD_NOW);
        void (*work)(void) = (void (*)(void))dlsym(library, "work");
        BUSY(work_us) work();
        dlclose(library);
    }
}

// Runs the function at `entry` of a file that is mapped from `offset`, as Android runs an APK's.
KEPT void mapped(const char *path, long offset, long entry) {
    char *code = mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(path, O_RDONLY), offset);
    BUSY(work_us)((void (*)(void))(code + entry))();
}

__attribute__((noipa, aligned(256))) void template(void) {
    for (int i = 0; i < 100000; i++) __asm__ volatile("");
}

KEPT void jit(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)template, 128);
    __builtin___clear_cache(code, code + 128);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p 0x80 compiled at run time\n", (void *)code);
    fclose(map);
    puts(path);
    BUSY(work_us)((void (*)(void))code)();
}

static void say_ready(void) {
    puts("ready");
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    if (getenv("WORK_US")) work_us = atol(getenv("WORK_US"));
    pthread_t thread;
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("plain")) spin(work_us);
    if (IS("signal")) signal(SIGUSR1, on_signal), raise(SIGUSR1);
    if (IS("vdso")) BUSY(work_us) for (int i = 0; i < 1000; i++) sink += micros(CLOCK_MONOTONIC);
    if (IS("syscalls")) BUSY(work_us) for (int i = 0; i < 100; i++) sink += getppid();
    if (IS("down") || IS("up")) deep(0, IS("down"));
    if (IS("wide")) {
        say_ready();
        for (;;) wide();
    }
    if (IS("naps")) naps();
    if (IS("plugins")) plugins(argv + 2);
    if (IS("mapped")) mapped(argv[2], atol(argv[3]), atol(argv[4]));
    if (IS("jit")) jit();
    if (IS("family")) {
        if (fork() == 0) spin(work_us), _exit(0);
        pthread_create(&thread, NULL, in_thread, "worker");
        spin(work_us);
        pthread_join(thread, NULL);
        wait(NULL);
    }
    if (IS("crowd")) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 17);
        for (int i = 0; i < atoi(argv[2]); i++) {
            if (pthread_create(&thread, &small, idle, NULL)) abort();
        }
        pthread_create(&thread, NULL, in_thread, "worker");
        say_ready();
        for (;;) spin(work_us);
    }
    if (IS("churn")) {
        say_ready();
        for (;;) pthread_create(&thread, NULL, brief, NULL), pthread_join(thread, NULL);
    }
    return 0;
}
