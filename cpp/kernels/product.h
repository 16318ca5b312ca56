// The one matrix product, behind equations (2), (4) and (5).
//
// The right operand is a panel: a few vectors wide. The left one is read an element at a
// time through two strides, so it may be transposed. Every sum runs in order of depth
// whatever the tile's height, so the way threads share the rows changes no bit.
//
// The elements of both operands are either Real or pairs of bfloat16. The sums are always Real.
#pragma once

#include <algorithm>

#include "interface.h"
#include "simd/bfloat16.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

constexpr Index panel_width = 2 * lanes;
// A tile of four vectors needs the 32 registers of AVX-512 or NEON. It makes a third fewer loads
// for each multiply-add, and on some processors it is the loads that set the pace.
constexpr Index wide_panel = VECTOR_REGISTERS == 32 ? 4 * lanes : panel_width;

// The width of the panel that starts at `column` of a matrix with `columns` columns.
inline Index width_at(Index column, Index columns, Index most = panel_width) {
    return std::min(most, round_up(columns - column, lanes));
}

// Calls work.operator()<Vectors>() for a panel of that many vectors.
template <int Vectors = wide_panel / lanes, class Work>
ALWAYS_INLINE inline void with_vectors(Index width, Work work) {
    if (Vectors == 1 || width == Vectors * lanes) work.template operator()<Vectors>();
    else if constexpr (Vectors > 1) with_vectors<Vectors - 1>(width, work);
}

template <class Element> struct LeftOf {
    const Element* data;
    Index row_step, depth_step;
    bool transposed = false;
};

template <class Element> struct PanelOf {
    const Element* data;
    Index depth, width;   // The depth counts elements.
    Index stride = width; // It may differ only beside a transposed left operand.
};

using Panel = PanelOf<Real>;

// Sums begin at start(row, column) and are handed to finish(row, column, sum): the epilogue.
template <int Rows, int Vectors, class Element, class Start, class Finish>
ALWAYS_INLINE inline void tile(LeftOf<Element> left, Index row, PanelOf<Element> panel,
                               Start& start, Finish& finish) {
    Vec sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i)
        sums[i / Vectors][i % Vectors] = start(row + i / Vectors, i % Vectors * lanes);
    const Element *a = left.data + row * left.row_step, *b = panel.data;
    const Index b_step = left.transposed ? panel.stride : Vectors * lanes;
#pragma GCC unroll 2
    for (Index k = 0; k < panel.depth; ++k, a += left.depth_step, b += b_step) {
        // Each round reads another cache line, far from the last.
        if (left.transposed) __builtin_prefetch(a + 8 * left.depth_step);
#pragma GCC unroll 24
        for (int i = 0; i < Rows * Vectors; ++i) {
            Vec& sum = sums[i / Vectors][i % Vectors];
            sum = fma(splat(a[i / Vectors * left.row_step]), load(b + i % Vectors * lanes), sum);
        }
    }
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i)
        finish(row + i / Vectors, i % Vectors * lanes, sums[i / Vectors][i % Vectors]);
}

// Six rows of sums, a row of the widest panel and a broadcast fill 15 of AVX2's 16 registers, and
// 29 of 32. A narrower panel has room for more, and needs them to keep the units busy.
constexpr Index tile_rows(Index width) { return width <= wide_panel / 2 ? 8 : 6; }

template <int Vectors, class Element, class Start, class Finish>
ALWAYS_INLINE inline void tiles(LeftOf<Element> left, Index rows, PanelOf<Element> panel,
                                Start& start, Finish& finish) {
    Index row = 0;
    // Two rows are too few to keep the processor busy: eight go as 4 + 4, and ten as 6 + 4.
    const auto fits = [&](Index height) {
        return rows - row >= height && rows - row != height + 2;
    };
    if constexpr (tile_rows(Vectors * lanes) == 8)
        for (; fits(8); row += 8) tile<8, Vectors>(left, row, panel, start, finish);
    for (; fits(6); row += 6) tile<6, Vectors>(left, row, panel, start, finish);
    for (; rows - row >= 4; row += 4) tile<4, Vectors>(left, row, panel, start, finish);
    for (; rows - row >= 2; row += 2) tile<2, Vectors>(left, row, panel, start, finish);
    if (row < rows) tile<1, Vectors>(left, row, panel, start, finish);
}

// Returns `finish`, which may have gathered a total.
template <class Element, class Start, class Finish>
ALWAYS_INLINE inline Finish multiply(LeftOf<Element> left, Index rows, PanelOf<Element> panel,
                                     Start start, Finish finish) {
    with_vectors(panel.width, [&]<int Vectors>() ALWAYS_INLINE {
        tiles<Vectors>(left, rows, panel, start, finish);
    });
    return finish;
}

END_KERNELS
