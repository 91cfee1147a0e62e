// Waits for a thread, and then for a child with several. Each wakes it by exiting.
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NAP_US = 100000 };

// It is seen under its creator's name first.
static void *worker(void *unused) {
    usleep(1000);
    usleep(1000);
    prctl(PR_SET_NAME, "worker");
    usleep(NAP_US);
    return unused;
}

static void *straggler(void *unused) {
    prctl(PR_SET_NAME, "straggler");
    usleep(NAP_US);
    return unused;
}

int main(void) {
    pthread_t thread;
    usleep(NAP_US);
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        pthread_create(&thread, NULL, straggler, NULL);
        pthread_exit(NULL);
    }
    return wait(NULL) < 0;
}
