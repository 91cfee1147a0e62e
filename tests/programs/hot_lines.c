// Spins three times as often on one line as on another, under a recursion and an inlined call.

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void spin(unsigned long count) {
    for (unsigned long i = 0; i < count; i++) sink += i;  // spins
}

__attribute__((noinline)) void work(unsigned long count) {
    spin(3 * count);  // heavy
    spin(count);      // light
}

__attribute__((noinline)) void descend(int depth) {
    if (depth == 0)
        work(200000);  // bottom
    else
        descend(depth - 1);  // recurses
    sink++;
}

int main(void) {
    for (int round = 0; round < 300; round++) descend(3);
    return 0;
}
