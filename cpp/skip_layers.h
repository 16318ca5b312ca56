// The three products of layers.h, skipping zeros. Each takes a band of panels at a time, and leaves
// any units beyond the last whole band to the tiles.

// (2) for one band of z, as `forward_panel`.
template <class Fill, class Meanwhile>
__attribute__((noinline)) void forward_band(Nonzeros& nonzeros, Matrix x, Index rows, Index inputs,
                                            Fill weights, const Real* biases, bool relu, Matrix z,
                                            Meanwhile meanwhile, Lookahead lookahead = {}) {
    const Vec floor = floor_of(relu);
    multiply_skipping(
        {x.data, x.stride, 1}, nonzeros, rows, inputs, z, weights,
        [=, fetches = lookahead.active()](Index row, Index j) ALWAYS_INLINE {
            if (j == 0 && fetches) lookahead.fetch(row);
            return load(biases + j);
        },
        [=](Index row, Index j, Vec sum) ALWAYS_INLINE { store(z[row] + j, at_least(sum, floor)); },
        meanwhile);
}

// The same without the activation, for a step so short that a copy of the weights would cost what
// skipping saves. It reads the band's wide panels where they lie, `apart` from each other.
__attribute__((noinline)) inline void forward_band_in_place(const Marks* marks, Matrix x,
                                                            Index rows, Index inputs,
                                                            const Real* weights, Index apart,
                                                            const Real* biases, Matrix z) {
    constexpr int vectors = wide_panel / lanes;
    const Index block_depth = skip_tuning().block_depth;
    for (Index first = 0; first < inputs;
         first += block_depth, weights += block_depth * wide_panel) {
        const char* panels[band_vectors / vectors];
#pragma GCC unroll 4
        for (int i = 0; i < band_vectors / vectors; ++i) {
            panels[i] = reinterpret_cast<const char*>(weights + i * apart);
            asm("" : "+r"(panels[i])); // Or each is worked out again from the one before.
        }
        for (Index row = 0; row < rows; ++row) {
            const Real *factors = x[row] + first, *start = first ? z[row] : biases;
            asm("" : "+r"(factors));
            Vec sums[band_vectors];
#pragma GCC unroll 8
            for (int j = 0; j < band_vectors; ++j) sums[j] = load(start + j * lanes);
            for (Marks bits = *marks++; bits; bits &= bits - 1) {
                const Index k = __builtin_ctzll(bits);
                const Vec factor = splat(factors[k]);
                Index offset = k * wide_panel * sizeof(Real);
                asm("" : "+r"(offset));
#pragma GCC unroll 8
                for (int j = 0; j < band_vectors; ++j) {
                    const Real* right = reinterpret_cast<const Real*>(panels[j / vectors] + offset);
                    sums[j] = fma(factor, load(right + j % vectors * lanes), sums[j]);
                }
            }
#pragma GCC unroll 8
            for (int j = 0; j < band_vectors; ++j) store(z[row] + j * lanes, sums[j]);
        }
    }
}

// The outputs that share a band of inputs, in a gradient that skips the deltas' zeros. A larger
// group repays the copying of the band better, and is harder to share evenly.
inline Index outputs_a_group(const Dense& layer) { return layer.outputs > 256 ? 128 : 64; }

// Each block of the batch's rows fetches its share of what the update will need.
template <class Update>
inline auto fetch_state(const Dense& layer, Span inputs, Span outputs, Index rows, State state) {
    return [=, &layer](Span block) {
        const auto input = [&](Index row) { return inputs.first + inputs.count() * row / rows; };
        return state_fetcher<Update>(layer, {input(block.first), input(block.end)}, outputs, state);
    };
}

// One thread's workspace. No operand has more than so many rows and columns.
class alignas(page) SkippingLayers {
public:
    SkippingLayers(Arena& arena, Index rows, Index columns)
        : nonzeros_(arena, rows, columns),
          sums_{arena.take(std::min(round_up(columns, lanes), most_inputs_a_piece) * band_width),
                band_width} {}

    // The operands' values have changed.
    void forget() { nonzeros_.forget(); }

    // (2). Returns the outputs that are left.
    Span forward(const Dense& layer, Span outputs, Real* values, Matrix x, Index rows, bool relu,
                 Matrix z, Lookahead& lookahead) {
        const Index panels = band_width / layer.panel;
        for (; holds_band(outputs); outputs.first += band_width) {
            const Index column = outputs.first;
            const auto weights = [&](Index j) { return layer.from_output(values, column + j); };
            forward_band(
                nonzeros_, x, rows, layer.inputs,
                [&](Span inputs, Real* block) { copy_block(weights, inputs, block); },
                values + layer.biases + column, relu, z.from_column(column),
                [&](Span done) {
                    const BandBlock next = next_block(done, layer.inputs, outputs);
                    return weight_fetcher(layer, next.depth, next.columns, values);
                },
                lookahead.times(panels));
            lookahead.advance(panels);
        }
        return outputs;
    }

    // The same over the inputs on one side of a seam, with which x starts. The biases go with the
    // first side. The second layer's panels are wide whenever there are enough rows to skip.
    Span forward_side(const Dense& layer, Span inputs, const Real* values, Matrix x, Index rows,
                      Matrix z) {
        static constexpr Real zeros[band_width] = {};
        const Marks* marks = nonzeros_.find({x.data, x.stride, 1}, rows, inputs.count());
        Span outputs{0, layer.outputs};
        for (Index& column = outputs.first; holds_band(outputs); column += band_width)
            forward_band_in_place(marks, x, rows, inputs.count(),
                                  values + layer.panel_at(column) + inputs.first * wide_panel,
                                  layer.inputs * wide_panel,
                                  inputs.first ? zeros : values + layer.biases + column,
                                  z.from_column(column));
        return outputs;
    }

    // (4), as `backward`. Unfinished sums wait in `below`, which `finish` overwrites. Returns the
    // inputs that are left.
    template <class Finish>
    __attribute__((noinline)) Span backward(const Dense& layer, Span inputs, Real* values,
                                            Matrix deltas, Index rows, Matrix below,
                                            Finish finish) {
        for (; holds_band(inputs); inputs.first += band_width) {
            const Index first = inputs.first;
            multiply_skipping(
                {deltas.data, deltas.stride, 1}, nonzeros_, rows, layer.outputs,
                below.from_column(first),
                [&](Span outputs, Real* block) {
                    transposed_panel(layer, values, first, band_width, outputs, block);
                },
                [](Index, Index) ALWAYS_INLINE { return Vec{}; },
                [=](Index row, Index j, Vec sum) ALWAYS_INLINE { finish(row, first + j, sum); },
                [&](Span done) {
                    const BandBlock next = next_block(done, layer.outputs, inputs);
                    return weight_fetcher(layer, next.columns, next.depth, values);
                });
        }
        return inputs;
    }

    // (5) and (6) for some inputs and a band of outputs, skipping the zeros of x. With `resume`,
    // sums go on from the stored gradient. `descent` spans the whole State. Returns the sum of the
    // squared weights before the update.
    template <class Update>
    double descend(const Dense& layer, Span inputs, Span outputs, Matrix x, Matrix deltas,
                   Index rows, bool resume, bool distant, Descent<Update> descent) {
        const auto earlier = [&](Index j) {
            return layer.from_output(descent.state.gradients, outputs.first + j);
        };
        if (resume) copy_block(earlier, inputs, sums_.data);
        sum_gradient(
            x, inputs, deltas.from_column(outputs.first), rows, resume,
            fetch_state<Update>(layer, inputs, distant ? outputs : Span{}, rows, descent.state));
        return update(layer, inputs, outputs, descent, [&](Index input, Index output, Index) {
            return sums_.from(input).from_column(output);
        });
    }

    // The same for a band of inputs and some outputs, skipping the zeros of the deltas. The sums
    // are then those of the transposed gradient.
    template <class Update>
    double descend_transposed(const Dense& layer, Span inputs, Span outputs, Matrix x,
                              Matrix deltas, Index rows, bool resume, bool distant,
                              Descent<Update> descent) {
        if (resume)
            transposed_panel(layer, descent.state.gradients, inputs.first, band_width, outputs,
                             sums_.data);
        sum_gradient(
            deltas, {outputs.first, round_up(outputs.end, lanes)}, x.from_column(inputs.first),
            rows, resume,
            fetch_state<Update>(layer, inputs, distant ? outputs : Span{}, rows, descent.state));
        alignas(64) Real strip[lanes * wide_panel];
        return update(layer, inputs, outputs, descent, [&](Index input, Index output, Index width) {
            transpose_strip(sums_.from(output).from_column(input), width, 0, {strip, width});
            return Matrix{strip, width};
        });
    }

private:
    // Each row of `sums_` gets the product of one of the units of `left` with a band of `right`.
    template <class Meanwhile>
    __attribute__((noinline)) void sum_gradient(Matrix left, Span units, Matrix right, Index rows,
                                                bool resume, Meanwhile meanwhile) {
        const Matrix sums = sums_;
        const auto columns = [=](Index j) { return right.from_column(j); };
        multiply_skipping(
            {left.data + units.first, 1, left.stride, true}, nonzeros_, units.count(), rows, sums,
            [=](Span some, Real* block) { copy_block(columns, some, block); },
            [=](Index row, Index j) ALWAYS_INLINE { return resume ? load(sums[row] + j) : Vec{}; },
            [=](Index row, Index j, Vec sum) ALWAYS_INLINE { store(sums[row] + j, sum); },
            meanwhile);
    }

    // Goes through the weights as they lie, which is faster than by rows of sums. strip(input,
    // output, width) gives `lanes` rows of a panel's gradient, counting from the spans' starts.
    template <class Update, class Strip>
    __attribute__((noinline)) static double update(const Dense& layer, Span inputs, Span outputs,
                                                   Descent<Update> descent, Strip strip) {
        for (Index column = outputs.first; column < outputs.end; column += layer.panel) {
            const Index width = layer.width(column);
            // Where no fetcher runs, the hardware still needs help to jump to the next panel.
            const Index ahead = column + width < layer.outputs ? width * layer.inputs : 0;
            Index at = layer.panel_at(column) + inputs.first * width;
            for (Index k = 0; k < inputs.count(); k += lanes) {
                const Matrix gradient = strip(k, column - outputs.first, width);
                for (Index i = 0; i < std::min(lanes, inputs.count() - k); ++i)
                    for (Index j = 0; j < width; j += lanes, at += lanes) {
                        if (!outruns_prefetcher && j % cache_line == 0)
                            prefetch_for<Update>(descent.state.from(at + ahead));
                        descent(0, at, load(gradient[i] + j));
                    }
            }
        }
        return sum_lanes(descent.squares)[0];
    }

    Nonzeros nonzeros_;
    Matrix sums_; // Of a gradient.
};
