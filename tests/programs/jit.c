// Runs code from anonymous memory, once for each argument, and names it in its perf map.
// `-` writes no line. Prints the map's path.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa, aligned(256))) void template(void) {
    for (int i = 0; i < 300000000; i++) __asm__ volatile("");
}

int main(int argc, char **argv) {
    char path[64], *code = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(code, (void *)template, 128);
    __builtin___clear_cache(code, code + 128);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    puts(path);
    for (int i = 1; i < argc; i++) {
        // Long enough for the recorder to have read the map as it was.
        if (i > 1 && strcmp(argv[i], "-") != 0) sleep(2);
        if (strcmp(argv[i], "-") != 0) {
            FILE *map = fopen(path, "a");
            fprintf(map, "%p 0x80 %s\n", (void *)code, argv[i]);
            fclose(map);
        }
        ((void (*)(void))code)();
    }
    return 0;
}
