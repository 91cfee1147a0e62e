// Serves 200 requests of 1 ms, of which one is slow.
//
// Usage: server lock|chain|compute|cpu|disk|none [markers] [forever]
//
//   lock     it waits 80 ms for a mutex that `janitor` holds in compact_cache
//   chain    likewise, but compact_cache is itself waiting for `loader`, which is in read_index
//   compute  it spends 80 ms in rebuild_table
//   cpu      `hog` takes its CPU
//   disk     it waits uninterruptibly, in vfork
//
// With `markers`, each request is marked as ATrace would, and with `forever` the rounds repeat.
// With -DATRACE, Android's own libcutils writes the markers; with -DAPP too, it is an app.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

// An emulated phone takes a second for some tens of its milliseconds.
#ifndef REQUESTS
#define REQUESTS 200
#endif

enum { SLOW_REQUEST = REQUESTS * 3 / 5, SLOW_MS = 80 };

static const char *mode = "";
static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted, begun, index_wanted, index_read;
static int marker = -1;
static volatile unsigned long sink;

static int is(const char *name) { return strcmp(mode, name) == 0; }

INLINED double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

INLINED void work(double ms) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 5000; i++) sink += i;
}

#ifdef ATRACE
unsigned long atrace_get_enabled_tags(void);
void atrace_begin_body(const char *), atrace_end_body(void);
void atrace_async_begin_body(const char *, int), atrace_async_end_body(const char *, int);

// As the NDK's ATrace_beginSection and its kin.
static void mark(char phase, const char *name) {
    enum { TAG_APP = 1 << 12 };
    if (!(atrace_get_enabled_tags() & TAG_APP)) return;
    if (phase == 'B') atrace_begin_body(name);
    if (phase == 'E') atrace_end_body();
    if (phase == 'S') atrace_async_begin_body(name, 1);
    if (phase == 'F') atrace_async_end_body(name, 1);
}
#else
static void mark(char phase, const char *name) {
    char line[64];
    int length = sprintf(line, "%c|%d|%s%s", phase, getpid(), name, phase == 'S' || phase == 'F' ? "|1" : "");
    if (marker >= 0 && write(marker, line, length) < 0) perror("mark");
}
#endif

NAMED void read_index(void) { work(SLOW_MS); }
NAMED void rebuild_table(void) { work(SLOW_MS); }
NAMED void burn(void) { work(SLOW_MS); }

NAMED void compact_cache(void) {
    pthread_mutex_lock(&cache);
    sem_post(&begun);
    if (is("chain")) {
        sem_post(&index_wanted);
        sem_wait(&index_read);
    } else {
        work(SLOW_MS);
    }
    pthread_mutex_unlock(&cache);
    sink++;
}

static void *janitor(void *unused) {
    prctl(PR_SET_NAME, is("cpu") ? "hog" : "janitor");
    while (sem_wait(&wanted) == 0) is("cpu") ? burn() : compact_cache();
    return unused;
}

static void *loader(void *unused) {
    prctl(PR_SET_NAME, "loader");
    while (sem_wait(&index_wanted) == 0) {
        read_index();
        sem_post(&index_read);
    }
    return unused;
}

NAMED void look_up(void) {
    mark('B', "look up");
    pthread_mutex_lock(&cache);
    pthread_mutex_unlock(&cache);
    mark('E', "");
}

NAMED void spawn_helper(void) {
    if (vfork() == 0) {
        usleep(SLOW_MS * 1000);
        _exit(0);
    }
    sink++;
}

// Only root may give the hog a real-time priority, but anyone may lower their own.
static int is_hog_real_time;

INLINED void give_way_to_the_hog(void) {
    struct sched_param none = {0};
    if (!is_hog_real_time) sched_setscheduler(0, SCHED_IDLE, &none);
    sem_post(&wanted);
}

void *volatile leaked;

NAMED void handle_request(int is_slow) {
    if (is_slow && is("compute")) rebuild_table();
    if (is_slow && is("disk")) spawn_helper();
    if (is_slow && is("cpu")) give_way_to_the_hog();
    look_up();
    leaked = malloc(100);
    work(1);
}

// Confines the threads to one CPU, so that the hog can take ours.
static void share_a_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int count, char **words) {
    int is_endless = 0;
    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "markers") == 0) marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
        else if (strcmp(words[i], "forever") == 0) is_endless = 1;
        else mode = words[i];
    }
#ifdef APP
    // An app keeps its APK open.
    if (openat(open(words[1], O_RDONLY), "base.apk", O_RDONLY) < 0) return 1;
    mode = "lock", is_endless = 1;
#endif
    if (is("cpu")) share_a_cpu();
    pthread_t helpers[2];
    sem_t *all[] = {&wanted, &begun, &index_wanted, &index_read};
    for (int i = 0; i < 4; i++) sem_init(all[i], 0, 0);
    pthread_create(&helpers[0], NULL, janitor, NULL);
    pthread_create(&helpers[1], NULL, loader, NULL);
    if (is("cpu")) is_hog_real_time = !pthread_setschedparam(helpers[0], SCHED_FIFO, &(struct sched_param){1});
    do {
        mark('S', "round");
        for (int number = 0; number < REQUESTS; number++) {
            int is_slow = number == SLOW_REQUEST;
            if (is_slow && (is("lock") || is("chain"))) {
                sem_post(&wanted);
                sem_wait(&begun);
            }
            char title[32];
            sprintf(title, "request %d", number);
            mark('B', title);
            handle_request(is_slow);
            mark('E', "");
            usleep(200);
        }
        mark('F', "round");
    } while (is_endless);
    return 0;
}
