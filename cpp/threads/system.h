// All that the engine asks of the operating system, and of the processor about itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <thread>

#include "interface.h"

namespace deltaprop {

struct Processor {
    bool avx2 = false, avx512 = false; // With the companions that simd/target.h lists.
    bool avx512_bf16 = false;
    int amd_family = 0; // Zero for another maker.
};

const Processor& processor();

// Flushes denormal numbers to zero while it lives. Adam's moments decay into that range, where
// many processors are a hundred times slower.
class FlushDenormals {
public:
    FlushDenormals();
    ~FlushDenormals();
    FlushDenormals(const FlushDenormals&) = delete;
    // Runs foreign code under the caller's own floating-point mode.
    void outside(const Poll& poll) const {
        flush(false);
        poll();
        flush(true);
    }

private:
    void flush(bool) const;
    std::uint64_t saved_;
};

// Returns call(argument). If that ends the thread, the thread sleeps for good instead.
bool sleep_if_ended(bool (*call)(void*), void* argument);

void pause_spinning();
void send_to_another_core(std::thread&);
long process_id();
void prefer_huge_pages(void* start, std::size_t bytes);

} // namespace deltaprop
