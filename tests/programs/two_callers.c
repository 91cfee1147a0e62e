// `first` (a quarter of the time) and `second` reach the same frames, whose callers lie beyond any
// copy of the stack unless it is flat. Each has its own leaf, so that a wrong caller shows in a single stack.
// Arguments: wide|deep|lopsided|heap|flat, the number of rounds, and the number of threads.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noipa))

static volatile unsigned long sink;
static const char *shape;
static long rounds, quarter_us;
static void *volatile block;

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

KEPT void spin(long us) {
    if (shape[0] == 'h') block = malloc(100000);
    for (long end = cpu_us() + us; cpu_us() < end;) {
        for (int i = 0; i < 5000; i++) sink++;
    }
}

KEPT void leaf_of_first(long us) { spin(us), sink += 1; }
KEPT void leaf_of_second(long us) { spin(us), sink += 2; }

KEPT void wide(void (*leaf)(long), long us) {
    volatile char room[65536];
    room[0] = 1;
    leaf(us);
    sink += room[0];
}

// Works at the bottom, and for `on_the_way` at each level.
KEPT void deep(void (*leaf)(long), long us, int depth, long on_the_way) {
    volatile char room[1000];
    room[0] = 1;
    if (on_the_way) leaf(on_the_way);
    if (depth) deep(leaf, us, depth - 1, on_the_way);
    else leaf(us);
    sink += room[0];
}

KEPT void descend(void (*leaf)(long), long us) {
    if (shape[0] == 'w' || shape[0] == 'h') wide(leaf, us);
    else if (shape[0] == 'l' && leaf == leaf_of_first) deep(leaf, 0, 200, us / 200);
    else deep(leaf, us, shape[0] == 'f' ? 10 : 200, 0);
    sink++;
}

KEPT void first(void) { descend(leaf_of_first, quarter_us), sink += 1; }
KEPT void second(void) { descend(leaf_of_second, 3 * quarter_us), sink += 2; }

KEPT void *run(void *unused) {
    for (long round = 0; round < rounds; round++) first(), second();
    return unused;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    shape = argv[1], rounds = atol(argv[2]), quarter_us = 250000 / rounds;
    pthread_t threads[8];
    for (int i = 1; i < atoi(argv[3]); i++) pthread_create(&threads[i], NULL, run, NULL);
    run(NULL);
    for (int i = 1; i < atoi(argv[3]); i++) pthread_join(threads[i], NULL);
    return 0;
}
