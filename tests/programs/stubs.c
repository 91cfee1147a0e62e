// A library without libc, whose functions each call one other through the PLT.
#define CALLER(callee) \
    int callee(void); \
    int call_##callee(void) { return callee() + 1; }

CALLER(first)
CALLER(second)
CALLER(third)

// Its address is taken too, so some linkers give it a stub in .plt.got.
CALLER(taken)
void *address(void) { return taken; }

// Its slot has no symbol.
static int chosen(void) { return 1; }
static void *choose(void) { return chosen; }
__attribute__((ifunc("choose"), visibility("hidden"))) int indirect(void);
CALLER(indirect)
