#include "threads/system.h"

#if defined(__linux__)
#include <sched.h>
#include <sys/mman.h>
#endif
#if !defined(_WIN32)
#include <pthread.h>
#include <unistd.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace deltaprop {
namespace {

#if defined(__x86_64__) && defined(__MINGW32__)
// MinGW's exp and log run on the x87 unit, whose precision would differ from thread to thread.
constexpr std::uint64_t flush_bits = 0x8040 | 0x300ULL << 32;
std::uint64_t float_mode() {
    std::uint16_t x87;
    asm volatile("fnstcw %0" : "=m"(x87));
    return _mm_getcsr() | std::uint64_t(x87) << 32;
}
void set_float_mode(std::uint64_t mode) {
    const std::uint16_t x87 = std::uint16_t(mode >> 32);
    asm volatile("fldcw %0" : : "m"(x87));
    _mm_setcsr(unsigned(mode));
}
#elif defined(__x86_64__)
constexpr std::uint64_t flush_bits = 0x8040;
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1 << 24;
std::uint64_t float_mode() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
#endif

// The compilers' own checks need a run-time library that not every toolchain links.
Processor identify() {
    Processor found;
#if defined(__x86_64__)
    const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    if (a < 7) return found;
    const bool amd = b == signature_AMD_ebx;
    __cpuid(1, a, b, c, d);
    if (amd) found.amd_family = int((a >> 8 & 0xf) + (a >> 20 & 0xff));
    if (!has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return found;
    // The system must also keep the registers when it switches threads. macOS owns to AVX-512's
    // only once a thread has used them, so it gets AVX2.
    unsigned kept;
    asm("xgetbv" : "=a"(kept), "=d"(d) : "c"(0));
    __cpuid_count(7, 0, a, b, c, d);
    found.avx2 = has(kept, 0x06) && has(b, bit_AVX2 | bit_BMI);
    found.avx512 = found.avx2 && has(kept, 0xe0) &&
                   has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    if (!found.avx512 || a < 1) return found;
    __cpuid_count(7, 1, a, b, c, d);
    found.avx512_bf16 = has(a, bit_AVX512BF16);
#endif
    return found;
}

} // namespace

const Processor& processor() {
    static const Processor found = identify();
    return found;
}

FlushDenormals::FlushDenormals() : saved_(float_mode()) { flush(true); }
FlushDenormals::~FlushDenormals() { flush(false); }
void FlushDenormals::flush(bool on) const { set_float_mode(on ? saved_ | flush_bits : saved_); }

// This file is compiled without exceptions, so the handler is C's and not a destructor. To reach a
// destructor, glibc's unwinder would have to agree with the C++ library, and Zig's does not.
bool sleep_if_ended(bool (*call)(void*), void* argument) {
#if defined(_WIN32) // It ends a thread without unwinding it.
    return call(argument);
#else
    bool result;
    const auto sleep = [](void*) {
        for (;;) pause();
    };
    pthread_cleanup_push(+sleep, nullptr);
    result = call(argument);
    pthread_cleanup_pop(0);
    return result;
#endif
}

void pause_spinning() {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// Linux may queue a new thread behind its maker, for milliseconds, while another core is idle. So
// the thread is barred from this core for a moment. It is only a hint, and may fail.
void send_to_another_core([[maybe_unused]] std::thread& thread) {
#if defined(__linux__)
    cpu_set_t allowed;
    const int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(here, &others);
    if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0)
        pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

long process_id() {
#if defined(_WIN32)
    return 0; // It only tells a forked child from its parent, and Windows does not fork.
#else
    return getpid();
#endif
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

} // namespace deltaprop
