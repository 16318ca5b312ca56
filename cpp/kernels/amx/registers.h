// Intel's AMX: eight registers of 16 rows, which multiply as matrices of bfloat16 numbers.
//
// A bfloat16 is the upper half of a float32: the same exponent, and 8 of its 24 bits. So a float32
// is the sum of three of them, its digits. That is exact from 1e-30 to 3.39e38: below, the last
// digits underflow, and above, the first rounds to infinity. A bfloat16 layer keeps only the first.
#pragma once

#include <cstdint>
#include <cstring>

#include "interface.h"
#include "kernels/product.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

constexpr Index block_size = panel_width;

// 32 rows of a left operand, or 32 columns of a right one, over a depth of 32. Each half of them
// fills one register with each digit. A lane holds two depths, which lie 16 apart.
using Digit = Integers[2][lanes];

template <int Digits> struct Block {
    Digit digits[Digits];
};

using BlockSums = Vec[block_size][2];

#if defined(TARGET_avx512)

// The upper halves of each lane of both.
ALWAYS_INLINE inline Integers side_by_side(Integers near, Integers far) {
    return Integers(_mm512_mask_shuffle_epi8(__m512i(far), 0x3333333333333333, __m512i(near),
                                             _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302)));
}

// Registers 0 to 3 hold the sums, 4 and 5 a digit of the left block, 6 and 7 one of the right.
class AmxRegisters {
public:
    // Other libraries in the process give the registers other shapes, so this is done every time.
    AmxRegisters() {
        static constexpr struct alignas(64) {
            std::uint8_t palette = 1, reserved[15] = {};
            std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
            std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
        } shapes;
        _tile_loadconfig(&shapes);
    }
    ~AmxRegisters() { _tile_release(); }
    AmxRegisters(const AmxRegisters&) = delete;

    ALWAYS_INLINE void clear_sums() {
        fence();
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
    }

    ALWAYS_INLINE void take_sums(const BlockSums& sums) {
        fence(&sums);
        _tile_loadd(0, &sums[0][0], sizeof sums[0]);
        _tile_loadd(1, &sums[0][1], sizeof sums[0]);
        _tile_loadd(2, &sums[lanes][0], sizeof sums[0]);
        _tile_loadd(3, &sums[lanes][1], sizeof sums[0]);
        fence(&sums);
    }

    ALWAYS_INLINE void give_sums(BlockSums& sums) {
        fence(&sums);
        _tile_stored(0, &sums[0][0], sizeof sums[0]);
        _tile_stored(1, &sums[0][1], sizeof sums[0]);
        _tile_stored(2, &sums[lanes][0], sizeof sums[0]);
        _tile_stored(3, &sums[lanes][1], sizeof sums[0]);
        fence(&sums);
    }

    // The left operand streams past the first-level cache, and leaves it to the right one.
    ALWAYS_INLINE void take_left(const Digit& digit) {
        _tile_stream_loadd(4, digit[0], sizeof(Vec));
        _tile_stream_loadd(5, digit[1], sizeof(Vec));
    }

    ALWAYS_INLINE void take_right(const Digit& digit) {
        _tile_loadd(6, digit[0], sizeof(Vec));
        _tile_loadd(7, digit[1], sizeof(Vec));
    }

    ALWAYS_INLINE void multiply_add() {
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }

private:
    // GCC's intrinsics do not declare the memory that they read.
    ALWAYS_INLINE static void fence(const void* local = nullptr) {
        asm volatile("" ::"r"(local) : "memory");
    }
};

#else // The same in portable code, for the `wide` build.

inline Integers side_by_side(Integers near, Integers far) {
    return (near >> 16 & 0xffff) | (far & ~0xffff);
}

class AmxRegisters {
public:
    void clear_sums() { std::memset(sums_, 0, sizeof sums_); }
    void take_sums(const BlockSums& sums) { std::memcpy(sums_, sums, sizeof sums_); }
    void give_sums(BlockSums& sums) { std::memcpy(sums, sums_, sizeof sums_); }
    void take_left(const Digit& digit) { left_ = digit; }
    void take_right(const Digit& digit) { right_ = digit; }

    void multiply_add() {
        for (Index row = 0; row < block_size; ++row) {
            const Integers a = left_[row / lanes][row % lanes];
            for (Index half = 0; half < 2; ++half) {
                Vec sum{};
                for (Index k = 0; k < lanes; ++k)
                    sum += Vec(a << 16)[k] * Vec(right_[half][k] << 16) +
                           Vec(a & ~0xffff)[k] * Vec(right_[half][k] & ~0xffff);
                sums_[row][half] += sum;
            }
        }
    }

private:
    BlockSums sums_;
    const Integers (*left_)[lanes] = nullptr, (*right_)[lanes] = nullptr;
};

#endif

END_KERNELS
