// Equation (2) for many rows, with weights that lie in the caller's array. They are packed a panel
// or a block at a time, so the scratch memory stays small.
#pragma once

#include <algorithm>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/product.h"
#include "kernels/skip_layers.h"
#include "kernels/skip_product.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

// A block is short runs of weights that lie far apart, which the hardware does not foresee. So each
// row fetches a few runs of the next block.
class BlockPrefetch {
public:
    BlockPrefetch(const Array& weights, Index column, Index rows)
        : band_(element(weights, column, 0)), step_(weights.column_step),
          inputs_(weights.row_step == 1 ? weights.columns : 0), depth_(skip_tuning().block_depth),
          runs_(round_up(depth_, rows) / rows) {}

    ALWAYS_INLINE void operator()(Index first, Index row) const {
        const Index end = std::min({first + (row + 1) * runs_, first + depth_, inputs_});
        for (Index k = first + row * runs_; k < end; ++k) {
#pragma GCC unroll 9
            for (Index j = 0; j <= band_width; j += cache_line) prefetch_far(band_ + k * step_ + j);
        }
    }

private:
    const Real* band_;
    Index step_, inputs_, depth_, runs_;
};

// One thread's workspace. No operand has more than so many rows and inputs.
class alignas(128) PackingProduct {
public:
    PackingProduct(Arena& arena, Index rows, Index inputs)
        : panel_(arena.take(wide_panel * inputs)), nonzeros_(arena, rows, inputs) {}

    void forward(const Array& weights, Span outputs, Matrix x, Index rows, const Real* biases,
                 bool relu, Matrix z) {
        const Index inputs = weights.columns;
        Index& column = outputs.first; // So `outputs` are always those that are left.
        const auto pack = [&](Span depth, Index width, Real* to) {
            pack_piece(weights, {0, column, width, depth.first, depth.count()}, to);
        };
        if (gain_from_skipping(x, rows, inputs, outputs.count()) > 0)
            for (nonzeros_.forget(); holds_band(outputs); column += band_width)
                forward_band(
                    nonzeros_, x, rows, inputs,
                    [&](Span depth, Real* block) { pack(depth, band_width, block); },
                    biases + column, relu, z.from_column(column), {},
                    BlockPrefetch(weights, column, rows));
        for (; column < outputs.end; column += wide_panel) {
            const Panel panel{panel_, inputs, width_at(column, outputs.end, wide_panel)};
            pack({0, inputs}, panel.width, panel_);
            forward_panel(x, rows, panel, biases + column, relu, z.from_column(column));
        }
    }

private:
    Real* panel_;
    Nonzeros nonzeros_;
};

END_KERNELS
