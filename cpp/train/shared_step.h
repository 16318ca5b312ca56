// A step on one set of buffers. Threads share the two passes by rows or by units, wait for each
// other, and share the update by pieces of the weights.
#pragma once

#include <cstddef>
#include <vector>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/product.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "threads/pool.h"
#include "train/backprop.h"
#include "train/by_halves.h"
#include "train/by_units.h"
#include "train/layout.h"
#include "train/plan.h"
#include "train/slice.h"

BEGIN_KERNELS

class SharedStep {
public:
    SharedStep(const Network& network, const Plan& plan, const std::vector<Piece>& pieces,
               int threads)
        : layers_(network.layout.layers), pieces_(pieces), squares_(pieces.size()),
          by_units_(plan.sharing == Sharing::units), grain_(plan.uses_amx() ? panel_width : 2),
          boundary_(plan.boundary), backprop_(network, plan.slice_rows, threads) {
        if (boundary_) second_half_ = arena_.matrix(plan.slice_rows, layers_[1].outputs);
    }

    // The parameters have been packed anew.
    void refresh() {
        if (backprop_.buffers.embedding) backprop_.buffers.embedding->refresh();
    }

    template <class Update>
    void take(const Slice& slice, Sums& sums, ThreadPool& pool, int threads) {
        backprop_.begin_slice();
        if (by_units_ && threads > 1) passes_by_units(backprop_, layers_, slice, pool, threads);
        else
            pool.cover(threads, slice.rows, threads, grain_,
                       [&](Index begin, Index end, int thread) {
                           const Share share{begin, end - begin, thread};
                           if (boundary_)
                               passes_by_halves(backprop_, slice, boundary_, share, second_half_);
                           else backprop_.passes(slice, share);
                       });
        backprop_.sample_zeros(slice);
        const Index embeddings = backprop_.buffers.embedding ? 1 : 0;
        pool.share(threads, embeddings + Index(pieces_.size()), [&](Index task, int thread) {
            if (task < embeddings) return backprop_.buffers.embedding->descend<Update>(slice);
            const Index piece = task - embeddings;
            squares_[piece] =
                slice.last ? backprop_.descend<Update>(slice, pieces_[piece], thread, threads > 1)
                           : backprop_.descend<Keep>(slice, pieces_[piece], thread);
        });
        double halves[2] = {}; // In the order in which halves.h adds them.
        for (std::size_t i = 0; i < pieces_.size(); ++i) halves[pieces_[i].half] += squares_[i];
        sums.squares = halves[0] + halves[1];
        sums.loss = backprop_.add_losses(sums.loss, slice.rows);
    }

private:
    const std::vector<Dense>& layers_;
    const std::vector<Piece>& pieces_;
    std::vector<double> squares_;
    const bool by_units_;
    const Index grain_; // AMX takes whole blocks of rows.
    const Index boundary_;
    Arena arena_;
    Matrix second_half_; // Its share of the second layer's z, in a plan of halves.
    Backprop backprop_;
};

END_KERNELS
