// Runs code, or keeps its stack, where a profiler does not expect it. The first argument says how.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

// Whole pages of their own, so that they can be replaced.
__attribute__((noipa, aligned(65536), section("moved"))) void spin(void) {
    for (long i = 0; i < 1000000; i++) __asm__ volatile("");
}
__asm__(".pushsection moved, \"ax\"; .subsection 1; .balign 65536; .popsection");

static void for_a_while(void (*work)(void)) {
    while (clock() < CLOCKS_PER_SEC * 2 / 5) work();
}

__attribute__((noipa)) void handler(int number) { for_a_while(spin); __asm__ volatile(""); }

__attribute__((noipa)) void coroutine(void) { for_a_while(spin); __asm__ volatile(""); }

static void move_to_anonymous_pages(void) {
    void *copy = mmap(0, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)spin, 65536);
    mremap(copy, 65536, 65536, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)spin);
    mprotect((void *)spin, 65536, PROT_READ | PROT_EXEC);
    __builtin___clear_cache((char *)spin, (char *)spin + 65536);
}

// Loads a copy of `library` that no path leads to.
static void *load(const char *library, int is_memfd, int closes) {
    char path[64] = "./copy.so";
    int fd = is_memfd ? memfd_create("copy", 0) : creat(path, 0755);
    if (is_memfd) sprintf(path, "/proc/self/fd/%d", fd);
    sendfile(fd, open(library, O_RDONLY), 0, 1 << 20);
    void *handle = dlopen(path, RTLD_NOW);
    if (!is_memfd) unlink(path);
    if (closes) close(fd);
    return dlsym(handle, "spin");
}

int main(int argc, char **argv) {
    stack_t other = {.ss_sp = malloc(65536), .ss_size = 65536};
    if (strcmp(argv[1], "signal") == 0) {
        sigaltstack(&other, 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
        raise(SIGUSR1);
    } else if (strcmp(argv[1], "coroutine") == 0) {
        ucontext_t ours, its;
        getcontext(&its);
        its.uc_stack = other, its.uc_link = &ours;
        makecontext(&its, coroutine, 0);
        swapcontext(&ours, &its);
    } else if (strcmp(argv[1], "moved") == 0) {
        move_to_anonymous_pages();
        puts("ready"), fflush(stdout);
        do for_a_while(spin), spin();
        while (argc > 2);
    } else {
        for_a_while(load(argv[3], strcmp(argv[1], "memfd") == 0, strcmp(argv[2], "closed") == 0));
    }
    return 0;
}
