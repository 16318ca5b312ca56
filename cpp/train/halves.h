// Short steps on two threads. There the weights are too dear to send between cores, so each thread
// keeps half of the first hidden layer's units, with the weights into them and out of them. All
// that travels is each half's share of the second layer's z, once a step. The layers after that
// must be small, because both threads train their own copy of them.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "threads/pool.h"
#include "train/backprop.h"
#include "train/by_halves.h"
#include "train/layout.h"
#include "train/plan.h"
#include "train/slice.h"

BEGIN_KERNELS

class Halves {
public:
    // Fewer steps do not repay copying the State.
    static constexpr Index least_steps = 8;

    Halves(const Network& network, const Plan& plan, const std::vector<Piece>& pieces)
        : layout_(network.layout), pieces_(pieces),
          width_(round_up(layout_.layers[1].outputs, lanes)),
          states_{network.state, State::take(arena_, layout_.size())},
          mailboxes_{arena_.take(plan.slice_rows * width_), arena_.take(plan.slice_rows * width_)} {
        halves_[0].units = {0, plan.boundary};
        halves_[1].units = {plan.boundary, layout_.layers[0].outputs};
        for (const int half : {0, 1})
            halves_[half].backprop.emplace(Network{network.architecture, layout_, states_[half]},
                                           plan.slice_rows, 1);
    }

    // Of one call of `take`. Few enough that the tuner and Ctrl-C are heard in time.
    Index most_steps(Index batch) const {
        return std::clamp<Index>((1 << 26) / (layout_.size() * batch), 1, most_sums);
    }

    // Gives the second half a State of its own. Within one, each core's prefetcher would keep
    // taking the other's cache lines.
    void separate() { copy(states_[0], states_[1], 0, layout_.size()); }

    void reunite() {
        for (const Piece& piece : pieces_) {
            if (piece.half == 0) continue;
            const Dense& layer = layout_.layers[piece.layer];
            const Index width = layer.single_output() ? 1 : piece.width;
            const Index weights = layer.panel_at(piece.column) + piece.first * width;
            copy(states_[1], states_[0], weights, piece.count * width);
            if (piece.first == 0) copy(states_[1], states_[0], layer.biases + piece.column, width);
        }
    }

    // Takes `steps` batches, from `first` on.
    template <class Update> void take(const Slice& first, Index steps, ThreadPool& pool) {
        pool.in_step(steps + 1, [&, steps](Index round, int half) {
            // The mailboxes change hands every round, so a half writes to the cache lines that it
            // has just read, and need not win them back from the other core.
            const Matrix mailbox{mailboxes_[(round + half) % 2], width_};
            Half& own = halves_[half];
            if (round > 0) own.sums[round - 1] = finish<Update>(half, mailbox);
            if (round == steps) return;
            const Slice& slice = own.slice.emplace(round ? own.slice->next() : first);
            const Matrix share = open_half(*own.backprop, slice, own.units);
            each_vector(slice.rows, width_, [=](Index row, Index j) ALWAYS_INLINE {
                store(mailbox[row] + j, load(share[row] + j));
            });
        });
    }

    // Of a step in the last call of `take`.
    Sums sums(Index step) const {
        const Sums &low = halves_[0].sums[step], &high = halves_[1].sums[step];
        return {high.loss, low.squares + high.squares, low.weight};
    }

private:
    static constexpr Index most_sums = 64;

    struct alignas(page) Half {
        Span units; // Those of the first hidden layer that it keeps.
        std::optional<Slice> slice;
        Sums sums[most_sums];
        std::optional<Backprop> backprop;
    };

    static void copy(State from, State to, Index first, Index count) {
        for (const auto array : {&State::values, &State::first, &State::second})
            std::copy_n(from.*array + first, count, to.*array + first);
    }

    template <class Update> Sums finish(int half, Matrix mailbox) {
        const Slice& slice = *halves_[half].slice;
        Backprop& backprop = *halves_[half].backprop;
        join_halves(backprop, slice, halves_[half].units, {0, slice.rows}, mailbox);
        double squares = 0;
        for (const Piece& piece : pieces_) {
            if (piece.half == half) squares += backprop.descend<Update>(slice, piece);
            else if (piece.layer > 1) backprop.descend<Update>(slice, piece);
        }
        // The second half adds the losses, because the first also updates layer 2's biases.
        return {half ? backprop.add_losses(0, slice.rows) : 0, squares, slice.weight};
    }

    const Layout& layout_;
    const std::vector<Piece>& pieces_;
    const Index width_; // Of the second layer's z.
    Arena arena_;
    const State states_[2];
    Real* const mailboxes_[2];
    Half halves_[2];
};

END_KERNELS
