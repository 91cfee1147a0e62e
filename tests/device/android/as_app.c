// Stand-ins for the programs that take on an app's uid, chosen by the name that this is run under:
// `run-as`, `simpleperf_app_runner`, and for `am` the `zygote`, which starts and stops apps.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct { char name[128], home[256]; int uid, is_debuggable, is_profileable; } app;

static int find_app(const char *name) {
    FILE *list = fopen("/data/system/packages.list", "re");
    while (fscanf(list, "%127s %d %d %255s %*s %*s %d %*d", app.name, &app.uid, &app.is_debuggable,
                  app.home, &app.is_profileable) == 5)
        if (!strcmp(app.name, name)) return 1;
    return 0;
}

static void become_app(void) {
    if (setgroups(0, NULL) || setgid(app.uid) || setuid(app.uid) || chdir(app.home))
        err(1, "cannot become %s", app.name);
}

static char **after_user(char **words) {
    if (!*words || strcmp(*words, "--user")) return words;
    if (!words[1] || strcmp(words[1], "0")) errx(1, "there is only user 0");
    return words + 2;
}

static int run_as(const char *package, char **words) {
    if (!find_app(package)) errx(1, "unknown package: %s", package);
    if (!app.is_debuggable) errx(1, "package not debuggable: %s", package);
    words = after_user(words);
    become_app();
    setenv("HOME", app.home, 1);
    setenv("PATH", "/system/bin", 1);
    *words ? execvp(*words, words) : execlp("sh", "sh", NULL);
    err(1, "exec failed for %s", *words);
}

static int is_among(const char *word, const char *list) {
    char padded[256];
    snprintf(padded, sizeof padded, " %s ", word);
    return strstr(list, padded) != NULL;
}

// Android's runner has one list for each subcommand. These are the most used of their flags.
static void check_flags(char **words) {
    for (; *words; words++) {
        char *flag = *words, *path;
        if (is_among(flag, " --in-app --log-to-android-buffer -g --trace-offcpu --exit-with-parent"
                           " --no-inherit --stdio-controls-profiling --csv --per-thread --verbose "))
            continue;
        if (!*++words) errx(1, "invalid arg: %s", flag);
        if (is_among(flag, " --out-fd --stop-signal-fd --start_profiling_fd ")) {
            if (atoi(*words) < 3 || fcntl(atoi(*words), F_GETFD) < 0) errx(1, "invalid fd for arg: %s", flag);
        } else if (is_among(flag, " --tracepoint-events --symfs ")) {
            if (!(path = realpath(*words, NULL)) || strncmp(path, "/data/local/tmp/", 16))
                errx(1, "invalid path for arg: %s", flag);
        } else if (!is_among(flag, " --log --add-meta-info -c --call-graph --clockid --cpu --duration -e -f"
                                   " --group --interval -m -p --size-limit -t ")) {
            errx(1, "arg isn't allowed: %s", flag);
        }
    }
}

static int run_simpleperf(char *package, char **words) {
    if (!find_app(package)) errx(1, "failed to find package %s", package);
    words = after_user(words);
    if (!*words) errx(1, "no simpleperf command name");
    if (!strcmp(*words, "--show-app-type"))
        return puts(app.is_debuggable ? "debuggable" : app.is_profileable ? "profileable" : "non_profileable") < 0;
    if (!is_among(*words, " record stat api-collect ")) errx(1, "cmd isn't allowed: %s", *words);
    check_flags(words + 1);
    if (!app.is_debuggable && !app.is_profileable)
        errx(1, "package is neither debuggable nor profileable from shell: %s", package);
    become_app();
    char *line[256] = {"/system/bin/simpleperf", *words, "--app", package};
    for (int i = 1; words[i] && i < 250; i++) line[3 + i] = words[i];
    execv(*line, line);
    err(1, "exec failed");
}

// `zygote PACKAGE start PROCESS [ROUNDS]` becomes that process. `zygote PACKAGE stop` ends them all.
static int zygote(const char *package, char **words) {
    char folder[256], program[300];
    if (!find_app(package)) errx(1, "unknown package: %s", package);
    become_app();
    if (!strcmp(*words, "stop")) {
        FILE *pids = fopen(".pids", "r");
        for (int pid; pids && fscanf(pids, "%d", &pid) == 1;) kill(pid, SIGKILL);
        unlink(".pids");
        return 0;
    }
    dprintf(open(".pids", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), "%d\n", getpid());
    setsid();
    snprintf(folder, sizeof folder, "/data/app/%s", package);
    snprintf(program, sizeof program, "%s/app_process", folder);
    execl(program, words[1], folder, words[2], NULL);
    err(1, "%s", program);
}

int main(int count, char **words) {
    if (getuid() != 0 && getuid() != 2000) errx(1, "only 'shell' or 'root' users can run this program");
    if (count < 2) errx(1, "which package?");
    if (!strcmp(program_invocation_short_name, "run-as")) return run_as(words[1], words + 2);
    if (!strcmp(program_invocation_short_name, "zygote")) return zygote(words[1], words + 2);
    return run_simpleperf(words[1], words + 2);
}
