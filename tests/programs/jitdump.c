// A JIT for x86_64 that describes its code only in jit-PID.dump. Of five equal turns, `first` has
// three. `second` then takes its address for one, and is moved for the last. The code has no frame
// pointer, so only its unwind table leads to main. With an argument, the file is written at exit.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const unsigned char code[] = {
    0x55,                    //  0: push %rbp
    0x31, 0xed,              //  1: xor %ebp, %ebp
    0x48, 0x0f, 0xaf, 0xc0,  //  3: imul %rax, %rax
    0x48, 0xff, 0xcf,        //  7: dec %rdi
    0x75, 0xf7,              // 10: jnz 3
    0x5d,                    // 12: pop %rbp
    0xc3, 0xcc, 0xcc,        // 13: ret
};

static const unsigned char eh_frame[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
    // The code begins 48 bytes before the field that says so.
    24, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, 16, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x86, 2, 0x4c, 0x0e, 8, 0xc6, 0, 0,
};

static FILE *dump;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

#define PUT(...) fwrite((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}), 1, dump)

static void begin(uint64_t kind, uint64_t size) { PUT(kind | (16 + size) << 32, now()); }

static void load(char *at, const char *name, uint64_t line) {
    uint64_t address = (uint64_t)at;
    mprotect(at, 4096, PROT_READ | PROT_WRITE);
    memcpy(at, code, sizeof code);
    begin(2, 16 + 2 * (16 + sizeof "hot.toy"));
    PUT(address, 2);
    PUT(address, line - 1), fwrite("hot.toy", sizeof "hot.toy", 1, dump);
    PUT(address + 3, line), fwrite("hot.toy", sizeof "hot.toy", 1, dump);
    begin(4, 24 + sizeof eh_frame);
    PUT(sizeof eh_frame, 0, 0), fwrite(eh_frame, sizeof eh_frame, 1, dump);
    begin(0, 40 + strlen(name) + 1 + sizeof code);
    PUT(getpid() * 0x100000001, address, address, sizeof code, line);
    fwrite(name, strlen(name) + 1, 1, dump), fwrite(code, sizeof code, 1, dump);
}

static void run(char *at, long turns) {
    // In steps, since each change of protection reports the memory anew.
    for (long i = 0; i < turns * 10; i++) {
        mprotect(at, 4096, PROT_READ | PROT_WRITE), mprotect(at, 4096, PROT_READ | PROT_EXEC);
        struct timespec used, start;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        do ((void (*)(long))at)(100000), clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        while ((used.tv_sec - start.tv_sec) * 1000000000 + used.tv_nsec - start.tv_nsec < 8000000);
    }
}

int main(int argc, char **argv) {
    static char path[32], buffer[65536];
    sprintf(path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    setvbuf(dump, buffer, argc > 1 ? _IOFBF : _IONBF, sizeof buffer);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    PUT(0x14a695444, 40 | 62ull << 32, (uint64_t)getpid() << 32, now(), 0);
    puts(path);

    char *here = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *there = here + 4096;
    load(here, "first", 11), run(here, 3);
    load(here, "second", 22), run(here, 1);
    memcpy(there, here, sizeof code);
    begin(1, 48);
    PUT(getpid() * 0x100000001, (uint64_t)there, (uint64_t)here, (uint64_t)there, sizeof code, 22);
    run(there, 1);
    return 0;
}
