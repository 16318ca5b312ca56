// One dense layer's three products, numbered as in docs/guides/backpropagation.md.
//
// Weights are stored as panels of (inputs, a few vectors of outputs), each contiguous.
#pragma once

#include <limits>
#include <type_traits>

#include "interface.h"
#include "kernels/product.h"
#include "kernels/row_prefetch.h"
#include "kernels/single_output.h"
#include "maths/optimizers.h"
#include "simd/bfloat16.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/plan.h"

BEGIN_KERNELS

struct Dense : LayerPlan {
    Index weights, biases; // Offsets in the State.

    bool single_output() const { return kernel == Kernel::single_output; } // Then it has no panels.
    bool sparse() const { return kernel == Kernel::sparse; }
    bool amx() const { return kernel == Kernel::amx; }

    // Both take the column at which a panel starts.
    Index panel_at(Index column) const { return weights + column * inputs; }
    Index width(Index column) const { return width_at(column, outputs, panel); }

    Index panels_in(Span units) const {
        return single_output() ? 0 : round_up(units.count(), panel) / panel;
    }

    // The weights of the outputs from `column` to its panel's end, with a row for each input.
    Matrix from_output(Real* values, Index column) const {
        const Index start = column & -panel;
        return {values + panel_at(start) + column - start, width(start)};
    }
};

// ReLU is so cheap that it is applied as z is stored, as a floor of 0.
inline Vec floor_of(bool relu) { return splat(relu ? 0 : -std::numeric_limits<Real>::infinity()); }

// Rounds a matrix whose depth runs down its rows, so that two of them become one row of pairs.
inline void pair_rows(const Window from, const MatrixOf<Pair> to) {
    for (Index row = 0; row < from.rows; row += 2)
        for (Index j = 0; j < from.columns; j += lanes)
            store(to[row / 2] + j,
                  load_down<Pair>(from.matrix[row] + j, from.matrix.stride, from.rows - row));
}

// A right operand of Real is read where it lies. One of pairs is rounded into the scratch memory.
ALWAYS_INLINE inline Panel panel_of(Window right, Real*) {
    return {right.matrix.data, right.rows, right.columns, right.matrix.stride};
}

inline PanelOf<Pair> panel_of(Window right, Pair* scratch) {
    pair_rows(right, {scratch, right.columns});
    return {scratch, elements_for<Pair>(right.rows), right.columns};
}

// (2) for one panel of z.
template <class Element>
inline void forward_panel(MatrixOf<Element> x, Index rows, PanelOf<Element> panel,
                          const Real* biases, bool relu, Matrix z, RowPrefetch prefetch = {}) {
    const Vec floor = floor_of(relu);
    multiply(
        {x.data, x.stride, 1}, rows, panel,
        [=, fetches = prefetch.active()](Index row, Index j) ALWAYS_INLINE {
            if (j == 0 && fetches) prefetch.fetch(row);
            return load(biases + j);
        },
        [=](Index row, Index j, Vec sum)
            ALWAYS_INLINE { store(z[row] + j, at_least(sum, floor)); });
}

// (2) over some of the inputs, for some of the outputs. x starts at the first of those inputs, and
// the biases go with input 0.
template <class Element>
inline void forward_tiles(const Dense& layer, Span inputs, Span outputs, Real* values,
                          MatrixOf<Element> x, Index rows, Element* scratch, bool relu, Matrix z,
                          RowPrefetch& prefetch) {
    static constexpr Real zeros[wide_panel] = {};
    if constexpr (std::is_same_v<Element, Real>)
        if (layer.single_output())
            return forward_single(x, rows, values + layer.weights + inputs.first, inputs.count(),
                                  inputs.first ? 0 : values[layer.biases], z);
    for (Index column = outputs.first; column < outputs.end; column += layer.panel) {
        const Index width = layer.width(column);
        const Matrix weights{values + layer.panel_at(column), width};
        forward_panel(x, rows,
                      panel_of({weights.from(inputs.first), inputs.count(), width}, scratch),
                      inputs.first ? zeros : values + layer.biases + column, relu,
                      z.from_column(column), prefetch);
        prefetch.advance();
    }
}

// Turns the first vector of elements in some rows into `lanes` whole rows. The rows from `count` on
// are zeros, and the others have so many `columns`.
template <class Element>
ALWAYS_INLINE inline void transpose_strip(Matrix from, Index count, Index columns, Index ahead,
                                          MatrixOf<Element> to) {
    const auto read = [=](Index row)
                          ALWAYS_INLINE { return load_along<Element>(from[row], columns); };
    for (Index k = 0; k < to.stride; k += lanes) {
        Vec block[lanes];
        if (k + lanes <= count) {
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) block[i] = Vec(read(k + i));
            for (Index j = 0; j < depths_in<Element> && ahead; ++j) {
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i)
                    __builtin_prefetch(from[k + i] + ahead + j * lanes);
            }
        } else {
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) block[i] = k + i < count ? Vec(read(k + i)) : Vec{};
        }
        transpose(block);
#pragma GCC unroll 16
        for (Index i = 0; i < lanes; ++i) store(to[i] + k, decltype(read(0))(block[i]));
    }
}

// Some outputs' rows in the panel of the transposed weights that starts at input `first`. Making it
// afresh costs less than keeping a second copy of the weights up to date.
template <class Element>
inline PanelOf<Element> transposed_panel(const Dense& layer, Real* values, Index first, Index width,
                                         Span outputs, Element* scratch) {
    for (Index j = outputs.first; j < outputs.end; j += depths_in<Element> * lanes) {
        const Matrix weights = layer.from_output(values, j);
        // The hardware does not foresee the jump from one panel to the next.
        const Index ahead =
            j + 6 * panel_width < layer.outputs ? 4 * panel_width * layer.inputs : 0;
        Element* const to = scratch + elements_for<Element>(j - outputs.first) * width;
        const Index count = layer.inputs - first;
        // With both strides known, the addresses of a block need no registers.
        if (weights.stride == wide_panel && width == wide_panel && count >= width)
            transpose_strip<Element>({weights[first], wide_panel}, wide_panel, wide_panel, ahead,
                                     {to, wide_panel});
        else
            transpose_strip<Element>(weights.from(first), count, outputs.end - j, ahead,
                                     {to, width});
    }
    return {scratch, elements_for<Element>(outputs.count()), width};
}

// (4) without its last factor, which finish(row, column, sum) supplies.
template <class Element, class Finish>
inline void backward_tiles(const Dense& layer, Span inputs, Real* values, MatrixOf<Element> deltas,
                           Index rows, Element* scratch, Finish finish) {
    for (Index first = inputs.first; first < inputs.end; first += wide_panel)
        multiply(
            {deltas.data, deltas.stride, 1}, rows,
            transposed_panel(layer, values, first, width_at(first, inputs.end, wide_panel),
                             {0, layer.outputs}, scratch),
            [](Index, Index) ALWAYS_INLINE { return Vec{}; },
            [=](Index row, Index j, Vec sum) ALWAYS_INLINE { finish(row, first + j, sum); });
}

// Sums each column of a panel, going on from any `earlier` sums. Given room for a `copy`, it also
// lays the panel there without gaps. Inlined into its large caller, it would lack registers.
template <int Vectors>
__attribute__((noinline)) void sum_columns(Matrix panel, Index rows, const Real* earlier,
                                           Real* copy, Real* totals) {
    Vec sums[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) sums[j] = earlier ? load(earlier + j * lanes) : Vec{};
    for (Index row = 0; row < rows; ++row) {
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
            const Vec value = load(panel[row] + j * lanes);
            if (copy) store(copy + (row * Vectors + j) * lanes, value);
            sums[j] += value;
        }
    }
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) store(totals + j * lanes, sums[j]);
}

ALWAYS_INLINE inline void sum_columns(Matrix panel, Index rows, Index width, const Real* earlier,
                                      Real* copy, Real* totals) {
    with_vectors(width, [&]<int Vectors>() ALWAYS_INLINE {
        sum_columns<Vectors>(panel, rows, earlier, copy, totals);
    });
}

// (5) and (6) for `count` inputs of one panel; x starts at the first of them. With `resume`, sums
// go on from the stored gradient. `distant` parameters are not in this core's caches. Returns the
// sum of the squared weights before the update.
template <class Element, class Update>
__attribute__((noinline)) double descend_panel(MatrixOf<Element> x, Index count,
                                               PanelOf<Element> deltas, bool resume, bool distant,
                                               Descent<Update> descent) {
    const State state = descent.state;
    const auto start = [=](Index row, Index j) ALWAYS_INLINE {
        const Index at = row * deltas.width + j;
        // They arrive while the tile is being summed.
        if (j % cache_line == 0 && distant) prefetch_for<Update>(state.from(at));
        return resume ? load(state.gradients + at) : Vec{};
    };
    return sum_lanes(
        multiply({x.data, 1, x.stride, true}, count, deltas, start, descent).squares)[0];
}

END_KERNELS
