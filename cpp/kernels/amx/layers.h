// The twin of layers.h on AMX. Each thread has one of these, for its operands' digits.
#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>

#include "interface.h"
#include "kernels/amx/digits.h"
#include "kernels/amx/prefetch.h"
#include "kernels/amx/product.h"
#include "kernels/amx/registers.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/product.h"
#include "kernels/row_prefetch.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

// A float32 layer has three digits, and a bfloat16 layer has one.
template <int Digits> class AmxLayers {
public:
    AmxLayers(Arena& arena, Index rows)
        : left_(arena.take<Block<Digits>>(
              std::max(most_left_blocks, blocks_in(rows) * blocks_in(most_inputs_a_piece)))),
          right_(arena.take<Block<Digits>>(std::max(most_right_blocks, blocks_in(rows)))) {}

    // Comes before each slice, which brings new values to the same addresses.
    void forget() { held_ = {}; }

    // (2) for some of the outputs.
    void forward(const Dense& layer, Span outputs, Real* values, Window x, bool relu, Matrix z,
                 RowPrefetch& prefetch) {
        const Vec floor = floor_of(relu);
        for_panels(x, outputs, [&](Span depth, Index column) {
            const auto weights = [&](Index at) { return panel(layer, values, at, depth); };
            split_right(weights(column));
            PanelPrefetch next;
            if (column + panel_width < layer.outputs) {
                const Window coming = weights(column + panel_width);
                next = {coming.matrix.data, coming.rows * coming.columns};
            }
            const Real* biases = values + layer.biases + column;
            const Window sums{z.from_column(column), x.rows, width_at(column, layer.outputs)};
            product(depth, x.columns, sums, next, prefetch,
                    [=](Index row, Index j, Vec sum) ALWAYS_INLINE {
                        store(sums.matrix[row] + j, at_least(sum + load(biases + j), floor));
                    });
            prefetch.advance();
        });
    }

    // (4), as `backward_tiles` in layers.h. Unfinished sums wait in `below`, which `finish`
    // overwrites.
    template <class Finish>
    void backward(const Dense& layer, Span inputs, Real* values, Window deltas, Matrix below,
                  Finish finish) {
        for_panels(deltas, inputs, [&](Span depth, Index first) {
            Block<Digits>* to = right_;
            for (Index column = depth.first; column < depth.end; column += panel_width)
                split_block<Operand::right, true>(
                    panel(layer, values, column, {first, layer.inputs}), *to++);
            PanelPrefetch next;
            if (first + block_size < layer.inputs)
                next = {values + layer.panel_at(depth.first) + (first + block_size) * panel_width,
                        block_size * panel_width, depth.count() / panel_width,
                        layer.inputs * panel_width};
            const Window sums{below.from_column(first), deltas.rows, width_at(first, layer.inputs)};
            product(depth, deltas.columns, sums, next, {},
                    [=](Index row, Index j, Vec sum)
                        ALWAYS_INLINE { finish(row, first + j, sum); });
        });
    }

    // (5) and (6), as `descend_panel` in layers.h. The `coming` deltas are fetched meanwhile.
    template <class Update>
    double descend(Window x, Window deltas, Window coming, bool resume, Descent<Update> descent) {
        const PanelPrefetch next{coming.matrix.data, coming.columns, coming.rows,
                                 coming.matrix.stride};
        const Index depth = blocks_in(x.rows), width = deltas.columns;
        if (turn_to({x.matrix.data, true}))
            for (Index k = 0; k < depth; ++k)
                for (Index i = 0; i < blocks_in(x.columns); ++i)
                    split_block<Operand::left, true>(x.from(k * block_size, i * block_size),
                                                     left_[i * depth + k]);
        split_right(deltas);
        const State state = descent.state;
        const auto expect = [=](Index row) ALWAYS_INLINE {
            constexpr bool keeps = std::is_same_v<Update, Keep>;
            for (Index at = row * width; at < (row + 1) * width; at += lanes) {
                if (resume) prefetch_far(state.gradients + at + 2 * block_size * width);
                else if (keeps) prefetch_to_write(state.gradients + at);
                keeps ? prefetch_far(state.values + at) : prefetch_to_write(state.values + at);
                if (Update::moments > 0) prefetch_far(state.first + at);
                if (Update::moments > 1) prefetch_far(state.second + at);
            }
        };
        const Window sums{{state.gradients, width}, x.columns, width};
        return sum_lanes(
            multiply_blocks<Digits>({left_, right_, depth, next}, sums, resume, expect, descent)
                .squares)[0];
    }

private:
    // Together about half of the second-level cache.
    static constexpr Index most_left_blocks = 420 / Digits, most_right_blocks = 96 / Digits;

    // Within a slice, one address is always read with one shape.
    struct Source {
        const Real* data;
        bool transposed;

        bool operator==(const Source&) const = default;
    };

    static Window panel(const Dense& layer, Real* values, Index column, Span inputs) {
        const Index width = width_at(column, layer.outputs);
        return {
            {values + layer.panel_at(column) + inputs.first * width, width}, inputs.count(), width};
    }

    // Returns true if the left digits were those of another source. The caller must then renew
    // them.
    bool turn_to(Source source) { return std::exchange(held_, source) != source; }

    void split_right(Window panel) {
        for (Index k = 0; k < blocks_in(panel.rows); ++k)
            split_block<Operand::right>(panel.from(k * block_size, 0), right_[k]);
    }

    // Splits `left` a stretch of its depth at a time, and calls work(stretch, column) for each
    // panel.
    template <class Work> void for_panels(Window left, Span columns, Work work) {
        const Index most = block_size * std::clamp<Index>(most_left_blocks / blocks_in(left.rows),
                                                          1, most_right_blocks);
        const Index stretches = round_up(left.columns, most) / most;
        const Index length = round_up(left.columns, stretches * block_size) / stretches;
        for (Index first = 0; first < left.columns; first += length) {
            const Span depth{first, std::min(first + length, left.columns)};
            Block<Digits>* to = left_;
            if (turn_to({left.matrix.data + first, false}))
                for (Index row = 0; row < left.rows; row += block_size)
                    for (Index k = depth.first; k < depth.end; k += block_size)
                        split_block<Operand::left>(left.from(row, k), *to++);
            for (Index column = columns.first; column < columns.end; column += panel_width)
                work(depth, column);
        }
    }

    // One panel over a stretch of the depth. Short of the `whole` depth, the results go to `sums`.
    template <class Finish>
    void product(Span depth, Index whole, Window sums, PanelPrefetch next, RowPrefetch prefetch,
                 Finish finish) {
        const bool resume = depth.first > 0, last = depth.end == whole;
        const auto expect = [=, fetches = prefetch.active()](Index row) ALWAYS_INLINE {
            if (fetches) prefetch.fetch(row);
            // Sums that resume have been read by now, so it is the next panel's turn.
            const Real* start = sums.matrix[row] + (resume ? panel_width : 0);
            prefetch_to_write(start);
            prefetch_to_write(start + sums.columns - lanes);
        };
        multiply_blocks<Digits>({left_, right_, blocks_in(depth.count()), next}, sums, resume,
                                expect, [=](Index row, Index j, Vec sum) ALWAYS_INLINE {
                                    last ? finish(row, j, sum) : store(sums.matrix[row] + j, sum);
                                });
    }

    Block<Digits>* left_;
    Block<Digits>* right_;
    Source held_{};
};

END_KERNELS
