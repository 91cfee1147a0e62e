// Usage: allocate ROUNDS STEPS [realloc]. Each round computes for STEPS steps, and then replaces one
// of a thousand blocks, 20 frames deep. Writes the seconds that they all took to the file `seconds`,
// and prints those and its own CPU time.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *blocks[1000];
static volatile unsigned long state = 1;
static int uses_realloc;

__attribute__((noipa)) static void descend(int depth, long round) {
    volatile char frame[100];
    frame[0] = 0;
    if (depth > 0) {
        descend(depth - 1, round);
    } else if (uses_realloc) {
        blocks[round % 1000] = realloc(blocks[round % 1000], 16 + state % 512);
    } else {
        free(blocks[round % 1000]);
        blocks[round % 1000] = malloc(16 + state % 512);
    }
    frame[0]++;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc < 3) return 1;
    uses_realloc = argc > 3;
    long rounds = atol(argv[1]), steps = atol(argv[2]);
    double began = now();
    for (long round = 0; round < rounds; round++) {
        unsigned long value = state;
        for (long step = 0; step < steps; step++) value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
        state = value;
        descend(20, round);
    }
    double seconds = now() - began;
    printf("%f %f\n", seconds, (double)clock() / CLOCKS_PER_SEC);
    FILE *file = fopen("seconds", "w");
    return !file || fprintf(file, "%f", seconds) < 0 || fclose(file);
}
