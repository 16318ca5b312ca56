// The product of product.h for a left operand that is largely zeros, as ReLU and dropout leave it.
//
// Rows have their zeros in different places, so they cannot share loads as a tile's rows do. Each
// goes alone over a block of the right operand that stays in the first-level cache. Sums still run
// in order of depth, and a zero adds nothing, so for a finite right operand both give the same
// numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <tuple>
#include <utility>

#include "interface.h"
#include "kernels/product.h"
#include "simd/bfloat16.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "threads/system.h"
#include "train/plan.h"

BEGIN_KERNELS

// As many sums as keep the multiply-add units busy.
constexpr int band_vectors = 8;
constexpr Index band_width = band_vectors * lanes;

// Whether a band that starts with the first of these units lies within them and their padding.
inline bool holds_band(Span units) { return round_up(units.count(), lanes) >= band_width; }

// How many of so many units and their padding lie in whole bands.
inline Index in_bands(Index units) { return round_up(units, lanes) / band_width * band_width; }

// A row has a bit for each of its elements in a block.
using Marks = std::uint64_t;
constexpr Index deepest_block = std::numeric_limits<Marks>::digits;

struct SkipTuning {
    Index block_depth; // A deeper block repays each row's setup better, if it stays in the cache.
    double densest;    // The share of nonzeros up to which skipping is faster.
    double sweep = 0;  // What an update costs apart from its gradient's product, in rows.
    double copy = 0;   // Likewise for copying the weights of (2), which a tile reads in place.
};

inline SkipTuning skip_tuning() {
#if defined(TARGET_avx512)
    // Zen 4 works on 512 bits in two halves, so its costs are those of AVX2.
    if (processor().amd_family == 0x19) return {32, 0.7};
    // Zen 5 loads 512 bits as fast as it multiplies them, and its first-level cache has 48 KB.
    if (processor().amd_family > 0x19) return {64, 0.75, 10, 6};
#endif
    // Intel's 512-bit units finish a row sooner, so its setup and its loads weigh more.
    return VECTOR_BYTES == 64 ? SkipTuning{32, 0.25} : SkipTuning{64, 0.7};
}

// Whether a product with so many rows, depth and columns is large enough to gain by skipping.
inline bool may_skip(Index rows, Index depth, Index columns) {
    return rows >= least_rows_to_skip && depth >= least_depth_to_skip && holds_band({0, columns});
}

// A multiply-add of pairs takes longer than one of Real, and a band has too few sums to hide that.
constexpr double cost_of_a_pair = 1.5;

// Judges such a product by the first rows of its left operand.
// Skipping pays if this is positive, and saves time in proportion to it. If the operands will be
// `paired` as bfloat16, only two zeros together are skipped.
inline double gain_from_skipping(Matrix left, Index rows, Index depth, Index columns,
                                 bool paired = false) {
    if (!may_skip(rows, depth, columns)) return 0;
    // The sample must cost little beside the product.
    const Index sampled = std::min<Index>(rows / 8, 8), whole = depth / lanes * lanes;
    Integers count{};
    for (Index row = 0; row < sampled; ++row)
        for (Index j = 0; j < whole; j += lanes) count -= load(left[row] + j) != 0;
    const double share =
        sum_lanes(__builtin_convertvector(count, Vec))[0] / double(sampled * whole);
    const double nonzeros = paired ? cost_of_a_pair * share * (2 - share) : share;
    const double banded = double(in_bands(columns)) / double(round_up(columns, lanes));
    return (skip_tuning().densest - nonzeros) * banded;
}

// Finds the elements of a left operand that are not zero. Neighbouring bands have the same one, so
// it keeps its last answer.
class Nonzeros {
public:
    // No operand has more than so many rows and so much depth, or the other way round.
    Nonzeros(Arena& arena, Index rows, Index depth)
        : marks_(arena.take<Marks>(round_up(rows, deepest_block) * round_up(depth, deepest_block) /
                                   skip_tuning().block_depth)) {}

    // The operands' values have changed.
    void forget() { known_ = {}; }

    // Marks for each row of the first block, then of the second, and so on.
    template <class Element>
    __attribute__((noinline)) const Marks* find(LeftOf<Element> left, Index rows, Index depth) {
        const Key key{left.data, left.transposed, rows, depth};
        if (std::exchange(known_, key) == key) return marks_;
        const Index block_depth = skip_tuning().block_depth;
        const Index stride = left.transposed ? left.depth_step : left.row_step;
        for (Index first = 0; first < depth; first += block_depth)
            (left.transposed ? mark_columns<Element>
                             : mark_rows<Element>)(left.data + first * left.depth_step, stride,
                                                   rows, std::min(block_depth, depth - first),
                                                   marks_ + first / block_depth * rows);
        return marks_;
    }

private:
    template <class Element>
    static void mark_rows(const Element* data, Index stride, Index rows, Index depth,
                          Marks* marks) {
        for (Index row = 0; row < rows; ++row, data += stride) {
            Marks bits = 0;
#pragma GCC unroll 8
            for (Index k = 0; k < deepest_block; k += lanes)
                if (k < depth) bits |= Marks(nonzero_lanes(load(data + k))) << k;
            marks[row] = bits & ~Marks(0) >> (deepest_block - depth);
        }
    }

    // Here a vector holds an element of several rows, and each lane gathers its own row's bits.
    template <class Element>
    static void mark_columns(const Element* data, Index stride, Index rows, Index depth,
                             Marks* marks) {
        constexpr Index word = 32;
        std::fill_n(marks, rows, 0);
        for (Index first = 0; first < depth; first += word)
            for (Index row = 0; row < rows; row += lanes) {
                Words bits{};
#pragma GCC unroll 4
                for (Index k = std::min(first + word, depth) - 1; k >= first; --k)
                    bits += bits - Words(load(data + k * stride + row) != 0);
                for (Index i = 0; i < std::min(lanes, rows - row); ++i)
                    marks[row + i] |= Marks(bits[i]) << first;
            }
    }

    using Key = std::tuple<const void*, bool, Index, Index>;
    Marks* marks_;
    Key known_;
};

// Rows of the right operand, whose vector j lies in columns(j).
template <class Columns, class Element>
inline void copy_block(Columns columns, Span depth, Element* block) {
    Matrix from[band_vectors];
    for (int j = 0; j < band_vectors; ++j) from[j] = columns(j * lanes);
    for (Index k = depth.first; k < depth.end; k += depths_in<Element>, block += band_width)
#pragma GCC unroll 8
        for (int j = 0; j < band_vectors; ++j)
            store(block + j * lanes, load_down<Element>(from[j][k], from[j].stride, depth.end - k));
}

// A row's work is short and ends in a branch that the processor cannot foresee, so it does not
// reach the next rows' factors by itself.
template <class Element>
ALWAYS_INLINE inline void prefetch_factors(const Element* factors, Index row_step, Index depth) {
    constexpr Index rows_ahead = 4;
#pragma GCC unroll 8
    for (Index k = 0; k < deepest_block; k += cache_line)
        if (k < depth) __builtin_prefetch(factors + rows_ahead * row_step + k);
}

struct Idle {
    ALWAYS_INLINE void operator()(Index, Index) const {}
};

// As `multiply`, for a band of columns. fill(depth, block) lays out some rows of the right operand,
// and unfinished sums wait in `waiting`. The `whole` depth, like that of `fill`, counts numbers.
// meanwhile(depth, row) may fetch a part of the block that starts at that depth, which comes next.
template <class Element, class Fill, class Start, class Finish, class Meanwhile = Idle>
ALWAYS_INLINE inline void multiply_skipping(LeftOf<Element> left, Nonzeros& nonzeros, Index rows,
                                            Index whole, Matrix waiting, Fill fill, Start start,
                                            Finish finish, Meanwhile meanwhile = {}) {
    alignas(64) Element block[deepest_block * band_width];
    const Index depth = elements_for<Element>(whole), block_depth = skip_tuning().block_depth;
    const Marks* marks = nonzeros.find(left, rows, depth);
    // Operands that outgrow a second-level cache are gone from it by the next band.
    const bool distant = !left.transposed && (rows + band_width) * depth * sizeof(Real) > 1 << 19;
    for (Index first = 0; first < depth; first += block_depth) {
        const Index end = std::min(first + block_depth, depth);
        fill(Span{first * depths_in<Element>, std::min(end * depths_in<Element>, whole)}, block);
        const Element* factors = left.data + first * left.depth_step;
        for (Index row = 0; row < rows; ++row, factors += left.row_step) {
            if (distant) prefetch_factors(factors, left.row_step, block_depth);
            meanwhile(end * depths_in<Element>, row);
            Vec sums[band_vectors];
            Real* const kept = waiting[row];
            const auto each = [&](auto work) ALWAYS_INLINE {
#pragma GCC unroll 8
                for (int j = 0; j < band_vectors; ++j) work(j * lanes, sums[j]);
            };
            if (first == 0) each([&](Index j, Vec& sum) ALWAYS_INLINE { sum = start(row, j); });
            else each([&](Index j, Vec& sum) ALWAYS_INLINE { sum = load(kept + j); });
            for (Marks bits = *marks++; bits; bits &= bits - 1) {
                const Index k = unsigned(__builtin_ctzll(bits));
                const auto factor = splat(factors[k * left.depth_step]);
                const Element* right = block + k * band_width;
                asm("" : "+r"(right)); // Or each load adds its own index, which costs Intel a slot.
                each([&](Index j, Vec& sum)
                         ALWAYS_INLINE { sum = fma(factor, load(right + j), sum); });
            }
            if (end == depth) each([&](Index j, Vec sum) ALWAYS_INLINE { finish(row, j, sum); });
            else each([&](Index j, Vec sum) ALWAYS_INLINE { store(kept + j, sum); });
        }
    }
}

END_KERNELS
