// Hot code that is inlined several levels deep.
#include <algorithm>
#include <numeric>
#include <vector>

namespace demo {
inline unsigned scramble(unsigned x) { return (x ^ (x >> 7)) * 2654435761u; }

template <typename T>
inline void refill(std::vector<T> &values) {
    for (T &value : values) value = scramble(value) + 1;
}

__attribute__((noinline)) unsigned churn(std::vector<unsigned> &values) {
    refill(values);
    std::sort(values.begin(), values.end());
    return std::accumulate(values.begin(), values.end(), 0u);
}
}  // namespace demo

int main() {
    std::vector<unsigned> values(2000);
    std::iota(values.begin(), values.end(), 0);
    volatile unsigned sum = 0;
    for (int round = 0; round < 2000; round++) sum = sum + demo::churn(values);
}
