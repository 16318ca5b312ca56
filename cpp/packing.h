// Equation (2) for many rows, with weights that lie in the caller's array. They are packed a panel
// or a block at a time, so the scratch memory stays small.

// One thread's workspace. No operand has more than so many rows and inputs.
class alignas(128) PackingProduct {
public:
    PackingProduct(Arena& arena, Index rows, Index inputs)
        : panel_(arena.take(wide_panel * inputs)), nonzeros_(arena, rows, inputs) {}

    void forward(const Array& weights, Span outputs, Matrix x, Index rows, const Real* biases,
                 bool relu, Matrix z) {
        const Index inputs = weights.columns;
        // Fetching ahead gets in the way of a short product whose weights are cached, so under 64
        // rows the layer has to be larger in proportion.
        const bool distant =
            weights.rows * inputs * std::min<Index>(rows, 64) > 64 * cached_parameters;
        const auto coming = [&](Span depth, Span columns) {
            return distant ? lines_of(weights, depth, columns) : Trickle{};
        };
        Index& column = outputs.first; // So `outputs` are always those that are left.
        const auto pack = [&](Span depth, Index width, Real* to) {
            pack_piece(weights, {0, column, width, depth.first, depth.count()}, to);
        };
        if (gain_from_skipping(x, rows, inputs, outputs.count()) > 0)
            for (nonzeros_.forget(); holds_band(outputs); column += band_width)
                forward_band(
                    nonzeros_, x, rows, inputs,
                    [&](Span depth, Real* block) { pack(depth, band_width, block); },
                    biases + column, relu, z.from_column(column),
                    [&](Span done) {
                        const BandBlock next = next_block(done, inputs, outputs);
                        return ArrayFetcher{coming(next.depth, next.columns)};
                    });
        for (; column < outputs.end; column += wide_panel) {
            Panel panel{panel_, inputs, width_at(column, outputs.end, wide_panel),
                        outputs.end - column};
            const Index next = column + wide_panel;
            panel.next = coming({0, inputs}, {next, std::min(next + wide_panel, outputs.end)});
            pack({0, inputs}, panel.width, panel_);
            forward_panel(x, rows, panel, biases + column, relu, z.from_column(column));
        }
    }

private:
    Real* panel_;
    Nonzeros nonzeros_;
};
