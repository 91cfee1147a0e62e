// Usage: app_process FOLDER
//
// A native app. It works in its own code, in bionic's, and in its own under bionic's, and then rests.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STEP __attribute__((noipa))

static volatile unsigned long sink;

STEP void compute(void) {
    for (int i = 0; i < 150000; i++) sink = sink * 31 + i;
}

STEP int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

STEP void sort(void) {
    static int numbers[2000];
    for (int i = 0; i < 2000; i++) numbers[i] = i * 7919 % 2003;
    qsort(numbers, 2000, sizeof *numbers, compare);
    sink += numbers[0];
}

STEP void format(void) {
    for (int i = 0; i < 300; i++) {
        char *text = malloc(64 + i);
        sink += snprintf(text, 64, "%d and %f", i, i / 7.0);
        free(text);
    }
}

int main(int count, char **words) {
    // An app keeps its APK open.
    if (openat(open(words[1], O_RDONLY), "base.apk", O_RDONLY) < 0) return 1;
    for (;; usleep(7000)) compute(), sort(), format();
}
