// The forward and backward passes, equations (1) to (4), for one slice of a batch. They leave the
// values and deltas from which backprop.h updates the parameters.
//
// `passes` takes them from end to end. by_units.h and by_halves.h share out the same stages.
#pragma once

#include <numeric>
#include <vector>

#include "interface.h"
#include "kernels/layer_products.h"
#include "kernels/layers.h"
#include "kernels/row_prefetch.h"
#include "maths/activations.h"
#include "maths/dropout.h"
#include "maths/losses.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/buffers.h"
#include "train/layout.h"
#include "train/slice.h"
#include "train/sparse_passes.h"

BEGIN_KERNELS

class alignas(page) Passes {
public:
    Passes(const Network& network, Index rows, int threads)
        : buffers(network, rows), architecture_(network.architecture),
          layers_(network.layout.layers), extras_(network.layout.extras),
          depth_(architecture_.depth()), state_(network.state),
          log_limits_(architecture_.probability_floor) {
        for (const Dense& layer : layers_) panels_ += layer.panels_in({0, layer.outputs});
        for (int thread = 0; thread < threads; ++thread)
            products_.emplace_back(arena_, layers_, rows);
    }

    Buffers buffers;

    const Dense& layer(Index l) const { return layers_[l]; }

    // Comes before the passes of every slice.
    void begin_slice() {
        for (LayerProducts& products : products_) products.forget();
    }

    double add_losses(double total, Index rows) const {
        return std::accumulate(buffers.losses, buffers.losses + rows, total);
    }

    // Equations (1) to (4) for some rows of the slice.
    void passes(const Slice& slice, Share share) {
        RowPrefetch prefetch = buffers.gather(slice, share, panels_);
        passes_from(0, slice, units(0), share, prefetch);
    }

    // The forward pass from layer `first` on, and the backward one down to the `wanted` units of
    // the first hidden layer.
    void passes_from(Index first, const Slice& slice, Span wanted, Share share,
                     RowPrefetch& prefetch) {
        for (Index l = first; l < depth_; ++l) forward(slice, l, units(l), share, prefetch);
        output_deltas(share);
        for (Index l = depth_ - 1; l > 0; --l)
            pass_back(slice, l, l == 1 ? wanted : units(l - 1), share);
        if (buffers.embedding) back_to_embedding(slice, share);
    }

    // Equations (1) and (2), for some of layer l's outputs.
    void forward(const Slice& slice, Index l, Span outputs, Share share, RowPrefetch& prefetch) {
        const Matrix z = buffers.x[l + 1].from(share.begin);
        if (layers_[l].sparse())
            forward_sparse(slice, share, layers_[l], outputs, state_.values, z);
        else
            products_[share.thread].forward(layers_[l], outputs, state_.values,
                                            buffers.x[l].from(share.begin), share.rows,
                                            plain_relu(slice, l), z, prefetch);
        activate_layer(slice, l, outputs, share);
    }

    // Writes the share of layer l's z that comes from some of its inputs.
    void forward_share(Index l, Span inputs, Share share, Matrix z) {
        products_[share.thread].forward_share(layers_[l], inputs, state_.values,
                                              buffers.x[l].from(share.begin), share.rows, z);
    }

    // Whether layer l has a ReLU whose slope can be read off its value, and need not be stored.
    // Such a ReLU is applied as z is stored.
    bool plain_relu(const Slice& slice, Index l) const {
        return architecture_.activations[l].function == Function::relu && l + 1 < depth_ &&
               !buffers.embedding && slice.controls.hidden_dropout[slice.step] == 0 &&
               !layers_[l].sparse();
    }

    // Turns a hidden layer's z into its values, and keeps the slopes. Blends need the whole layer.
    void activate_layer(const Slice& slice, Index l, Span own, Share share) {
        if (l + 1 == depth_ || plain_relu(slice, l)) return;
        const Index begin = share.begin, rows = share.rows;
        const Matrix z = buffers.x[l + 1].from(begin), slopes = buffers.slopes[l].from(begin);
        const Activation& h = architecture_.activations[l];
        if (buffers.embedding)
            blend(h, state_.values + extras_[l], z, rows, own.end, slopes,
                  buffers.blend_slopes[l].from(begin));
        else
            activate(h, z.from_column(own.first), slopes.from_column(own.first), rows, own.count());
        const Dropout dropout = slice.dropout(l + 1);
        for (Index row = 0; row < rows && dropout.active(); ++row)
            dropout.apply(slice.place(begin + row), own, z[row], slopes[row],
                          buffers.embedding ? buffers.blend_slopes[l][begin + row] : nullptr);
    }

    // Equation (3).
    void output_deltas(Share share) {
        const Index begin = share.begin;
        losses_and_deltas(architecture_, log_limits_,
                          {buffers.x.back().from(begin), buffers.targets.from(begin),
                           buffers.deltas.back().from(begin), buffers.scales + begin,
                           buffers.losses + begin, share.rows, layers_.back().outputs});
    }

    // Equation (4), for some of layer l's inputs.
    void pass_back(const Slice& slice, Index l, Span inputs, Share share) {
        const Matrix below = buffers.deltas[l - 1].from(share.begin);
        const Matrix slopes = buffers.slopes[l - 1].from(share.begin);
        const auto with = [&](auto finish) { backward_product(l, inputs, share, below, finish); };
        if (buffers.embedding) {
            const Matrix blend_slopes = buffers.blend_slopes[l - 1].from(share.begin);
            with([=](Index row, Index j, Vec sum) ALWAYS_INLINE {
                store(below[row] + j, load(slopes[row] + j) * sum);
                store(blend_slopes[row] + j, load(blend_slopes[row] + j) * sum);
            });
        } else if (plain_relu(slice, l - 1)) {
            const Matrix x = buffers.x[l].from(share.begin);
            with([=](Index row, Index j, Vec sum)
                     ALWAYS_INLINE { store(below[row] + j, load(x[row] + j) > 0 ? sum : Vec{}); });
        } else {
            with([=](Index row, Index j, Vec sum)
                     ALWAYS_INLINE { store(below[row] + j, load(slopes[row] + j) * sum); });
        }
    }

protected:
    const Architecture& architecture_;
    const std::vector<Dense>& layers_;
    const std::vector<Index>& extras_;
    const Index depth_;
    State state_;
    Arena arena_;
    std::vector<LayerProducts> products_; // One for each thread.

private:
    Span units(Index l) const { return {0, layers_[l].outputs}; }

    void back_to_embedding(const Slice& slice, Share share) {
        const Matrix upstream = buffers.embedding->upstream().from(share.begin);
        const Span inputs{0, layers_[0].inputs};
        backward_product(0, inputs, share, upstream,
                         [=](Index row, Index j, Vec sum)
                             ALWAYS_INLINE { store(upstream[row] + j, sum); });
        const Dropout dropout = slice.dropout(0);
        for (Index row = 0; row < share.rows && dropout.active(); ++row)
            dropout.apply(slice.place(share.begin + row), inputs, upstream[row], nullptr);
    }

    // The product in (4). `finish` writes its results to `below`.
    template <class Finish>
    void backward_product(Index l, Span inputs, Share share, Matrix below, Finish finish) {
        products_[share.thread].backward(layers_[l], inputs, state_.values,
                                         buffers.deltas[l].from(share.begin), share.rows, below,
                                         finish);
    }

    const LogLimits log_limits_;
    Index panels_ = 0; // Those that share the fetching of the next slice.
};

END_KERNELS
