// Prints the instruction set that it was built for.
#include <stdio.h>

int main(void) {
#if defined(__aarch64__)
    puts("arm64");
#elif defined(__thumb__)
    puts("thumb");
#elif defined(__arm__)
    puts("arm");
#else
    puts("other");
#endif
}
