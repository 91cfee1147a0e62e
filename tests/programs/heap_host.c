// For each argument NAME, loads ./NAME.so, calls its function NAME, and unloads all but the last.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at++) {
        char path[100];
        snprintf(path, sizeof path, "./%s.so", argv[at]);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!library) return puts(dlerror()), 1;
        ((void (*)(void))dlsym(library, argv[at]))();
        if (at + 1 < argc) dlclose(library);
    }
}
