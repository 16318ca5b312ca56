// Prints one core's float32 multiply-add peak in GFLOP/s: 12 independent chains in registers.
#include <algorithm>
#include <chrono>
#include <cstdio>

#if defined(__AVX512F__)
constexpr int bytes = 64;
#elif defined(__AVX__)
constexpr int bytes = 32;
#else
constexpr int bytes = 16;
#endif
#if defined(__aarch64__)
constexpr int chains = 24; // Arm cores have up to four multiply-add units.
#else
constexpr int chains = 12;
#endif
typedef float Vec __attribute__((vector_size(bytes)));

int main(int count, char**) {
    // Other load can only slow a burst, and some bursts of a few milliseconds escape it.
    constexpr long bursts = 500, rounds = 1'000'000;
    const Vec factor = Vec{} + 0.5f * float(count), term = Vec{} + float(count);
    Vec sums[chains];
    for (int i = 0; i < chains; ++i) sums[i] = Vec{} + float(i);
    double peak = 0;
    for (long burst = 0; burst < bursts; ++burst) {
        const auto start = std::chrono::steady_clock::now();
        for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
            for (int i = 0; i < chains; ++i) sums[i] = sums[i] * factor + term;
        }
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        peak = std::max(peak, 2.0 * chains * (bytes / 4) * rounds / time.count() / 1e9);
    }
    Vec total{};
    for (const Vec& sum : sums) total += sum;
    std::printf("%f %f\n", peak, total[0]);
}
