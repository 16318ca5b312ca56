// The forward pass alone, straight from the caller's arrays and a block of rows at a time. It
// shares nothing between calls, so any number may run at once.

class Predictor {
public:
    Predictor(const Architecture& architecture, const Arrays& parameters, const Inputs& inputs,
              Index rows)
        : architecture_(architecture), parameters_(parameters), inputs_(inputs) {
        const auto& sizes = architecture.sizes;
        const Index widest = *std::max_element(sizes.begin() + inputs.sparse(), sizes.end());
        const Index stride = stride_for(widest);
        Real* block = arena_.take((2 * rows + 1 + (rows < few_rows ? 0 : wide_panel)) * stride);
        biases_ = block;
        x_ = {block + stride, stride};
        z_ = x_.from(rows);
        panel_ = z_[rows];
        if (rows >= least_rows_to_skip) nonzeros_.emplace(arena_, rows, widest);
        if (!architecture.embedding) return;
        const auto array = [&](int i) { return element(parameters.end()[i - 4], 0, 0); };
        tables_ = {arena_.take(stride), array(1), arena_.take(parameters.end()[-2].rows * quad),
                   array(3)};
        std::copy_n(array(0), sizes[0], tables_.scales);
        sum_rises(*architecture.embedding, array(2), tables_.rises);
    }

    // Returns false if an input is not finite.
    bool predict(Index start, Index rows, const Array& out) {
        for (Index row = 0; row < rows && !inputs_.sparse(); ++row) {
            store(x_[row] + (inputs_.values.columns - 1) / lanes * lanes, Vec{});
            read_row(inputs_.values, start + row, x_[row]);
            if (!finite(x_[row], inputs_.values.columns)) return false;
        }
        if (architecture_.embedding) {
            embed(*architecture_.embedding, tables_, x_, rows, z_);
            scale_rows(z_, rows, architecture_.sizes[0], tables_.scales, x_);
        }
        for (Index l = 0; l < architecture_.depth(); ++l) {
            const bool blended = architecture_.embedding && l + 1 < architecture_.depth();
            const Activation& activation = architecture_.activations[l];
            layer(l, blended ? Activation{Function::linear, 0} : activation, start, rows);
            if (blended) {
                read_row(parameters_[2 * architecture_.depth() + l], 0, biases_);
                blend(activation, biases_, z_, rows, architecture_.sizes[l + 1]);
            }
            std::swap(x_, z_);
        }
        for (Index row = 0; row < rows; ++row) write_row(x_[row], out, start + row);
        return true;
    }

private:
    // Below this, packing a panel costs more than it saves. The sums are the same either way.
    static constexpr Index few_rows = 4;

    void layer(Index l, const Activation& activation, Index start, Index rows) {
        const Array& weights = parameters_[l];
        const Index outputs = weights.rows;
        const bool sparse = l == 0 && inputs_.sparse();
        store(biases_ + (outputs - 1) / lanes * lanes, Vec{});
        read_row(parameters_[architecture_.depth() + l], 0, biases_);
        if (rows >= few_rows && !sparse) {
            const bool relu = activation.function == Function::relu;
            Index column = 0;
            const auto pack = [&](Span inputs, Real* block) {
                pack_piece(weights, {l, column, band_width, inputs.first, inputs.count()}, block);
            };
            if (gain_from_skipping(x_, rows, weights.columns, outputs) > 0)
                for (nonzeros_->forget(); holds_band({column, outputs}); column += band_width)
                    forward_band(*nonzeros_, x_, rows, weights.columns, pack, biases_ + column,
                                 relu, z_.from_column(column), [](Span) { return NoFetcher{}; });
            for (; column < outputs; column += wide_panel) {
                const Index width = width_at(column, outputs, wide_panel);
                pack_piece(weights, {l, column, width, 0, weights.columns}, panel_);
                forward_panel(x_, rows, {panel_, weights.columns, width, outputs - column},
                              biases_ + column, relu, {z_.data + column, z_.stride});
            }
            if (!relu) activate(activation, z_, rows, outputs);
            return;
        }
        for (Index row = 0; row < rows; ++row) {
            Real* z = z_[row];
            std::copy_n(biases_, round_up(outputs, lanes), z);
            const auto add = [weights, z](Index k, Vec value) ALWAYS_INLINE {
                for (Index j = 0; j < weights.rows; j += lanes) {
                    const Vec w =
                        load_some(element(weights, j, k), weights.row_step, weights.rows - j);
                    store(z + j, fma(value, w, load(z + j)));
                }
            };
            if (sparse) for_entries(inputs_, start + row, Dropout(0, 0, 0), 0, add);
            else
                for (Index k = 0; k < weights.columns; ++k) add(k, splat(x_[row][k]));
        }
        activate(activation, z_, rows, outputs);
    }

    const Architecture& architecture_;
    const Arrays& parameters_;
    const Inputs& inputs_;
    Arena arena_;
    Matrix x_, z_;
    Real *biases_, *panel_;
    std::optional<Nonzeros> nonzeros_;
    Tables tables_{};
};

inline bool predict(const Architecture& architecture, const Arrays& parameters,
                    const Inputs& inputs, const Array& out, int threads) {
    const Index block = std::min<Index>(inputs.rows, 192);
    const Index blocks = round_up(inputs.rows, block) / block;
    threads = int(std::min<Index>(threads, blocks));
    std::vector<Predictor> predictors;
    predictors.reserve(threads);
    for (int thread = 0; thread < threads; ++thread)
        predictors.emplace_back(architecture, parameters, inputs, block);
    const FlushDenormals flush;
    std::atomic<bool> all_finite = true;
    Team(threads).share(threads, blocks, [&](Index part, int thread) {
        const Index start = part * block;
        if (!predictors[thread].predict(start, std::min(block, inputs.rows - start), out))
            all_finite = false;
    });
    return all_finite;
}
