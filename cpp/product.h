// The one matrix product, behind equations (2), (4) and (5).
//
// The right operand is a panel: one or two vectors wide. The left one is read an element at a
// time through two strides, so it may be transposed. Every sum runs in order of depth
// whatever the tile's height, so the way rows are dealt to threads changes no bit.

constexpr Index panel_width = 2 * lanes;

// The width of the panel that starts at `column` of a matrix with `columns` columns.
inline Index width_at(Index column, Index columns) {
    return columns - column > lanes ? panel_width : lanes;
}

struct Left {
    const Real* data;
    Index row_step, depth_step;
    bool transposed = false;
};

struct Panel {
    const Real* data;
    Index depth, width;
    Index columns = width; // Those from here on are zeros.
    Index stride = width;  // It may differ only beside a transposed left operand.
    Trickle next = {};     // What the product after this one will read.
};

// Sums begin at start(row, column) and are handed to finish(row, column, sum). A short tile would
// feel the bookkeeping for `panel.next`, so only one that `Trickles` has it.
template <int Rows, int Vectors, class Sum, bool Trickles, class Start, class Finish>
ALWAYS_INLINE inline void tile(Left left, Index row, Panel& panel, Start& start, Finish& finish) {
    Sum sums[Rows][Vectors];
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i)
        assign(sums[i / Vectors][i % Vectors], start(row + i / Vectors, i % Vectors * lanes));
    const Real *a = left.data + row * left.row_step, *b = panel.data;
    const Index b_step = left.transposed ? panel.stride : Vectors * lanes;
    for (Index k = 0, depth = panel.depth; k < depth;) {
        const Index stop =
            Trickles && panel.next.active() ? std::min(depth, k + panel.next.fetch()) : depth;
#pragma GCC unroll 2
        for (; k < stop; ++k, a += left.depth_step, b += b_step) {
            // Each round reads another cache line, far from the last.
            if (outruns_prefetcher && left.transposed) __builtin_prefetch(a + 8 * left.depth_step);
#pragma GCC unroll 16
            for (int i = 0; i < Rows * Vectors; ++i) {
                Sum& sum = sums[i / Vectors][i % Vectors];
                Sum right;
                assign(right, load(b + i % Vectors * lanes));
                sum = fma(splat<Sum>(a[i / Vectors * left.row_step]), right, sum);
            }
        }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i)
        finish(row + i / Vectors, i % Vectors * lanes, widened(sums[i / Vectors][i % Vectors]));
}

// Twelve sums, two panel vectors and a broadcast fill 15 of AVX2's 16 registers. AVX-512 has 32,
// and eight elements of a transposed left operand never straddle two cache lines.
constexpr int tile_rows = VECTOR_BYTES == 64 ? 8 : 6;

template <int Vectors, class Sum, bool Trickles = false, class Start, class Finish>
ALWAYS_INLINE inline void tiles(Left left, Index rows, Panel& panel, Start& start, Finish& finish) {
    Index row = 0;
    // Two rows are too few to keep the processor busy: eight go as 4 + 4, and ten as 6 + 4.
    const auto fits = [&](Index height) {
        return rows - row >= height && rows - row != height + 2;
    };
    if constexpr (tile_rows == 8)
        for (; fits(8); row += 8) tile<8, Vectors, Sum, Trickles>(left, row, panel, start, finish);
    for (; fits(6); row += 6) tile<6, Vectors, Sum, Trickles>(left, row, panel, start, finish);
    for (; rows - row >= 4; row += 4)
        tile<4, Vectors, Sum, Trickles>(left, row, panel, start, finish);
    for (; rows - row >= 2; row += 2)
        tile<2, Vectors, Sum, Trickles>(left, row, panel, start, finish);
    if (row < rows) tile<1, Vectors, Sum, Trickles>(left, row, panel, start, finish);
}

// Returns `finish`, which may have gathered a total.
template <class Start, class Finish>
ALWAYS_INLINE inline Finish multiply(Left left, Index rows, Panel panel, Start start,
                                     Finish finish) {
    // A narrow panel is the last of its matrix, and has no next one.
    if (panel.width > lanes && panel.next.active()) {
        panel.next.spread_over(rows / tile_rows * panel.depth);
        tiles<2, Vec, true>(left, rows, panel, start, finish);
    } else if (sizeof(HalfVec) < sizeof(Vec) && panel.columns <= lanes / 2)
        tiles<1, HalfVec>(left, rows, panel, start, finish);
    else if (panel.width == lanes) tiles<1, Vec>(left, rows, panel, start, finish);
    else tiles<2, Vec>(left, rows, panel, start, finish);
    return finish;
}
