// Allocates in the ways that only some allocators have, and in awkward places. Each argument names a
// step. With -DPLUGIN=NAME it is a library, whose function NAME leaks 700 bytes by `new[]`, and
// with -DJEMALLOC 300 more by `mallocx`.
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

#define STEP extern "C" __attribute__((noipa)) void
#define REPEAT(count) for (int i = 0; i < (count); i++)
#define CHECK(condition) ((condition) ? (void)0 : abort())

static void *volatile last;

#ifdef PLUGIN
extern "C" void *mallocx(size_t, int);

STEP PLUGIN() {
    last = new char[700];
#ifdef JEMALLOC
    last = mallocx(300, 0);
#endif
}
#else
#ifdef JEMALLOC
#define OPTIONAL
#else
#define OPTIONAL __attribute__((weak))
#endif
extern "C" OPTIONAL void *mallocx(size_t, int);
extern "C" OPTIONAL void *rallocx(void *, size_t, int);
extern "C" OPTIONAL void sdallocx(void *, size_t, int);

// 10,000,000 bytes each, and as much again that is freed.
STEP by_malloc() { REPEAT(1000) last = malloc(10000), free(last = malloc(10000)); }
STEP by_new() { REPEAT(1000) last = new char[10000], delete[] static_cast<char *>(last = new char[10000]); }

// Holds 3,000 bytes. Without jemalloc, it is the profiler that has these functions.
STEP by_mallocx() {
    CHECK(static_cast<char *>(last = mallocx(1000, 0x40))[999] == 0);
    last = rallocx(mallocx(100, 0), 2000, 0);
    sdallocx(mallocx(5000, 0), 5000, 0);
}

// Holds 500 bytes, of whichever of these the allocator has.
STEP by_own_name() {
    const char *prefix = dlsym(RTLD_DEFAULT, "tc_version") ? "tc" : "mi";
    char names[2][16] = {"??_malloc", "??_free"};
    REPEAT(2) memcpy(names[i], prefix, 2);
    auto allocate = reinterpret_cast<void *(*)(size_t)>(dlsym(RTLD_DEFAULT, names[0]));
    last = allocate(500);
    reinterpret_cast<void (*)(void *)>(dlsym(RTLD_DEFAULT, names[1]))(allocate(900));
}

// Holds 11 bytes, which it gets after `new` has thrown.
STEP after_throwing() {
    static volatile size_t too_much = SIZE_MAX / 4;
    try {
        last = new char[too_much];
    } catch (const std::bad_alloc &) {
        last = new char[11];
    }
}

// Holds 42 bytes, from a stack that ends in a hole.
STEP on_coroutine() { last = malloc(42), errno = 0; }

STEP coroutine() {
    static ucontext_t here, there;
    char *stack = static_cast<char *>(mmap(0, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    munmap(stack + (1 << 16), 1 << 16);
    getcontext(&there);
    there.uc_stack = {stack, 0, 1 << 16}, there.uc_link = &here;
    makecontext(&there, on_coroutine, 0);
    swapcontext(&here, &there);
}

// Threads allocate while signals arrive and children are forked. It holds nothing.
STEP turmoil() {
    signal(SIGALRM, [](int) { free(last = nullptr); });
    itimerval often = {{0, 500}, {0, 500}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    auto work = [] {
        REPEAT(1000) {
            errno = EDOM;
            char *volatile block = static_cast<char *>(calloc(1, 100 + i));
            CHECK(errno == EDOM || errno == ENOMEM);
            block[99] = 1, block = static_cast<char *>(realloc(block, 3000));
            CHECK(block[99] == 1);
            free(block);
        }
    };
    std::thread all[3];
    for (auto &thread : all) thread = std::thread(work);
    REPEAT(10) {
        int status;
        if (fork() == 0) free(last = malloc(10)), _exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
    for (auto &thread : all) thread.join();
    setitimer(ITIMER_REAL, &never, nullptr);
}

// Maps 64 pages of 64 KiB, and in the end holds 10, 20 and 40.
STEP by_mmap() {
    const size_t page = 1 << 16;
    auto map = [](size_t size, int protection) {
        return static_cast<char *>(mmap(0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    };
    char *region = map(64 * page, PROT_READ);
    munmap(region + 10 * page, 34 * page);
    last = mremap(map(page, PROT_READ), page, 40 * page, MREMAP_MAYMOVE);
    munmap(map(5 * page, PROT_READ), 5 * page);
    last = map(99 * page, PROT_NONE);
}

// The most is held in `crest`: 30,000,000 bytes, which are resident when it takes a snapshot.
static void *blocks[3];
STEP own_allocate(void **block) { *block = memset(last = malloc(10000000), 1, 10000000); }
STEP crest() {
    REPEAT(3) own_allocate(&blocks[i]);
    usleep(300000);
    REPEAT(3) free(blocks[i]);
}

STEP idle() { usleep(2500000); }

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at++) {
        if (!strcmp(argv[at], "_exit")) _exit(0);
        reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, argv[at]))();
    }
}
#endif
