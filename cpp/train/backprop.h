// The twin of maths/backprop.py: the passes of passes.h, and the update that follows them.
#pragma once

#include <algorithm>

#include "interface.h"
#include "kernels/layer_products.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/product.h"
#include "kernels/skip_product.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/passes.h"
#include "train/slice.h"
#include "train/sparse_passes.h"

BEGIN_KERNELS

class Backprop : public Passes {
public:
    using Passes::Passes;

    // Comes between the passes and the update. A band adds up its penalty in another order than its
    // panels do, so the choice rests on the batch's first rows, which no number of threads changes.
    void sample_zeros(const Slice& slice) {
        // Beyond 256 rows, a slice's size may depend on the threads.
        const double rows = double(std::min<Index>(slice.rows, 256));
        for (Index l = 0; l < depth_ && slice.first; ++l)
            skipping_inputs_[l] =
                gain_on_inputs(layers_[l], buffers.x[l], slice.rows) * rows > skip_tuning().sweep;
    }

    void keep_gradients_in(Real* gradients) { state_.gradients = gradients; }

    // Equations (5) and (6). Returns the sum of the piece's squared weights, which are `shared` if
    // other threads have been reading them.
    template <class Update>
    double descend(const Slice& slice, const Piece& piece, int thread = 0, bool shared = false) {
        const Index band = piece.column - piece.column % band_width;
        if (skipping_inputs_[piece.layer] && holds_band({band, layers_[piece.layer].outputs}))
            return descend_skipping<Update>(slice, piece, thread);
        return descend_densely<Update>(slice, piece, thread, shared);
    }

private:
    template <class Update>
    __attribute__((noinline)) double descend_densely(const Slice& slice, const Piece& piece,
                                                     int thread, bool shared) {
        const Dense& layer = layers_[piece.layer];
        const Index width = piece.width, rows = slice.rows;
        const bool distant = shared || extras_.back() > 1 << 16; // With moments, past an L2 cache.
        // Deltas that are near are read where they lie, and so are those that will be rounded.
        const bool copies = layer.amx() || (distant && !layer.bfloat16);
        Real* const copy = copies ? products_[thread].spare_panel() : nullptr;
        const Matrix own = buffers.deltas[piece.layer].from_column(piece.column);
        const Matrix deltas = copy ? Matrix{copy, width} : own;
        if (copy || piece.first == 0) descend_biases<Update>(slice, piece, copy);
        const Descent<Update> descent = descent_of<Update>(
            slice, piece,
            layer.panel_at(piece.column) + piece.first * (layer.single_output() ? 1 : width));
        if (layer.sparse()) return descend_sparse(slice, piece, deltas, descent);
        const Window x{buffers.x[piece.layer].from_column(piece.first), rows, piece.count};
        const Index next = piece.column + width;
        const Window coming{own.from_column(width), distant && next < layer.outputs ? rows : 0,
                            layer.width(next)};
        return products_[thread].descend(layer, x, {deltas, rows, width}, coming, !slice.first,
                                         distant, descent);
    }

    // Each piece has its own biases, but a band's first one takes the weights of all.
    template <class Update>
    __attribute__((noinline)) double descend_skipping(const Slice& slice, const Piece& piece,
                                                      int thread) {
        if (piece.first == 0) descend_biases<Update>(slice, piece, nullptr);
        if (piece.column % band_width) return 0;
        const Index l = piece.layer;
        const Span outputs{piece.column, std::min(piece.column + band_width, layers_[l].outputs)};
        return products_[thread].descend_skipping(
            layers_[l], {piece.first, piece.first + piece.count}, outputs, buffers.x[l],
            buffers.deltas[l], slice.rows, !slice.first, descent_of<Update>(slice, piece, 0));
    }

    // For the parameters from `at` on.
    template <class Update>
    ALWAYS_INLINE Descent<Update> descent_of(const Slice& slice, const Piece& piece,
                                             Index at) const {
        const StepSizes sizes = slice.step_sizes(piece.layer, true);
        return {Update(slice.controls, sizes), state_.from(at), piece.width, splat(sizes.l2)};
    }

    // The deltas' sums are the biases' gradient. Given room, the deltas are copied as they are
    // read.
    template <class Update>
    ALWAYS_INLINE void descend_biases(const Slice& slice, const Piece& piece, Real* copy) {
        const Index width = piece.width, rows = slice.rows;
        const State biases = state_.from(layers_[piece.layer].biases + piece.column);
        const Matrix own = buffers.deltas[piece.layer].from_column(piece.column);
        const Real* earlier = !slice.first && piece.first == 0 ? biases.gradients : nullptr;
        alignas(Vec) Real sums[wide_panel];
        sum_columns(own, rows, width, earlier, copy, sums);
        if (piece.first == 0) {
            const Update update(slice.controls, slice.step_sizes(depth_ + piece.layer, false));
            for (Index j = 0; j < width; j += lanes)
                update(biases, j, load(biases.values + j), load(sums + j));
            if (buffers.embedding && piece.layer + 1 < depth_)
                descend_blends<Update>(slice, piece, width);
        }
    }

    template <class Update>
    void descend_blends(const Slice& slice, const Piece& piece, Index width) {
        const Update update(slice.controls, slice.step_sizes(2 * depth_ + piece.layer, false));
        const State blends = state_.from(extras_[piece.layer] + piece.column);
        const Matrix blend_slopes = buffers.blend_slopes[piece.layer].from_column(piece.column);
        alignas(Vec) Real sums[wide_panel];
        const Real* earlier = slice.first ? nullptr : blends.gradients;
        sum_columns(blend_slopes, slice.rows, width, earlier, nullptr, sums);
        for (Index j = 0; j < width; j += lanes)
            update(blends, j, load(blends.values + j), load(sums + j));
    }

    bool* skipping_inputs_ = arena_.take<bool>(depth_); // For each layer, in this batch.
};

END_KERNELS
