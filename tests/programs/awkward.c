// Ordinary programs that profilers get wrong. The first argument names one.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile unsigned long sink;
static pthread_barrier_t barrier;
static pthread_attr_t small;

static void say(const char *word) {
    puts(word);
    fflush(stdout);
}

KEPT void *stuck(void *unused) {
    pause();
    sink++;
    return unused;
}

KEPT void *until_a_line(void *unused) {
    getchar();
    sink++;
    return unused;
}

KEPT void *orphan(void *unused) {
    say("ready");
    for (;;) sink++;
    return unused;
}

KEPT void touch(long pages) {
    long page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++) memory[i * page] = 1;
}

// Each thread makes one call of getppid, once all are there and a line has been read.
KEPT void *call_once(void *unused) {
    pthread_barrier_wait(&barrier);
    syscall(SYS_getppid);
    pthread_barrier_wait(&barrier);
    return unused;
}

KEPT void *spawn(void *count) {
    pthread_t thread;
    for (long i = 0; i < (long)count; i++) {
        if (pthread_create(&thread, &small, call_once, NULL)) abort();
        usleep(1000);
    }
    return NULL;
}

// Each thread starts the next.
KEPT void *relay(void *count) {
    pthread_t thread;
    usleep(1000);
    if ((long)count > 1 && pthread_create(&thread, &small, relay, (char *)count - 1)) abort();
    return call_once(NULL);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    long count = argc > 2 ? atol(argv[2]) : 0;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("hang")) {
        pthread_create(&thread, NULL, until_a_line, NULL);
        say("ready");
        stuck(NULL);
    }
    if (IS("orphan")) pthread_create(&thread, NULL, orphan, NULL), pthread_exit(NULL);
    if (IS("faults")) touch(count);
    if (IS("spawn")) {
        pthread_barrier_init(&barrier, NULL, 3 * count + 1);
        pthread_create(&thread, NULL, spawn, (void *)count);
        pthread_create(&thread, NULL, relay, (void *)count);
        say("ready");
        spawn((void *)count);
        getchar();
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    return 0;
}
