// Between the caller's weights, in any layout, and panels.
#pragma once

#include "interface.h"
#include "kernels/layers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

constexpr Index most_inputs_a_piece = 288;

// One panel's weights from inputs `first` to `first + count`. If those are the first inputs, the
// panel's biases go with them.
struct Piece {
    Index layer, column, width, first, count;
    int half = 0; // Which one updates it; see train/halves.h.
};

// Moves a piece out of, or into, the caller's (outputs, inputs) array. `panel` starts at the piece.
inline void pack_piece(const Array& weights, const Piece& piece, Real* panel) {
    const Index width = piece.width, end = piece.first + piece.count;
    const Index outputs = weights.rows - piece.column;
    Index k = piece.first;
    // The two contiguous layouts go by whole vectors. The last loop takes whatever is left.
    if (weights.row_step == 1 && outputs >= width) {
        for (; k < end; ++k, panel += width) {
            const Real* from = element(weights, piece.column, k);
            for (Index j = 0; j < width; j += lanes) store(panel + j, load(from + j));
        }
    } else if (weights.column_step == 1) {
        for (; k + lanes <= end; k += lanes, panel += lanes * width)
            transpose_strip<Real>({element(weights, piece.column, k), weights.row_step}, outputs,
                                  lanes, 2 * cache_line, {panel, width});
    }
    for (; k < end; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store(panel, load_some(element(weights, j, k), weights.row_step, weights.rows - j));
}

inline void unpack_piece(const Real* panel, const Array& weights, const Piece& piece) {
    const Index width = piece.width;
    for (Index k = piece.first; k < piece.first + piece.count; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store_some(element(weights, j, k), weights.row_step, weights.rows - j, load(panel));
}

END_KERNELS
