// A sparse first layer's share of a training step. It reads the caller's rows where they lie.
#pragma once

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/product.h"
#include "kernels/sparse.h"
#include "maths/dropout.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/slice.h"

BEGIN_KERNELS

// (2) for some rows of the slice and some of the outputs.
inline void forward_sparse(const Slice& slice, Share share, const Dense& layer, Span outputs,
                           const Real* values, Matrix z) {
    const Dropout dropout = slice.dropout(0);
    for (Index column = outputs.first; column < outputs.end; column += panel_width) {
        const Panel panel{values + layer.panel_at(column), layer.inputs,
                          width_at(column, layer.outputs)};
        for (Index row = 0; row < share.rows; ++row)
            sparse_forward(slice.samples.inputs, slice.sample(share.begin + row), dropout,
                           slice.place(share.begin + row), panel, values + layer.biases + column,
                           z[row] + column);
    }
}

// (5) and (6) for one panel. Returns the sum of its squared weights before the update.
template <class Update>
ALWAYS_INLINE inline double descend_sparse(const Slice& slice, const Piece& piece, Matrix deltas,
                                           Descent<Update> descent) {
    const Dropout dropout = slice.dropout(0);
    for (Index row = 0; row < slice.rows; ++row)
        sparse_gradient(slice.samples.inputs, slice.sample(row), dropout, slice.place(row),
                        deltas[row], piece.width, descent.state.gradients);
    return slice.last ? descend_stored(piece.count * piece.width, descent) : 0;
}

END_KERNELS
