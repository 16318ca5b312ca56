// The two passes for a plan of halves. The second layer's z is the sum of two shares, one from each
// half of the first hidden layer. Both ways below add them alike, so they give the same bits.
#pragma once

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/row_prefetch.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/passes.h"
#include "train/slice.h"

BEGIN_KERNELS

// The forward pass of the first layer, for some of its units.
inline void forward_first_layer(Passes& passes, const Slice& slice, Span units, Share share) {
    RowPrefetch prefetch = passes.buffers.gather(slice, share, passes.layer(0).panels_in(units));
    passes.forward(slice, 0, units, share, prefetch);
}

// Adds the `other` half's share to the second layer's z, and takes the rest of both passes. Of the
// first layer's deltas, it finds only those of its `own` units.
inline void join_halves(Passes& passes, const Slice& slice, Span own, Share share, Matrix other) {
    const Vec floor = floor_of(passes.plain_relu(slice, 1));
    const Matrix z = passes.buffers.x[2].from(share.begin);
    const Index outputs = passes.layer(1).outputs;
    each_vector(share.rows, outputs, [=](Index row, Index j) ALWAYS_INLINE {
        store(z[row] + j, at_least(load(z[row] + j) + load(other[row] + j), floor));
    });
    passes.activate_layer(slice, 1, {0, outputs}, share);
    RowPrefetch none;
    passes.passes_from(2, slice, own, share, none);
}

// For a thread that has one half: the passes up to the join. Returns its share of z.
inline Matrix open_half(Passes& passes, const Slice& slice, Span own) {
    const Share all{0, slice.rows};
    passes.begin_slice();
    forward_first_layer(passes, slice, own, all);
    passes.forward_share(1, own, all, passes.buffers.x[2]);
    return passes.buffers.x[2];
}

// For a thread that has both halves of some rows. The second half's share of z goes to `spare`.
inline void passes_by_halves(Passes& passes, const Slice& slice, Index boundary, Share share,
                             Matrix spare) {
    const Span all{0, passes.layer(0).outputs};
    forward_first_layer(passes, slice, all, share);
    passes.forward_share(1, {0, boundary}, share, passes.buffers.x[2].from(share.begin));
    passes.forward_share(1, {boundary, all.end}, share, spare.from(share.begin));
    join_halves(passes, slice, all, share, spare.from(share.begin));
}

END_KERNELS
