// Usage: app FOLDER [ROUNDS]
//
// A stand-in app. FOLDER has base.apk and base.vdex, which both hold classes.dex. Each round goes
// down one stack of methods of com.example.App, works a little in each, and then rests:
//
//     inApk > inVdex > compiled > inMemory > extracted > hot
//
// `compiled` and `hot` are JIT code, and the others are interpreted. After SIGUSR1, or half of
// ROUNDS, `recompiled` takes the address of `hot`, and calls the zygote's java.lang.Shared.code.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "art.h"

// An emulated phone is slow.
#ifdef __x86_64__
enum { TURNS = 2000000 };
#else
enum { TURNS = 100000 };
#endif

static struct { Method *code; const void *dex_pc; } stack[8];
static int height, depth;
static volatile sig_atomic_t is_told_to_recompile;

static void on_signal(int signal) { is_told_to_recompile = signal; }

static void invoke(void) {
    int level = depth++;
    stack[level].code(depth < height ? invoke : NULL, TURNS, stack[level].dex_pc);
    depth--;
}

static uint32_t size_of(const char *dex) { return *(const uint32_t *)(dex + 32); }

// The file stays open, as an app's APK does.
static const char *map_dex(const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY);
    size_t size = lseek(file, 0, SEEK_END);
    if (file < 0) perror(path), exit(1);
    return memmem(mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), size, "dex\n0", 5);
}

static const char *copy_dex(const char *dex, const char *name) {
    char *copy = mmap(NULL, size_of(dex), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, dex, size_of(dex));
    mprotect(copy, size_of(dex), PROT_READ);
    // Not every kernel can name memory.
    prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, copy, size_of(dex), name);
    return copy;
}

static void push_interpreted(const char *dex, char number) {
    const char first_instruction[] = {0x14, 0, number, 0, 0xed, 0x5e};
    art_load_dex(dex, size_of(dex));
    stack[height].code = ExecuteNterpImpl;
    stack[height++].dex_pc = memmem(dex, size_of(dex), first_instruction, 6);
}

int main(int count, char **words) {
    long rounds = count > 2 ? atol(words[2]) : -1;
    // A thread's name has room for the last 15 bytes of the package's.
    size_t length = strlen(words[0]);
    prctl(PR_SET_NAME, words[0] + (length > 15 ? length - 15 : 0));
    signal(SIGUSR1, on_signal);

    // The kernel allows 79 bytes. A longer name is refused, and the memory stays without one.
    char extracted[4096];
    snprintf(extracted, sizeof extracted, "dalvik-classes.dex extracted in memory from %s/base.apk", words[1]);
    const char *dex = map_dex(words[1], "base.apk");
    push_interpreted(dex, 1);
    push_interpreted(map_dex(words[1], "base.vdex"), 2);
    stack[height++].code = art_compile("com.example.App.compiled", 0, 0);
    push_interpreted(copy_dex(dex, "dalvik-DEX data"), 3);
    push_interpreted(copy_dex(dex, extracted), 4);
    int hot = height++;
    stack[hot].code = art_compile("com.example.App.hot", 1, 0);
    puts("running");
    fflush(stdout);

    for (long round = 0; round != rounds; round++) {
        if (height == hot + 1 && (is_told_to_recompile || (rounds > 0 && round == rounds / 2))) {
            stack[hot].code = art_compile("com.example.App.recompiled", 1, 0);
            stack[height++].code = art_compile("java.lang.Shared.code", 0, 1);
        }
        invoke();
        usleep(10000);
    }
}
