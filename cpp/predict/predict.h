// The forward pass alone, straight from the caller's arrays and a block of rows at a time. It
// keeps nothing between calls, so any number may run at once.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "interface.h"
#include "kernels/product.h"
#include "kernels/single_output.h"
#include "kernels/skip_product.h"
#include "maths/activations.h"
#include "maths/embedding.h"
#include "predict/packed.h"
#include "predict/streamed.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "threads/pool.h"
#include "threads/system.h"
#include "train/plan.h"

BEGIN_KERNELS

class Predictor {
public:
    // With several threads, it shares each layer's units among them.
    Predictor(const Architecture& architecture, const Arrays& parameters, const Inputs& inputs,
              Index rows, ThreadPool& pool, int threads)
        : architecture_(architecture), parameters_(parameters), inputs_(inputs), pool_(pool),
          threads_(threads) {
        const auto& sizes = architecture.sizes;
        const Index widest = *std::max_element(sizes.begin() + inputs.sparse(), sizes.end());
        const Index stride = stride_for(widest);
        row_ = arena_.take((2 * rows + 1) * stride);
        x_ = {row_ + stride, stride};
        z_ = x_.from(rows);
        bool packs = false;
        for (Index l = 0; l < architecture.depth(); ++l)
            packs |= way(l, rows) == Way::packed || may_skip(rows, sizes[l], sizes[l + 1]);
        for (int thread = 0; thread < threads && packs; ++thread)
            packing_.emplace_back(arena_, rows, widest);
        if (!architecture.embedding) return;
        const auto array = [&](int i) { return element(parameters.end()[i - 4], 0, 0); };
        tables_ = {arena_.take(stride), array(1), arena_.take(parameters.end()[-2].rows * quad),
                   array(3)};
        std::copy_n(array(0), sizes[0], tables_.scales);
        sum_rises(*architecture.embedding, array(2), tables_.rises);
    }

    // Returns false if an input is not finite.
    bool predict(Index start, Index rows, const Array& out) {
        if (!inputs_.sparse() && !read(start, rows)) return false;
        if (architecture_.embedding) {
            embed(*architecture_.embedding, tables_, x_, rows, z_);
            scale_rows(z_, rows, architecture_.sizes[0], tables_.scales, x_);
        }
        for (Index l = 0; l < architecture_.depth(); ++l) {
            const bool blended = architecture_.embedding && l + 1 < architecture_.depth();
            const Activation& activation = architecture_.activations[l];
            layer(l, blended ? Activation{Function::linear, 0} : activation, start, rows);
            if (blended) {
                read_padded(parameters_[2 * architecture_.depth() + l]);
                blend(activation, row_, z_, rows, architecture_.sizes[l + 1]);
            }
            std::swap(x_, z_);
        }
        for (Index row = 0; row < rows; ++row) write_row(x_[row], out, start + row);
        return true;
    }

private:
    // How a layer takes its product. With finite weights, streaming and packing agree to the bit.
    enum class Way { sparse, single_output, streamed, packed };

    Way way(Index l, Index rows) const {
        const Array& weights = parameters_[l];
        if (l == 0 && inputs_.sparse()) return Way::sparse;
        if (weights.rows == 1) return Way::single_output;
        return rows <= most_rows_to_stream && weights.row_step == 1 ? Way::streamed : Way::packed;
    }

    bool read(Index start, Index rows) {
        const Array& values = inputs_.values;
        const Matrix x = x_;
        for (Index row = 0; row < rows; ++row)
            store(x[row] + (values.columns - 1) / lanes * lanes, Vec{});
        by_fours(rows, [&]<int Rows>(Index row) ALWAYS_INLINE {
            read_together<Rows>(
                values, [=](int i) ALWAYS_INLINE { return start + row + i; }, x.from(row));
        });
        return finite(x, rows, values.columns);
    }

    // An overflow, even in an earlier block of rows, can leave a NaN there.
    void clear_padding(Index rows, Index columns) {
        const Matrix last = x_.from_column(columns / lanes * lanes);
        for (Index row = 0; row < rows && columns % lanes; ++row)
            store(last[row], first_lanes(columns % lanes) ? load(last[row]) : Vec{});
    }

    void read_padded(const Array& row) {
        store(row_ + (row.columns - 1) / lanes * lanes, Vec{});
        read_row(row, 0, row_);
    }

    void layer(Index l, const Activation& activation, Index start, Index rows) {
        const Array &weights = parameters_[l], &biases = parameters_[architecture_.depth() + l];
        Way chosen = way(l, rows);
        // Streaming leaves out an input only if it is zero in every row. Packed rows skip their
        // own.
        if (chosen == Way::streamed &&
            gain_from_skipping(x_, rows, weights.columns, weights.rows) > 0)
            chosen = Way::packed;
        const bool relu = chosen == Way::packed && activation.function == Function::relu;
        read_padded(chosen == Way::single_output ? weights : biases);
        const auto product = [&](Index first, Index end, int thread) {
            if (chosen == Way::packed)
                return packing_[thread].forward(weights, {first, end}, x_, rows, row_, relu, z_);
            if (chosen == Way::streamed)
                return forward_streamed(weights, {first, end}, x_, rows, row_, z_);
            each_vector(rows, end - first,
                        [z = z_.from_column(first), from = row_ + first](Index row, Index j)
                            ALWAYS_INLINE { store(z[row] + j, load(from + j)); });
            for (Index row = 0; row < rows; ++row)
                add_streamed(weights, {first, end}, inputs_, start + row, z_[row]);
        };
        if (chosen == Way::single_output) {
            clear_padding(rows, weights.columns);
            forward_single(x_, rows, row_, weights.columns, *element(biases, 0, 0), z_);
        } else {
            // Streaming reads fastest in long runs.
            const Index parts = chosen == Way::streamed ? threads_ : 2 * threads_;
            pool_.cover(threads_, weights.rows, parts, band_width, product);
        }
        if (!relu) activate(activation, z_, rows, weights.rows);
    }

    const Architecture& architecture_;
    const Arrays& parameters_;
    const Inputs& inputs_;
    ThreadPool& pool_;
    const int threads_;
    Arena arena_{Arena::Contents::any}; // Clearing it would take a short call much of its time.
    Matrix x_, z_;
    Real* row_;                           // A layer's biases or blends, or a single unit's weights.
    std::vector<PackingProduct> packing_; // One for each thread, if any layer needs it.
    Tables tables_{};
};

// Whether threads should share a block's units, and not its rows. By units they send each other
// every layer's values, and by rows each reads every weight.
inline bool units_pay(const Architecture& architecture, Index rows, int threads) {
    Index all = 0, shared = 0; // The second counts layers that have a band for each thread.
    for (Index l = 0; l < architecture.depth(); ++l) {
        const Index outputs = architecture.sizes[l + 1], weights = architecture.sizes[l] * outputs;
        all += weights;
        if (outputs >= threads * band_width) shared += weights;
    }
    return 4 * shared >= 3 * all && (rows < 2 * threads || all > 2 * cached_parameters);
}

inline bool predict(const Architecture& architecture, const Arrays& parameters,
                    const Inputs& inputs, const Array& out, ThreadPool& pool, int threads) {
    constexpr Index most_rows_a_block = 192;
    const FlushDenormals flush;
    const Index rows = inputs.rows;
    if (rows <= most_rows_a_block && (threads == 1 || units_pay(architecture, rows, threads)))
        return Predictor(architecture, parameters, inputs, rows, pool, threads)
            .predict(0, rows, out);
    // Blocks of one size, and as many for each thread.
    const Index parts = round_up(round_up(rows, most_rows_a_block) / most_rows_a_block, threads);
    const Index even = round_up(rows, parts) / parts;
    const Index block = even <= most_rows_to_stream ? even : round_up(even, tile_rows(wide_panel));
    const Index blocks = round_up(rows, block) / block;
    threads = int(std::min<Index>(threads, blocks));
    std::vector<Predictor> predictors;
    predictors.reserve(threads);
    for (int thread = 0; thread < threads; ++thread)
        predictors.emplace_back(architecture, parameters, inputs, block, pool, 1);
    std::atomic<bool> all_finite = true;
    pool.share(threads, blocks, [&](Index part, int thread) {
        const Index start = part * block;
        if (!predictors[thread].predict(start, std::min(block, rows - start), out))
            all_finite = false;
    });
    return all_finite;
}

END_KERNELS
