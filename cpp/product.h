// The one matrix product, behind equations (2), (4) and (5).
//
// The right operand is a panel: a few vectors wide. The left one is read an element at a
// time through two strides, so it may be transposed. Every sum runs in order of depth
// whatever the tile's height, so the way rows are dealt to threads changes no bit.

constexpr Index panel_width = 2 * lanes;
// A tile of four vectors needs AVX-512's 32 registers. It makes a third fewer loads for each
// multiply-add, and on some processors it is the loads that set the pace.
constexpr Index wide_panel = VECTOR_BYTES == 64 ? 4 * lanes : panel_width;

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
#pragma GCC unroll 24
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
            if (left.transposed) __builtin_prefetch(a + 8 * left.depth_step);
#pragma GCC unroll 24
            for (int i = 0; i < Rows * Vectors; ++i) {
                Sum& sum = sums[i / Vectors][i % Vectors];
                Sum right;
                assign(right, load(b + i % Vectors * lanes));
                sum = fma(splat<Sum>(a[i / Vectors * left.row_step]), right, sum);
            }
        }
    }
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i)
        finish(row + i / Vectors, i % Vectors * lanes, widened(sums[i / Vectors][i % Vectors]));
}

// Six rows of sums, a row of the widest panel and a broadcast fill 15 of AVX2's 16 registers, and
// 29 of AVX-512's 32. A narrower panel has room for more, and needs them to keep the units busy.
constexpr Index tile_rows(Index width) { return width <= wide_panel / 2 ? 8 : 6; }

template <int Vectors, class Sum, bool Trickles = false, class Start, class Finish>
ALWAYS_INLINE inline void tiles(Left left, Index rows, Panel& panel, Start& start, Finish& finish) {
    Index row = 0;
    // Two rows are too few to keep the processor busy: eight go as 4 + 4, and ten as 6 + 4.
    const auto fits = [&](Index height) {
        return rows - row >= height && rows - row != height + 2;
    };
    if constexpr (tile_rows(Vectors * lanes) == 8)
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
    // A narrower panel is the last of its matrix, or belongs to a short step.
    if (panel.width == wide_panel && panel.next.active()) {
        panel.next.spread_over(rows / tile_rows(wide_panel) * panel.depth);
        tiles<wide_panel / lanes, Vec, true>(left, rows, panel, start, finish);
    } else if (sizeof(HalfVec) < sizeof(Vec) && panel.columns <= lanes / 2)
        tiles<1, HalfVec>(left, rows, panel, start, finish);
    else
        with_vectors(panel.width, [&]<int Vectors>() ALWAYS_INLINE {
            tiles<Vectors, Vec>(left, rows, panel, start, finish);
        });
    return finish;
}
