// Takes branches of many kinds in a few thousand instructions: its own, and the C library's.

#include <stdio.h>
#include <stdlib.h>

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static __attribute__((noinline)) int step(int x) {
    switch (x % 6) {
    case 0: return x / 2;
    case 1: return 3 * x + 1;
    case 2: return atoi("17") + x;
    case 3: __asm__ volatile("isb"); return x + 5;
    case 4: return x ^ 0x55;
    default: return x - 2;
    }
}

int main(int argc, char **argv) {
    int numbers[24] = {argc + 26};
    for (int i = 1; i < 24; i++) numbers[i] = step(numbers[i - 1] + i);
    qsort(numbers, 24, sizeof(int), compare);
    char text[64];
    return snprintf(text, sizeof(text), "%d %.3s %g", numbers[12], argv[0], 0.25) < 0;
}
