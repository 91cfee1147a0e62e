// A load of known shape, which prints a line once it runs and ends with its parent.
//
//   changing_load            spends 75% of its time in first() and 25% in second(), and swaps the
//                            two at each SIGUSR1
//   changing_load PERCENT    uses that much of one core
//   changing_load burn MS    uses that much CPU time, and exits
//   changing_load pipes N    opens and closes N pipes, and exits
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_swapped;
static volatile long sink;

static void swap(int signal) {
    (void)signal;
    is_swapped = !is_swapped;
}

// The same instructions at the same alignment, so that a turn costs the same in both.
#define SPIN(name)                                                      \
    __attribute__((noipa, aligned(64))) void name(long turns) {         \
        for (unsigned long x = 1; turns--; x = x * x + 1)               \
            __asm__ volatile("" : "+r"(x));                             \
    }
SPIN(first)
SPIN(second)

// Rounds of one length would take about two sampling periods, and the samples fall in step with them.
__attribute__((noipa)) void both(void) {
    static unsigned long seed;
    seed = seed * 6364136223846793005u + 1;
    long turns = 50000 + (seed >> 33) % 100000;
    first(is_swapped ? turns : 3 * turns);
    second(is_swapped ? 3 * turns : turns);
    sink++;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    signal(SIGUSR1, swap);
    if (argc == 3 && !strcmp(argv[1], "pipes")) {
        for (int left = atoi(argv[2]), ends[2]; left-- && !pipe(ends);) close(ends[0]), close(ends[1]);
        return 0;
    }
    if (argc == 3) {
        while (seconds(CLOCK_PROCESS_CPUTIME_ID) < atof(argv[2]) / 1000) both();
        return 0;
    }
    double share = argc == 2 ? atof(argv[1]) / 100 : 1, start = seconds(CLOCK_MONOTONIC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // A load that sleeps may go ahead of other work, so that it gets its share on a busy machine.
    if (share < 1) sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    puts("running");
    fflush(stdout);
    for (;;) {
        both();
        while (share < 1 && seconds(CLOCK_PROCESS_CPUTIME_ID) > share * (seconds(CLOCK_MONOTONIC) - start))
            usleep(7000);
    }
}
