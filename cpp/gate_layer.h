// Equations (4) to (6) for a ReLU layer that feeds a lone output. Its deltas are
//
//     delta[row][j] = blame[row] * gate[row][j] * onward[j],
//
// where `blame` is the output's delta and `onward` are the output's weights. They are never formed:
// the first and last factors only scale rows, and what is left is a product with gates.

// With 512 bits, a table's loads and stores take nearly as long as the tiles: Zen 5 gains 0 to 7%.
constexpr bool gates_built = VECTOR_BYTES < 64;
static_assert(!gates_built || wide_panel == panel_width, "The update takes panels of two vectors.");

// One thread's workspace.
class alignas(page) GatedLayer {
public:
    // Whether the last hidden layer repays its tables. With many parameters a row, the update sets
    // the pace, and it is slower after a table than within a tile.
    static bool suits(const Architecture& architecture, Index parameters, Index batch) {
        const Index l = architecture.depth() - 2;
        const std::vector<Index>& sizes = architecture.sizes;
        return gates_built && l > 0 && architecture.activations[l].function == Function::relu &&
               sizes.back() == 1 && std::min(sizes[l], sizes[l + 1]) >= table_width &&
               batch >= 24 && parameters <= 2048 * std::min<Index>(batch, 64);
    }

    // The layer's values need zeros up to this many columns, to make whole groups.
    static Index padded(Index units) { return round_up(units, 4 * lanes); }

    // The layer's inputs, its `values` and the `blame` have room for `rows`, a multiple of four.
    GatedLayer(Arena& arena, const Dense& layer, const Dense& output, Matrix values, Matrix blame,
               Index rows)
        : layer_(layer), output_(output), values_(values), blame_(blame),
          units_(round_up(layer.outputs, lanes)), onward_(arena.take(padded(units_))),
          transposed_(arena.take(padded(units_) * table_width)), table_(arena.take(table_size)),
          sums_(arena.take(std::max(units_, rows) * table_width)),
          entries_(arena.take<Entry>(rows * padded(units_) / 4)) {}

    // (4), as `backward`, from an even row on. A group has one lane of four vectors of units.
    template <class Finish>
    __attribute__((noinline)) void backward(Span inputs, Real* parameters, Index begin, Index rows,
                                            Finish finish) {
        std::copy_n(parameters + output_.weights, units_, onward_);
        const Matrix values = values_.from(begin), sums{sums_, table_width};
        const Index groups = padded(units_) / 4;
        Entry* const entries = entries_;
        for (Index group = 0; group < groups; group += lanes)
            for (Index row = 0; row < rows; ++row)
                store_entries(entries + row * groups + group,
                              lane_numbers(Lanes{}) + Integer(group),
                              {values[row] + 4 * group, lanes});
        for (Index first = inputs.first; first < inputs.end; first += table_width) {
            const Index width = width_at(first, inputs.end, table_width);
            transposed_panel(layer_, parameters, first, width, {0, layer_.outputs}, transposed_);
            multiply_gates<lanes>(blame_.from(begin), {entries, rows, groups, groups, 1},
                                  {onward_, 1}, {transposed_, width}, width, table_, sums_);
            with_vectors<table_vectors>(width, [=]<int Vectors>() ALWAYS_INLINE {
                for (Index row = 0; row < rows; ++row) {
#pragma GCC unroll 4
                    for (Index j = 0; j < Vectors * lanes; j += lanes)
                        finish(row, first + j, load(sums[row] + j));
                }
            });
        }
    }

    // Reads the whole batch's gates for (5), where a group has four neighbouring rows. On the way
    // it stores the gradients of the layer's biases and of the output's weights.
    __attribute__((noinline)) void read_gates(State state, Index rows) {
        const Matrix values = values_, blame = blame_;
        for (Index row = rows; row % 4; ++row) {
            std::fill_n(values[row], units_, Real(0));
            *blame[row] = 0;
        }
        // Another thread may update the output's weights while they are still needed.
        std::copy_n(state.values + output_.weights, units_, onward_);
        Entry* const entries = entries_;
        for (Index j = 0, units = units_; j < units; j += lanes) {
            Vec biases[2] = {}, weights[2] = {}; // Each addition waits for the one before.
            for (Index row = 0; row < rows; row += 4) {
#pragma GCC unroll 4
                for (int i = 0; i < 4; ++i) {
                    const Vec value = load(values[row + i] + j), share = splat(*blame[row + i]);
                    biases[i % 2] += value > 0 ? share : Vec{};
                    weights[i % 2] = fma(share, value, weights[i % 2]);
                }
                store_entries(entries + row / 4 * units + j, Integers{} + Integer(row / 4),
                              values.from(row).from_column(j));
            }
            store(state.gradients + layer_.biases + j, (biases[0] + biases[1]) * load(onward_ + j));
            store(state.gradients + output_.weights + j, weights[0] + weights[1]);
        }
    }

    // (5) and (6) for up to `table_width` inputs, with the gates that `reader` has read. `descent`
    // spans the whole State. Returns the sum of the squared weights before the update.
    template <class Update>
    double descend(const GatedLayer& reader, Span inputs, Matrix x, Index rows, bool distant,
                   Descent<Update> descent) {
        const Gates gates{reader.entries_, units_, round_up(rows, 4) / 4, 1, units_};
        multiply_gates<1>({reader.onward_, 1}, gates, blame_, x.from_column(inputs.first),
                          round_up(inputs.count(), lanes), table_, sums_);
        return update(inputs, distant, descent);
    }

private:
    // The sums are those of the transposed gradient.
    template <class Update>
    __attribute__((noinline)) double update(Span inputs, bool distant, Descent<Update> descent) {
        const Matrix sums{sums_, table_width};
        alignas(64) Real strip[lanes * panel_width];
        for (Index column = 0; column < units_; column += panel_width) {
            const Index width = layer_.width(column);
            const Index ahead = column + width < units_ ? width * layer_.inputs : 0;
            Index at = layer_.panel_at(column) + inputs.first * width;
            for (Index k = 0; k < inputs.count(); k += lanes) {
                const Matrix block = sums.from(column).from_column(k);
                if (width == lanes) transpose_strip(block, lanes, 0, {strip, lanes});
                else transpose_strip(block, panel_width, 0, {strip, panel_width});
                const Index count = std::min(lanes, inputs.count() - k) * width;
                for (Index j = 0; j < count; j += lanes, at += lanes) {
                    if (distant && j % cache_line == 0)
                        prefetch_for<Update>(descent.state.from(at + ahead));
                    descent(0, at, load(strip + j));
                }
            }
        }
        return sum_lanes(descent.squares)[0];
    }

    const Dense &layer_, &output_;
    const Matrix values_, blame_;
    const Index units_; // With their padding.
    Real *const onward_, *const transposed_, *const table_, *const sums_;
    Entry* const entries_;
};
