// Spends 75% of its time in heavy() and 25% in light(), under 30 frames.
// usage: split [ROUNDS [ITERATIONS]]; with 0 rounds it prints "ready" and runs until killed.
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned long sink;

// One loop, at one alignment, so that an iteration costs the same in both functions.
#define SPIN(name)                                                       \
    __attribute__((noipa, aligned(64))) void name(unsigned long count) { \
        unsigned long x = sink;                                          \
        while (count--) x = (x ^ count) * 2654435761u;                   \
        sink = x;                                                        \
    }
SPIN(heavy)
SPIN(light)

__attribute__((noipa)) void descend(int depth, unsigned long count) {
    if (depth > 1) {
        descend(depth - 1, count);
    } else {
        heavy(3 * count);
        light(count);
    }
    sink++;
}

int main(int argc, char **argv) {
    long rounds = argc > 1 ? atol(argv[1]) : 100;
    unsigned long count = argc > 2 ? strtoul(argv[2], NULL, 10) : 1500000;
    if (rounds == 0) {
        puts("ready");
        fflush(stdout);
    }
    for (long round = 0; rounds == 0 || round < rounds; round++) descend(30, count);
    return 0;
}
