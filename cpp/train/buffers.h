// What the passes leave for the update, with a row for each of a slice's, and how the rows get
// here.
#pragma once

#include <optional>
#include <vector>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/row_prefetch.h"
#include "maths/dropout.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/embedding_passes.h"
#include "train/layout.h"
#include "train/slice.h"

BEGIN_KERNELS

class Buffers {
    Arena arena_;

public:
    Buffers(const Network& network, Index rows)
        : losses(arena_.take<double>(rows)), scales(arena_.take(rows)),
          sizes_(network.architecture.sizes), coming_(arena_.take<const Real*>(rows)) {
        const Architecture& architecture = network.architecture;
        const std::vector<Dense>& layers = network.layout.layers;
        x.push_back(layers[0].sparse() ? Matrix{} : arena_.matrix(rows, layers[0].inputs));
        for (const Dense& layer : layers) {
            x.push_back(arena_.matrix(rows, layer.outputs));
            slopes.push_back(arena_.matrix(rows, layer.outputs));
            deltas.push_back(arena_.matrix(rows, layer.outputs));
            if (architecture.embedding) blend_slopes.push_back(arena_.matrix(rows, layer.outputs));
        }
        targets = arena_.matrix(rows, layers.back().outputs);
        if (architecture.embedding)
            embedding.emplace(architecture, network.state,
                              &network.layout.extras[architecture.depth() - 1], rows);
    }

    // Reads some rows of the slice, and drops some of their inputs. Returns those that the next
    // slice will read, for so many `panels` of the forward pass to fetch.
    RowPrefetch gather(const Slice& slice, Share share, Index panels) {
        const Index begin = share.begin, end = begin + share.rows;
        const Samples& samples = slice.samples;
        const Array inputs = samples.inputs.values;
        const Matrix first = x[0];
        const bool dense = !samples.inputs.sparse();
        const Index ahead = slice.start + slice.stride + end <= slice.epoch_end ? slice.stride : 0;
        const Picks picks = slice.picks(begin, share.rows);
        const Picks next = slice.picks(begin + ahead, share.rows);
        slice.prefetch_order(begin + 2 * slice.stride, end + 2 * slice.stride);
        if (embedding) embedding->forward(inputs, picks, begin, first);
        else if (dense) read_rows(inputs, picks, first.from(begin));
        read_targets(samples, picks, sizes_.back(), targets.from(begin));
        read_scales(samples, picks, slice.weight, scales + begin);
        prefetch_targets(samples, next);
        if (dense)
            for (Index i = 0; i < next.count; ++i) coming_[begin + i] = element(inputs, next[i], 0);
        if (dense && slice.controls.input_dropout[slice.step] != 0) {
            const Dropout dropout = slice.dropout(0);
            for (Index row = begin; row < end; ++row)
                dropout.apply(slice.place(row), {0, sizes_[0]}, first[row], nullptr);
        }
        const bool compact = dense && inputs.column_step == 1;
        return {coming_ + begin, compact ? inputs.columns : 0, panels};
    }

    std::vector<Matrix> x; // x[l] goes into layer l; the last one holds the output's z.
    std::vector<Matrix> slopes, deltas;
    std::vector<Matrix> blend_slopes; // The slopes of x in its blends, and then those of the loss.
    Matrix targets;
    double* const losses;
    Real* const scales; // Each row's share of the batch's weight.
    std::optional<EmbeddingPasses> embedding;

private:
    const std::vector<Index>& sizes_;
    const Real** const coming_; // The inputs of the next slice.
};

END_KERNELS
