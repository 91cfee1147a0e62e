// Allocates in known ways. Each argument names a step, and the steps run in order.
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP __attribute__((noipa)) void
#define REPEAT(count) for (int i = 0; i < (count); i++)
#define CHECK(condition) ((condition) ? (void)0 : abort())

static void *volatile last;
static volatile size_t too_much = SIZE_MAX / 2;

// Without stdio, which would allocate.
static void say(int fd, const char *line) {
    char text[100];
    CHECK(write(fd, text, snprintf(text, sizeof text, "%s\n", line)) > 0);
}

// 100 blocks, 100,000 bytes.
STEP leak(void) { REPEAT(100) last = malloc(1000); }

// 2,000 blocks, 600,000 bytes, all freed.
STEP churn(void) { REPEAT(2000) free(last = malloc(300)); }

// Holds 10 blocks, 50,000 bytes, however often it runs.
STEP cache(void) {
    static void *slots[10];
    REPEAT(10) free(slots[i]), slots[i] = malloc(5000);
}

STEP by_calloc(void) { last = calloc(7, 11); }
STEP by_memalign(void) { last = memalign(256, 101); }
STEP by_aligned_alloc(void) { last = aligned_alloc(64, 128); }
STEP by_reallocarray(void) { last = reallocarray(NULL, 3, 50); }

STEP by_posix_memalign(void) {
    void *kept, *freed;
    CHECK(!posix_memalign(&kept, 512, 103) && !posix_memalign(&freed, 512, 1000));
    CHECK(posix_memalign(&kept, 3, 5000));
    free(last = freed);
    last = kept;
}

// Allocates 10, 200,000 and 30 bytes, and holds the last.
STEP by_realloc(void) {
    void *block = realloc(last = NULL, 10);
    block = realloc(realloc(block, 200000), 30);
    CHECK(!realloc(block, too_much));
}

STEP in_vain(void) {
    CHECK(!(last = malloc(too_much)) && !(last = calloc(too_much, 4)));
    free(last);
}

STEP kinds(void) {
    by_calloc(), by_memalign(), by_aligned_alloc(), by_reallocarray();
    by_posix_memalign(), by_realloc(), in_vain();
    last = NULL;
}

STEP aligned_in_global(void) {
    static void *block;
    // GCC would pass a direct call a place on the stack.
    typeof(posix_memalign) *volatile allocate = posix_memalign;
    CHECK(!allocate(&block, 512, 77));
}

// Four threads allocate 500 blocks of 64 bytes each, and all but 5 of each are freed by others.
static void *volatile mailbox;

__attribute__((noipa)) void *hand_over(void *unused) {
    REPEAT(495) {
        free(__atomic_exchange_n(&mailbox, malloc(64), __ATOMIC_SEQ_CST));
        if (i % 16 == 0) sched_yield();
    }
    REPEAT(5) last = malloc(64);
    return unused;
}

STEP threads(void) {
    pthread_t all[4];
    REPEAT(4) CHECK(!pthread_create(&all[i], NULL, hand_over, NULL));
    REPEAT(4) pthread_join(all[i], NULL);
    free(__atomic_exchange_n(&mailbox, NULL, __ATOMIC_SEQ_CST));
}

static void *yield(void *times) {
    REPEAT((intptr_t)times) sched_yield();
    return NULL;
}

// Threads come and go on one CPU, where the kernel may swap their events as it switches.
STEP brief_threads(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    for (intptr_t round = 0; round < 20; round++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, yield, (void *)round));
        yield((void *)(round % 3));
        pthread_join(thread, NULL);
    }
}

// 100,000 blocks of sizes that take turns, 100,000,000 bytes.
STEP volume(void) {
    static const size_t sizes[] = {24, 200, 776, 3000};
    REPEAT(100000) free(last = malloc(sizes[i % 4]));
}

// Each of these allocates 4,000 blocks of 256 bytes, and holds 2,000 of them.
#define MANY(name, allocation)          \
    STEP name(void) {                   \
        void *block;                    \
        REPEAT(4000) {                  \
            allocation, last = block;   \
            if (i % 2) free(block);     \
        }                               \
    }

MANY(many_by_malloc, block = malloc(256))
MANY(many_by_calloc, block = calloc(8, 32))
MANY(many_by_realloc, (last = NULL, block = realloc(last, 256)))
MANY(many_by_growing, block = realloc(last = malloc(0), 256))
// With so little alignment, these hand over to `malloc` or call it.
MANY(many_by_memalign, block = memalign(8, 256))
MANY(many_by_posix_memalign, CHECK(!posix_memalign(&block, 16, 256)))
MANY(many_by_aligned_alloc, block = aligned_alloc(128, 256))

// 4,000 blocks of 256 bytes, which are all replaced by empty ones.
STEP many_replaced(void) { REPEAT(4000) free(realloc(last = malloc(256), 0)); }

// 4,000 blocks of 256 bytes, each in place of the one before.
STEP many_regrown(void) {
    void *block = NULL;
    REPEAT(4000) block = realloc(block, 256);
    free(block);
}

STEP many(void) {
    many_by_malloc(), many_by_calloc(), many_by_realloc(), many_by_growing(), many_by_memalign();
    many_by_posix_memalign(), many_by_aligned_alloc(), many_replaced(), many_regrown();
    last = NULL;
}

static volatile int is_done;

__attribute__((noipa)) void *check_blocks(void *unused) {
    while (!is_done) {
        char *block = calloc(1, 100);
        CHECK(block[99] == 0);
        block = realloc(memset(block, 'x', 100), 4000);
        CHECK(block[99] == 'x');
        free(last = block);
        usleep(100);
    }
    return unused;
}

// Says that it waits, and does so until a byte or the end of its input.
STEP await(void) {
    char byte;
    say(1, "waiting");
    CHECK(read(0, &byte, 1) >= 0);
}

// Two threads use the heap meanwhile.
STEP busy(void) {
    pthread_t all[2];
    is_done = 0;
    REPEAT(2) CHECK(!pthread_create(&all[i], NULL, check_blocks, NULL));
    await();
    is_done = 1;
    REPEAT(2) pthread_join(all[i], NULL);
}

// Takes a snapshot, which has its time once the line has been read.
static void mark(const char *name) {
    int fifo = open("marks", O_WRONLY), unread;
    say(fifo, name);
    while (!ioctl(fifo, FIONREAD, &unread) && unread) usleep(1000);
    close(fifo);
}

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// Two children leak, one after the other, under one pid.
STEP same_pid(void) {
    pid_t pid = 0;
    REPEAT(2) {
        uint64_t arguments[11] = {[4] = SIGCHLD, [8] = i ? (uintptr_t)&pid : 0, [9] = i};
        pid_t child = syscall(435 /* clone3 */, arguments, sizeof arguments);
        if (child == 0) leak(), _exit(0);
        await_success(pid = child);
    }
}

static char **remaining;
static pthread_t first_thread;

int main(int argc, char **argv);

static void *take_over(void *count) {
    pthread_join(first_thread, NULL);
    usleep(300000);
    exit(main((intptr_t)count, remaining));
}

int main(int argc, char **argv) {
#define NAMED(step) {#step, step}
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {
        NAMED(leak),   NAMED(churn), NAMED(cache), NAMED(kinds),    NAMED(aligned_in_global),
        NAMED(volume), NAMED(await), NAMED(busy),  NAMED(same_pid), NAMED(brief_threads),
        NAMED(threads), NAMED(many),
    };
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        if (!strcmp(word, "fork")) {
            // The child takes the remaining steps.
            pid_t child = fork();
            if (child) return await_success(child), 0;
        } else if (!strcmp(word, "hand_on")) {
            // Another thread takes the remaining steps, a while after this one has ended.
            pthread_t next;
            remaining = argv + at, first_thread = pthread_self();
            CHECK(!pthread_create(&next, NULL, take_over, (void *)(intptr_t)(argc - at)));
            pthread_exit(NULL);
        } else if (!strcmp(word, "exec")) {
            execv(argv[at + 1], argv + at + 1);
            abort();
        } else if (!strncmp(word, "hold=", 5)) {
            // That thread stands still until this process ends.
            pid_t tid = atoi(word + 5);
            CHECK(!ptrace(PTRACE_SEIZE, tid, 0, 0) && !ptrace(PTRACE_INTERRUPT, tid, 0, 0));
        } else if (word[0] == '@') {
            mark(word + 1);
        } else {
            size_t step = 0;
            while (strcmp(word, steps[step].name)) CHECK(++step < sizeof steps / sizeof *steps);
            steps[step].run();
        }
    }
    return 0;
}
