// What the stand-in libart.so offers to the stand-in app.
#include <stddef.h>

// A method spins for `turns`, and then calls `next` unless that is null. An interpreted one is at
// `dex_pc` all the while.
typedef void Method(void (*next)(void), long turns, const void *dex_pc);

Method ExecuteNterpImpl;

void art_load_dex(const void *dex, size_t size);

// Compiles a method into place number `slot` of the app's or the zygote's code cache, and unloads
// the one that was there.
Method *art_compile(const char *name, int slot, int in_zygote);
