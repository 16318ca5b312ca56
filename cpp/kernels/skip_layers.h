// The three products of layers.h, skipping zeros. Each takes a band of panels at a time, and leaves
// any units beyond the last whole band to the tiles.
#pragma once

#include <algorithm>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "kernels/row_prefetch.h"
#include "kernels/skip_product.h"
#include "maths/optimizers.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

// (2) for one band of z, as `forward_panel`.
template <class Element, class Fill, class Meanwhile = Idle>
__attribute__((noinline)) void forward_band(Nonzeros& nonzeros, MatrixOf<Element> x, Index rows,
                                            Index inputs, Fill weights, const Real* biases,
                                            bool relu, Matrix z, RowPrefetch prefetch,
                                            Meanwhile meanwhile = {}) {
    const Vec floor = floor_of(relu);
    multiply_skipping<Element>(
        {x.data, x.stride, 1}, nonzeros, rows, inputs, z, weights,
        [=, fetches = prefetch.active()](Index row, Index j) ALWAYS_INLINE {
            if (j == 0 && fetches) prefetch.fetch(row);
            return load(biases + j);
        },
        [=](Index row, Index j, Vec sum) ALWAYS_INLINE { store(z[row] + j, at_least(sum, floor)); },
        meanwhile);
}

// One thread's workspace. No operand has more than so many rows and columns.
class SkippingLayers {
public:
    SkippingLayers(Arena& arena, Index rows, Index columns)
        : nonzeros_(arena, rows, columns),
          sums_{arena.take(std::min(round_up(columns, lanes), most_inputs_a_piece) * band_width),
                band_width} {}

    // The operands' values have changed.
    void forget() { nonzeros_.forget(); }

    // (2). Returns the outputs that are left.
    template <class Element>
    Span forward(const Dense& layer, Span outputs, Real* values, MatrixOf<Element> x, Index rows,
                 bool relu, Matrix z, RowPrefetch& prefetch) {
        const Index panels = band_width / layer.panel;
        for (; holds_band(outputs); outputs.first += band_width) {
            const Index column = outputs.first;
            const auto weights = [&](Index j) { return layer.from_output(values, column + j); };
            forward_band(
                nonzeros_, x, rows, layer.inputs,
                [&](Span inputs, Element* block) { copy_block(weights, inputs, block); },
                values + layer.biases + column, relu, z.from_column(column),
                prefetch.times(panels));
            prefetch.advance(panels);
        }
        return outputs;
    }

    // (4), as `backward_tiles`. Unfinished sums wait in `below`, which `finish` overwrites. Returns
    // the inputs that are left.
    template <class Element, class Finish>
    __attribute__((noinline)) Span backward(const Dense& layer, Span inputs, Real* values,
                                            MatrixOf<Element> deltas, Index rows, Matrix below,
                                            Finish finish) {
        for (; holds_band(inputs); inputs.first += band_width) {
            const Index first = inputs.first;
            multiply_skipping<Element>(
                {deltas.data, deltas.stride, 1}, nonzeros_, rows, layer.outputs,
                below.from_column(first),
                [&](Span outputs, Element* block) {
                    transposed_panel(layer, values, first, band_width, outputs, block);
                },
                [](Index, Index) ALWAYS_INLINE { return Vec{}; },
                [=](Index row, Index j, Vec sum) ALWAYS_INLINE { finish(row, first + j, sum); });
        }
        return inputs;
    }

    // (5) and (6) for some inputs and a band of outputs, skipping the zeros of x, which starts at
    // the first of them. With `resume`, sums go on from the stored gradient. `descent` spans the
    // whole State. Returns the sum of the squared weights before the update.
    template <class Element, class Update>
    double descend(const Dense& layer, Span inputs, Span outputs, MatrixOf<Element> x,
                   Matrix deltas, Index rows, bool resume, Descent<Update> descent) {
        const auto earlier = [&](Index j) {
            return layer.from_output(descent.state.gradients, outputs.first + j);
        };
        if (resume) copy_block(earlier, inputs, sums_.data);
        sum_gradient(x, inputs.count(), deltas.from_column(outputs.first), rows, resume);
        return update(layer, inputs, outputs, sums_, descent);
    }

private:
    // Each row of `sums_` gets the product of one of the inputs with a band of the deltas.
    template <class Element>
    __attribute__((noinline)) void sum_gradient(MatrixOf<Element> x, Index inputs, Matrix deltas,
                                                Index rows, bool resume) {
        const Matrix sums = sums_;
        const auto columns = [=](Index j) { return deltas.from_column(j); };
        multiply_skipping<Element>(
            {x.data, 1, x.stride, true}, nonzeros_, inputs, rows, sums,
            [=](Span some, Element* block) { copy_block(columns, some, block); },
            [=](Index row, Index j) ALWAYS_INLINE { return resume ? load(sums[row] + j) : Vec{}; },
            [=](Index row, Index j, Vec sum) ALWAYS_INLINE { store(sums[row] + j, sum); });
    }

    // Goes through the weights as they lie, which is faster than by rows of sums.
    template <class Update>
    __attribute__((noinline)) static double update(const Dense& layer, Span inputs, Span outputs,
                                                   Matrix sums, Descent<Update> descent) {
        for (Index column = outputs.first; column < outputs.end; column += layer.panel) {
            const Index width = layer.width(column);
            // The hardware does not foresee the jump to the next panel.
            const Index ahead = column + width < layer.outputs ? width * layer.inputs : 0;
            const Matrix gradient = sums.from_column(column - outputs.first);
            Index at = layer.panel_at(column) + inputs.first * width;
            for (Index k = 0; k < inputs.count(); ++k)
                for (Index j = 0; j < width; j += lanes, at += lanes) {
                    if (j % cache_line == 0) prefetch_for<Update>(descent.state.from(at + ahead));
                    descent(0, at, load(gradient[k] + j));
                }
        }
        return sum_lanes(descent.squares)[0];
    }

    Nonzeros nonzeros_;
    Matrix sums_; // Of a gradient.
};

END_KERNELS
