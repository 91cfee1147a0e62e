// usage: busy FRAMES BYTES [ITERATIONS]
// Spins under that many frames of that size: for ever, or else prints the microseconds that
// it took, in all and on its CPU.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

__attribute__((noipa)) void descend(int frames, int bytes, unsigned long iterations) {
    // The return address and the frame pointer take the other 16.
    volatile char room[bytes > 16 ? bytes - 16 : 1];
    room[0] = 1;
    if (frames > 1) {
        descend(frames - 1, bytes, iterations);
    } else if (iterations) {
        while (iterations--) sink++;
    } else {
        // Without a system call, chance decides whether a recorder must load the kernel's symbols.
        for (;;)
            if (++sink % 65536 == 0) getppid();
    }
    sink += room[0];
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if (argc == 3) puts("ready"), fflush(stdout);
    long wall = micros(CLOCK_MONOTONIC), own = micros(CLOCK_THREAD_CPUTIME_ID);
    descend(atoi(argv[1]), atoi(argv[2]), argc > 3 ? strtoul(argv[3], NULL, 10) : 0);
    printf("%ld %ld\n", micros(CLOCK_MONOTONIC) - wall, micros(CLOCK_THREAD_CPUTIME_ID) - own);
    return 0;
}
