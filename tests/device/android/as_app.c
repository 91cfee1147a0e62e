// Stand-ins for the programs that take on an app's uid, chosen by the name that this is run under:
// `run-as`, `simpleperf_app_runner`, and for `am` the `zygote`, which starts and stops apps.
// The guest has no SELinux, so they apply the rules of its policy that simpleperf has met.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct { char name[128], home[256], seinfo[64]; int uid, is_debuggable, is_profileable; } app;

static int find_app(const char *name) {
    FILE *list = fopen("/data/system/packages.list", "re");
    while (fscanf(list, "%127s %d %d %255s %63s %*s %d %*d", app.name, &app.uid, &app.is_debuggable,
                  app.home, app.seinfo, &app.is_profileable) == 6)
        if (!strcmp(app.name, name)) return 1;
    return 0;
}

static void become_app(void) {
    if (setgroups(0, NULL) || setgid(app.uid) || setuid(app.uid) || chdir(app.home))
        err(1, "cannot become %s", app.name);
}

static int api_level(void) {
    int level = 0;
    FILE *answer = popen("/system/bin/getprop ro.build.version.sdk", "r");
    if (fscanf(answer, "%d", &level) != 1) errx(1, "there is no API level");
    pclose(answer);
    return level;
}

static int may_keep(int fd, int is_runner, int level) {
    char link[32], path[256] = {0};
    struct stat file;
    int flags = fcntl(fd, F_GETFL), mode = flags & O_ACCMODE;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fstat(fd, &file) || readlink(link, path, sizeof path - 1) < 0 || S_ISCHR(file.st_mode)) return 1;
    if (!strncmp(path, "socket:", 7)) return !is_runner || level >= 36;
    if (!strncmp(path, "pipe:", 5)) return !is_runner || mode == O_RDONLY || level >= 31;
    return S_ISREG(file.st_mode) && !strncmp(path, "/data/local/tmp/", 16) && !(flags & O_APPEND) &&
           (!is_runner || mode == O_WRONLY);
}

// As the kernel does when a program enters a domain that may not use them.
static void swap_descriptors_for_null(int is_runner) {
    int level = api_level(), null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd < 64; fd++)
        if (!may_keep(fd, is_runner, level)) dup2(null, fd);
}

// The domain of `run-as` may not look into the processes of a platform-signed app.
static void hide_processes(void) {
    char path[300];
    snprintf(path, sizeof path, "%s/.pids", app.home);
    FILE *pids = fopen(path, "re");
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)) err(1, "unshare");
    for (int pid; pids && fscanf(pids, "%d", &pid) == 1;) {
        snprintf(path, sizeof path, "/proc/%d", pid);
        mount("none", path, "tmpfs", 0, "mode=0");
    }
}

// Has /proc show the domain that this process would have.
static void wear_label(const char *domain) {
    char label[64], place[64];
    snprintf(label, sizeof label, "/data/android/%s", domain);
    snprintf(place, sizeof place, "/proc/%d/attr/current", getpid());
    dprintf(open(label, O_WRONLY | O_CREAT | O_CLOEXEC, 0644), "u:r:%s:s0", domain);
    if (mount(label, place, NULL, MS_BIND, NULL)) err(1, "%s", place);
}

// The system's simpleperf may measure the kernel even where nothing else may.
static void become_app_with_kernel_access(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    unsigned bit = CAP_TO_MASK(CAP_PERFMON);
    struct __user_cap_data_struct sets[2] = {{0}, {bit, bit, bit}};
    prctl(PR_SET_KEEPCAPS, 1);
    become_app();
    if (syscall(SYS_capset, &header, sets) || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_PERFMON, 0, 0))
        err(1, "cannot keep CAP_PERFMON");
}

static char **after_user(char **words) {
    if (!*words || strcmp(*words, "--user")) return words;
    if (!words[1] || strcmp(words[1], "0")) errx(1, "there is only user 0");
    return words + 2;
}

static int run_as(const char *package, char **words) {
    swap_descriptors_for_null(0);
    if (!find_app(package)) errx(1, "unknown package: %s", package);
    if (!app.is_debuggable) errx(1, "package not debuggable: %s", package);
    if (strstr(app.seinfo, "privapp")) errx(1, "couldn't stat %s: Permission denied", app.home);
    if (!strcmp(app.seinfo, "platform")) hide_processes();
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
                                   " --group --exclude-uid --include-uid --interval -m -p --size-limit -t ")) {
            errx(1, "arg isn't allowed: %s", flag);
        }
    }
}

static int run_simpleperf(char *package, char **words) {
    swap_descriptors_for_null(1);
    if (!find_app(package)) errx(1, "failed to find package %s", package);
    words = after_user(words);
    if (!*words) errx(1, "no simpleperf command name");
    if (!strcmp(*words, "--show-app-type"))
        return puts(app.is_debuggable ? "debuggable" : app.is_profileable ? "profileable" : "non_profileable") < 0;
    if (!is_among(*words, " record stat api-collect ")) errx(1, "cmd isn't allowed: %s", *words);
    check_flags(words + 1);
    if (!app.is_debuggable && !app.is_profileable)
        errx(1, "package is neither debuggable nor profileable from shell: %s", package);
    api_level() >= 36 ? become_app_with_kernel_access() : become_app();
    char *line[256] = {"/system/bin/simpleperf", *words, "--app", package};
    for (int i = 1; words[i] && i < 250; i++) line[3 + i] = words[i];
    execv(*line, line);
    err(1, "exec failed");
}

// `zygote PACKAGE start PROCESS [ROUNDS]` becomes that process. `zygote PACKAGE stop` ends them all.
static int zygote(const char *package, char **words) {
    char folder[256], program[300];
    if (!find_app(package)) errx(1, "unknown package: %s", package);
    if (!strcmp(*words, "start") && !strcmp(app.seinfo, "platform")) wear_label("platform_app");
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
