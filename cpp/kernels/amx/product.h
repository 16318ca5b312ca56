// The twin of product.h on AMX: one panel of a matrix product, from blocks of digits.
//
// Of the nine products of two numbers' digits, the three smallest are left out. They come to about
// one rounding of float32. The sums are float32, and run in order of depth, a block at a time.
// With one digit there is just one product.
#pragma once

#include <algorithm>

#include "interface.h"
#include "kernels/amx/digits.h"
#include "kernels/amx/prefetch.h"
#include "kernels/amx/registers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

// The left and right digit of each product. One of the two stays in its registers for the next.
constexpr int digit_pairs[6][2] = {{2, 0}, {1, 0}, {0, 0}, {0, 2}, {0, 1}, {1, 1}};

template <int Digits> struct Blocks {
    const Block<Digits>* left; // They go along the depth, and then down the rows.
    const Block<Digits>* right;
    Index depth; // In blocks.
    PanelPrefetch next;
};

// `sums` gives the shape of the result and, with `resume`, the sums to go on from. They are handed
// to finish(row, column, sum), and a block of rows earlier expect(row) may prefetch for that.
// Returns `finish`, which may have gathered a total.
template <int Digits, class Expect, class Finish>
ALWAYS_INLINE inline Finish multiply_blocks(Blocks<Digits> blocks, const Window sums, bool resume,
                                            Expect expect, Finish finish) {
    AmxRegisters registers;
    BlockSums before, after;
    const auto begin = [&](Index row) ALWAYS_INLINE {
        before[row % block_size][0] = sums(row, 0);
        before[row % block_size][1] = sums(row, lanes);
    };
    // While AMX works on a block of rows, the vector units finish the last one and begin the next.
    Index finished = -block_size, summed = 0;
    const auto tend = [&](Index count) ALWAYS_INLINE {
        for (const Index stop = std::min(finished + count, summed); finished < stop; ++finished) {
            if (finished + block_size < sums.rows) expect(finished + block_size);
            if (resume) begin(finished + 2 * block_size);
            if (finished < 0) continue;
            finish(finished, 0, after[finished % block_size][0]);
            if (sums.columns > lanes) finish(finished, lanes, after[finished % block_size][1]);
        }
    };
    constexpr int terms = Digits == 1 ? 1 : 6;
    const Index products = terms * blocks.depth;
    const Index rows_a_product = round_up(block_size, products) / products;
    const Index bursts = blocks.next.bursts_in_each(products * blocks_in(sums.rows));
    for (Index row = 0; row < block_size && resume; ++row) begin(row);
    for (; summed < sums.rows; summed = std::min(summed + block_size, sums.rows)) {
        resume ? registers.take_sums(before) : registers.clear_sums();
        for (Index k = 0; k < blocks.depth; ++k, ++blocks.left) {
#pragma GCC unroll 6
            for (int i = 0; i < terms; ++i) {
                const int a = Digits == 1 ? 0 : digit_pairs[i][0], b = digit_pairs[i][1];
                if (i == 0 || b != digit_pairs[i - 1][1])
                    registers.take_right(blocks.right[k].digits[b]);
                if (i == 0 || a != digit_pairs[i - 1][0])
                    registers.take_left(blocks.left->digits[a]);
                registers.multiply_add();
                tend(rows_a_product);
                for (Index burst = 0; burst < bursts; ++burst) blocks.next.fetch();
            }
        }
        registers.give_sums(after);
    }
    tend(block_size);
    return finish;
}

END_KERNELS
