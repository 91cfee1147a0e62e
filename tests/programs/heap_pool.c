// An allocator on top of glibc's, and a program that allocates 4,000 blocks of 256 bytes from it
// and holds 2,000.
#include <stddef.h>

#define FUNCTION __attribute__((noipa))

void *__libc_malloc(size_t size);

// One call makes a hundred of the allocator below.
FUNCTION void *malloc(size_t size) {
    static void *pool[100];
    static int pooled;
    if (size != 256) return __libc_malloc(size);
    if (!pooled) {
        while (pooled < 100) pool[pooled++] = __libc_malloc(size);
    }
    return pool[--pooled];
}

static void *volatile last;

// No address is used again, so only the call itself shows that a block was freed.
FUNCTION void free(void *block) { last = block; }
FUNCTION void free_sized(void *block, size_t size) { last = (char *)block + size; }

FUNCTION void from_pool(void) {
    for (int i = 0; i < 4000; i++) {
        void *block = last = malloc(256);
        if (i % 2) free_sized(block, 256);
    }
}

int main(void) { from_pool(); }
