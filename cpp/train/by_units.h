// The two passes for a wide network. Threads that split the rows must each read every weight. Here
// they split each layer's units instead, and each reads every row's values. The parts are small, so
// a faster thread takes more of them.
#pragma once

#include <vector>

#include "interface.h"
#include "kernels/layer_products.h"
#include "kernels/layers.h"
#include "kernels/product.h"
#include "kernels/row_prefetch.h"
#include "kernels/skip_product.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "threads/pool.h"
#include "train/backprop.h"
#include "train/buffers.h"
#include "train/plan.h"
#include "train/slice.h"

BEGIN_KERNELS

// Equations (1) to (4) for a whole slice. The network must have no embedding.
inline void passes_by_units(Backprop& backprop, const std::vector<Dense>& layers,
                            const Slice& slice, ThreadPool& pool, int threads) {
    const auto by_rows = [&](auto work) {
        pool.cover(threads, slice.rows, threads, 2, [&](Index begin, Index end, int thread) {
            work(Share{begin, end - begin, thread});
        });
    };
    const auto by_units = [&](Index l, bool skips, auto work) {
        // Zeros are skipped only in whole bands, which is not worth leaving a thread idle.
        const bool bands = skips && layers[l].outputs >= threads * band_width;
        pool.cover(threads, layers[l].outputs, 4 * threads, bands ? band_width : layers[l].panel,
                   [&](Index first, Index end, int thread) {
                       work(Span{first, end}, Share{0, slice.rows, thread});
                   });
    };
    const auto forward = [&](Index l, Span units, Share share) {
        RowPrefetch none;
        backprop.forward(slice, l, units, share, none);
    };
    const Index last = Index(layers.size()) - 1;
    Buffers& buffers = backprop.buffers;
    const bool few_outputs = too_narrow_to_share(layers[last], threads, panel_width);
    by_rows([&](Share share) { buffers.gather(slice, share, 1); });
    for (Index l = 0; l <= last - few_outputs; ++l)
        by_units(l, gain_on_inputs(layers[l], buffers.x[l], slice.rows) > 0,
                 [&](Span units, Share share) { forward(l, units, share); });
    by_rows([&](Share share) {
        if (few_outputs) forward(last, {0, layers[last].outputs}, share);
        backprop.output_deltas(share);
    });
    for (Index l = last; l > 0; --l)
        by_units(l - 1, gain_on_deltas(layers[l], buffers.deltas[l], slice.rows) > 0,
                 [&](Span units, Share share) { backprop.pass_back(slice, l, units, share); });
}

END_KERNELS
