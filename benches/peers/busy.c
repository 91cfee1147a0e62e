// usage: busy FRAMES BYTES [ITERATIONS]
// Spins under that many frames of that size: for ever, or else prints the microseconds it took.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static long micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

__attribute__((noipa)) void descend(int frames, int bytes, unsigned long iterations) {
    // The return address and the frame pointer take the other 16.
    volatile char room[bytes > 16 ? bytes - 16 : 1];
    room[0] = 1;
    if (frames > 1) {
        descend(frames - 1, bytes, iterations);
    } else {
        while (iterations--) sink++;
    }
    sink += room[0];
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if (argc == 3) puts("ready"), fflush(stdout);
    long began = micros();
    descend(atoi(argv[1]), atoi(argv[2]), argc > 3 ? strtoul(argv[3], NULL, 10) : -1UL);
    printf("%ld\n", micros() - began);
    return 0;
}
