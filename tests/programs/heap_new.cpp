// Leaves 40, 400 and 256 bytes unreleased through `new`, and fails to get more.
#include <cstdint>
#include <new>

struct alignas(128) Wide {
    char bytes[256];
};

static void *volatile last;
static volatile std::size_t too_much = SIZE_MAX / 4;

extern "C" __attribute__((noipa)) void by_new() {
    last = new char[40];
    last = new (std::nothrow) int[100];
    last = new Wide;
    delete static_cast<long *>(last = new long);
}

int main() {
    by_new();
    try {
        last = new char[too_much];
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
