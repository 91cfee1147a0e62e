// Runs three functions of equal cost by turns. With an argument, `encode` does twice the work.

#define STEPS 200000
#define ROUNDS 400

static inline __attribute__((always_inline)) void churn(int steps, unsigned long state) {
    for (int i = 0; i < steps; i++) {
        state = state * 6364136223846793005ul + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

__attribute__((noinline)) void parse(int steps) { churn(steps, 1); }
__attribute__((noinline)) void encode(int steps) { churn(steps, 2); }
__attribute__((noinline)) void store(int steps) { churn(steps, 3); }

int main(int argc, char **argv) {
    (void)argv;
    for (int round = 0; round < ROUNDS; round++) {
        parse(STEPS);
        encode(argc > 1 ? 2 * STEPS : STEPS);
        store(STEPS);
    }
    return 0;
}
