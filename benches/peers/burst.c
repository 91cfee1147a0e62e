// 200 threads that start together, and spin for 2 ms each.
#include <pthread.h>
#include <time.h>

#define THREADS 200

static pthread_barrier_t start;
static volatile unsigned long sink;

static long cpu_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

static void *spin(void *unused) {
    pthread_barrier_wait(&start);
    for (long end = cpu_micros() + 2000; cpu_micros() < end;) {
        for (int i = 0; i < 20000; i++) sink++;
    }
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, spin, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return 0;
}
