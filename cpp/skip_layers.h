// The three products of layers.h, skipping zeros. Each takes a band of panels at a time, and leaves
// any units beyond the last whole band to the tiles.

// (2) for one band of z, as `forward_panel`.
template <class Fill>
__attribute__((noinline)) void forward_band(Nonzeros& nonzeros, Matrix x, Index rows, Index inputs,
                                            Fill weights, const Real* biases, bool relu, Matrix z,
                                            Lookahead lookahead = {}) {
    const Vec floor = floor_of(relu);
    multiply_skipping(
        {x.data, x.stride, 1}, nonzeros, rows, inputs, z, weights,
        [=, fetches = lookahead.active()](Index row, Index j) ALWAYS_INLINE {
            if (j == 0 && fetches) lookahead.fetch(row);
            return load(biases + j);
        },
        [=](Index row, Index j, Vec sum)
            ALWAYS_INLINE { store(z[row] + j, at_least(sum, floor)); });
}

// One thread's workspace. No operand has more than so many rows and columns.
class alignas(page) SkippingLayers {
public:
    SkippingLayers(Arena& arena, Index rows, Index columns)
        : nonzeros_(arena, rows, columns),
          waiting_{arena.take(std::min(columns, most_inputs_a_piece) * band_width), band_width} {}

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
                lookahead.times(panels));
            lookahead.advance(panels);
        }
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
                [=](Index row, Index j, Vec sum) ALWAYS_INLINE { finish(row, first + j, sum); });
        }
        return inputs;
    }

    // (5) and (6), as `descend_panel`, for the band that starts with that panel.
    template <class Update>
    double descend(const Dense& layer, Matrix x, Index count, Matrix deltas, Index rows,
                   bool resume, Descent<Update> descent) {
        // Where a column of the band lies, from the start of its first panel.
        const auto place = [panel = layer.panel, inputs = layer.inputs](Index j)
                               ALWAYS_INLINE { return (j & -panel) * inputs + (j & (panel - 1)); };
        const auto columns = [=](Index j) { return deltas.from_column(j); };
        const Matrix earlier{descent.state.gradients, layer.panel};
        multiply_skipping(
            {x.data, 1, x.stride, true}, nonzeros_, count, rows, waiting_,
            [=](Span some, Real* block) { copy_block(columns, some, block); },
            [=](Index row, Index j)
                ALWAYS_INLINE { return resume ? load(earlier[row] + place(j)) : Vec{}; },
            [&](Index row, Index j, Vec sum) ALWAYS_INLINE { descent(row, place(j), sum); });
        return sum_lanes(descent.squares)[0];
    }

private:
    Nonzeros nonzeros_;
    Matrix waiting_;
};
