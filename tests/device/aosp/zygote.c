// Usage: zygote PACKAGE
//
// Runs the app while the property debug.run.PACKAGE is 1. When debug.save.PACKAGE becomes 1, it saves
// a file where the app API would. Init starts this as the app's user and in its SELinux domain before
// the policy is enforced, since only Android's zygote may enter one later.
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int __system_property_get(const char *name, char *value);
int __system_property_wait(const void *property, uint32_t serial, uint32_t *new_serial, const void *timeout);

static int is_set(const char *verb, const char *package) {
    char name[128], value[92];
    snprintf(name, sizeof name, "debug.%s.%s", verb, package);
    return __system_property_get(name, value) && *value == '1';
}

static void save_recording(const char *package) {
    char home[128];
    snprintf(home, sizeof home, "/data/data/%s", package);
    if (chdir(home)) return;
    mkdir("simpleperf_data", 0700);
    int file = creat("simpleperf_data/own.data", 0600);
    dprintf(file, "a recording\n");
    close(file);
}

int main(int count, char **words) {
    char *package = words[1], folder[128], program[160];
    snprintf(folder, sizeof folder, "/data/app/%s", package);
    snprintf(program, sizeof program, "%s/app_process", folder);
    // The emulated cores share a clock, so work on the other one would count as the app's.
    sched_setaffinity(0, sizeof(long), (cpu_set_t *)&(long){1});
    for (uint32_t serial = 0, app = 0;; __system_property_wait(NULL, serial, &serial, NULL)) {
        if (is_set("save", package)) save_recording(package);
        int is_wanted = is_set("run", package);
        if (is_wanted && !app && !(app = fork())) return execl(program, package, folder, NULL);
        if (!is_wanted && app) {
            kill(app, SIGKILL);
            waitpid(app, NULL, 0);
            app = 0;
        }
    }
}
