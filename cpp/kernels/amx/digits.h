// Splits float32 matrices into blocks of digits.
#pragma once

#include <type_traits>

#include "interface.h"
#include "kernels/amx/registers.h"
#include "simd/bfloat16.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

inline Index blocks_in(Index count) { return round_up(count, block_size) / block_size; }

ALWAYS_INLINE inline void split_vectors(Vec near, Vec far, Block<1>& to, Index half, Index row) {
    to.digits[0][half][row] = Integers(pair_lanes(near, far));
}

ALWAYS_INLINE inline void split_vectors(Vec near, Vec far, Block<3>& to, Index half, Index row) {
    // The first digit is rounded, so that the others' errors have no common sign.
    typedef std::make_unsigned_t<Integer> Bits __attribute__((vector_size(VECTOR_BYTES)));
    Integers a = Integers(Bits(near) + 0x8000), b = Integers(Bits(far) + 0x8000);
#pragma GCC unroll 3
    for (int digit = 0; digit < 3; ++digit) {
        to.digits[digit][half][row] = side_by_side(a, b);
        a = Integers(near -= Vec(a & ~0xffff));
        b = Integers(far -= Vec(b & ~0xffff));
    }
}

enum class Operand { left, right };

// A left operand lies as (rows, depth) and a right one as (depth, columns), unless `Transposed`.
template <Operand operand, bool Transposed = false, int Digits>
void split_block(const Window from, Block<Digits>& to) {
    constexpr bool depth_runs_across = (operand == Operand::left) != Transposed;
    for (Index half = 0; half < 2; ++half) {
        const auto read = [&](Index i, Index depth) ALWAYS_INLINE {
            return depth_runs_across ? from(half * lanes + i, depth)
                                     : from(depth + i, half * lanes);
        };
        if constexpr (Transposed) {
            Vec squares[2][lanes];
            for (Index far = 0; far < 2; ++far) {
                Vec square[lanes];
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i) square[i] = read(i, far * lanes);
                transpose(square);
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i) squares[far][i] = square[i];
            }
#pragma GCC unroll 4
            for (Index i = 0; i < lanes; ++i)
                split_vectors(squares[0][i], squares[1][i], to, half, i);
        } else {
#pragma GCC unroll 4
            for (Index i = 0; i < lanes; ++i)
                split_vectors(read(i, 0), read(i, lanes), to, half, i);
        }
    }
}

END_KERNELS
