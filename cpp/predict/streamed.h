// Equation (2) for a few rows, which would not repay packing the weights. It reads them once, in
// the order in which scikit-learn lays them out: all those from one input, then the next input's.
// Sums run in order of depth, as in product.h, so with finite weights the numbers are the same.
#pragma once

#include <algorithm>

#include "interface.h"
#include "kernels/skip_product.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

constexpr Index most_rows_to_stream = 16;

// The factors of so many rows and inputs stay in registers while a sweep crosses the outputs.
constexpr int rows_a_sweep = VECTOR_REGISTERS == 32 ? 4 : 3,
              inputs_a_sweep = VECTOR_REGISTERS == 32 ? 6 : 4;

// Adds the terms of some inputs to z. factor(row, i) is the value of inputs[i] in that row.
template <int Rows, int Count, class Factor>
ALWAYS_INLINE inline void sweep(const Array& weights, const Index* inputs, Span outputs,
                                Factor factor, Matrix z) {
    Vec factors[Rows][Count];
    const Real* from[Count];
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
        from[i] = element(weights, 0, inputs[i]);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) factors[row][i] = splat(factor(row, i));
    }
    const auto add = [&](Index j, auto read) ALWAYS_INLINE {
        Vec sums[Rows];
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) sums[row] = load(z[row] + j);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            const Vec weight = in_register(read(from[i]));
#pragma GCC unroll 4
            for (int row = 0; row < Rows; ++row)
                sums[row] = fma(factors[row][i], weight, sums[row]);
        }
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) store(z[row] + j, sums[row]);
    };
    const Index step = weights.row_step;
    Index j = outputs.first;
    for (; step == 1 && j + lanes <= outputs.end; j += lanes)
        add(j, [=](const Real* start) ALWAYS_INLINE { return load(start + j); });
    for (; j < outputs.end; j += lanes)
        add(j, [=](const Real* start)
                   ALWAYS_INLINE { return load_some(start + j * step, step, outputs.end - j); });
}

template <int Count>
inline void sweep_rows(const Array& weights, const Index* inputs, Span outputs, Matrix x,
                       Index rows, Matrix z) {
    Index first = 0;
    const auto take = [&]<int Rows>() ALWAYS_INLINE {
        for (; first + Rows <= rows; first += Rows)
            sweep<Rows, Count>(
                weights, inputs, outputs,
                [=](int row, int i) ALWAYS_INLINE { return x[first + row][inputs[i]]; },
                z.from(first));
    };
    take.template operator()<rows_a_sweep>();
    if constexpr (rows_a_sweep > 3) take.template operator()<3>();
    take.template operator()<2>();
    take.template operator()<1>();
}

// Adds the product of x and the weights to z. An input that is zero in every row is left out.
inline void add_streamed(const Array& weights, Span outputs, Matrix x, Index rows, Matrix z) {
    Index inputs[inputs_a_sweep + lanes], count = 0;
    for (Index k = 0; k < weights.columns; k += lanes) {
        Marks bits = 0;
        for (Index row = 0; row < rows; ++row) bits |= nonzero_lanes(load(x[row] + k));
        bits &= (Marks(1) << std::min(lanes, weights.columns - k)) - 1;
        for (; bits; bits &= bits - 1) {
            inputs[count++] = k + __builtin_ctzll(bits);
            if (count < inputs_a_sweep) continue;
            sweep_rows<inputs_a_sweep>(weights, inputs, outputs, x, rows, z);
            count = 0;
        }
    }
    for (Index i = 0; i < count; ++i) sweep_rows<1>(weights, inputs + i, outputs, x, rows, z);
}

// Writes some outputs of z. Sweeps go over the sums again and again, so those wait in a strip that
// fits the first-level cache, and that no other thread's prefetcher reaches.
inline void forward_streamed(const Array& weights, Span outputs, Matrix x, Index rows,
                             const Real* biases, Matrix z) {
    constexpr Index strip_size = 16384 / sizeof(Real);
    alignas(64) Real strip[strip_size + most_rows_to_stream * cache_line];
    const Index width = strip_size / rows / band_width * band_width;
    for (Index first = outputs.first; first < outputs.end; first += width) {
        const Index count = std::min(width, outputs.end - first);
        const Matrix sums{strip, stride_for(count)};
        Array some = weights;
        some.data = element(weights, first, 0);
        each_vector(rows, count, [=](Index row, Index j) ALWAYS_INLINE {
            store(sums[row] + j, load(biases + first + j));
        });
        add_streamed(some, {0, count}, x, rows, sums);
        each_vector(rows, count, [=](Index row, Index j) ALWAYS_INLINE {
            store(z[row] + first + j, load(sums[row] + j));
        });
    }
}

// Adds the product of one of the compressed sparse rows and the weights to z.
inline void add_streamed(const Array& weights, Span outputs, const Inputs& x, Index row, Real* z) {
    Index entry = x.starts[row];
    const auto take = [&]<int Count>() ALWAYS_INLINE {
        for (; entry + Count <= x.starts[row + 1]; entry += Count) {
            Index inputs[Count];
            std::copy_n(x.columns + entry, Count, inputs);
            const Real* values = element(x.values, 0, entry);
            sweep<1, Count>(weights, inputs, outputs,
                            [=](int, int i) ALWAYS_INLINE { return values[i]; }, {z, 0});
        }
    };
    take.template operator()<inputs_a_sweep>();
    take.template operator()<1>();
}

END_KERNELS
