// The program of tests/recordings: two threads that compute, wait for each other and allocate.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static pthread_mutex_t till = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long sink;
static void *volatile last;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x, long step) {
    return (x ^ step) * 2654435761u;
}

APART void count(long steps) {
    unsigned long x = sink;
    while (steps--) x = mix(x, steps);
    sink = x;
}

APART void stock(int shelves) {
    if (shelves > 1) stock(shelves - 1);
    last = malloc(1000);
    count(2000000);
    sink++;
}

APART void sell(void) {
    pthread_mutex_lock(&till);
    free(last = malloc(300));
    count(3000000);
    usleep(2000);
    pthread_mutex_unlock(&till);
}

APART void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "clerk");
    sell();
    sell();
    return unused;
}

int main(void) {
    pthread_t clerk;
    pthread_create(&clerk, NULL, serve, NULL);
    stock(3);
    sell();
    return pthread_join(clerk, NULL);
}
