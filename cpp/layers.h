// One dense layer's three products, numbered as in docs/backpropagation.md.
//
// Weights are stored as panels of (inputs, one or two vectors of outputs), each contiguous.

struct Dense {
    Index inputs, outputs;
    Index weights, biases; // Offsets in the State.
    bool lone;             // Then there are no panels; see lone.h.
    bool amx = false;      // Its products run there; see amx_layers.h.

    Index panel_at(Index column) const { return weights + column * inputs; }
};

// A network with more parameters than this is read from beyond a core's own caches.
constexpr Index cached_parameters = 1 << 19;

inline bool any_amx(const std::vector<Dense>& layers) {
    return std::any_of(layers.begin(), layers.end(), [](const Dense& layer) { return layer.amx; });
}

constexpr Index most_inputs_a_piece = 288;

// One panel's weights from inputs `first` to `first + count`.
struct Piece {
    Index layer, column, first, count;
    bool beyond_seam = false; // It belongs to the second half; see halves.h.
};

// Pieces do not depend on the threads, so neither does the sum of their penalties. Neighbours read
// the same inputs, few enough to stay in the second-level cache.
inline std::vector<Piece> cut_into_pieces(const std::vector<Dense>& layers, bool sparse,
                                          Index seam) {
    std::vector<Piece> pieces;
    const auto cut = [&](Index l, Span inputs) {
        const bool whole = (sparse && l == 0) || layers[l].lone;
        const Index grain = layers[l].amx ? panel_width : tile_rows;
        const Index runs = whole ? 1 : (inputs.count() - 1) / most_inputs_a_piece + 1;
        const Index count = round_up(inputs.count(), runs * grain) / runs;
        for (Index first = inputs.first; first < inputs.end; first += count)
            for (Index column = 0; column < layers[l].outputs; column += panel_width)
                pieces.push_back({l, column, first, std::min(count, inputs.end - first),
                                  seam && l < 2 && (l ? first : column) >= seam});
    };
    for (Index l = 0; l < Index(layers.size()); ++l) {
        if (l == 1 && seam) cut(l, {0, seam});
        cut(l, {l == 1 ? seam : 0, layers[l].inputs});
    }
    return pieces;
}

// Moves a piece out of, or into, the caller's (outputs, inputs) array.
inline void pack_piece(const Array& weights, const Piece& piece, Real* panel) {
    const Index width = width_at(piece.column, weights.rows);
    panel += piece.first * width;
    for (Index k = piece.first; k < piece.first + piece.count; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store(panel, load_some(element(weights, j, k), weights.row_step, weights.rows - j));
}

inline void unpack_piece(const Real* panel, const Array& weights, const Piece& piece) {
    const Index width = width_at(piece.column, weights.rows);
    panel += piece.first * width;
    for (Index k = piece.first; k < piece.first + piece.count; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store_some(element(weights, j, k), weights.row_step, weights.rows - j, load(panel));
}

// Shuffled rows come from main memory, and asking for them all at once would stall. So each panel
// of the forward pass, as it starts on a row, fetches its share of that row's successor.
class Lookahead {
public:
    Lookahead() = default;

    // The hardware prefetcher takes over within a long row.
    Lookahead(const Real* const* rows, Index columns, Index panels)
        : rows_(rows), columns_(std::min(columns, 64 * cache_line)),
          share_(round_up(columns_ + cache_line - 1, panels * cache_line) / panels) {}

    bool active() const { return columns_ > 0 && first_ < columns_ + cache_line - 1; }
    void advance() { first_ += share_; }

    ALWAYS_INLINE void fetch(Index row) const {
        Index k = first_;
        do prefetch_far(rows_[row] + std::min(k, columns_ - 1));
        while ((k += cache_line) < first_ + share_);
    }

private:
    const Real* const* rows_ = nullptr;
    Index columns_ = 0, share_ = 0, first_ = 0;
};

// ReLU is so cheap that it is applied as z is stored, as a floor of 0.
inline Vec floor_of(bool relu) { return splat(relu ? 0 : -std::numeric_limits<Real>::infinity()); }

// (2) for one panel of z.
inline void forward_panel(Matrix x, Index rows, Panel panel, const Real* biases, bool relu,
                          Matrix z, Lookahead lookahead = {}) {
    const Vec floor = floor_of(relu);
    multiply(
        {x.data, x.stride, 1}, rows, panel,
        [=, fetches = lookahead.active()](Index row, Index j) ALWAYS_INLINE {
            if (j == 0 && fetches) lookahead.fetch(row);
            return load(biases + j);
        },
        [=](Index row, Index j, Vec sum)
            ALWAYS_INLINE { store(z[row] + j, at_least(sum, floor)); });
}

// The panel of the transposed weights that starts at input `first`. Making it afresh costs less
// than keeping a second copy of the weights up to date.
inline Panel transposed_panel(const Dense& layer, const Real* values, Index first, Real* scratch) {
    const Index width = width_at(first, layer.inputs);
    for (Index j = 0; j < layer.outputs; j += lanes) {
        const Index column = j / panel_width * panel_width, step = width_at(column, layer.outputs);
        // The hardware does not foresee the jump from one panel to the next.
        const Index ahead = column + 5 * panel_width < layer.outputs ? 4 * step * layer.inputs : 0;
        for (Index k = first; k < first + width; k += lanes) {
            const Real* from = values + layer.panel_at(column) + k * step + j - column;
            Vec block[lanes];
            if (k + lanes <= layer.inputs) {
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i) block[i] = load(from + i * step);
                if (ahead) {
#pragma GCC unroll 16
                    for (Index i = 0; i < lanes; ++i) __builtin_prefetch(from + ahead + i * step);
                }
            } else {
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i)
                    block[i] = k + i < layer.inputs ? load(from + i * step) : Vec{};
            }
            transpose(block);
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i)
                store(scratch + (j + i) * width + k - first, block[i]);
        }
    }
    return {scratch, layer.outputs, width, layer.inputs - first};
}

// The sums of (4) for one row, as dot products with the weights as they lie.
inline void backward_row(const Dense& layer, Span inputs, const Real* values, const Real* delta,
                         Real* sums) {
    std::fill_n(sums + inputs.first, round_up(inputs.count(), lanes), Real(0));
    for (Index column = 0; column < layer.outputs; column += panel_width) {
        const Index width = width_at(column, layer.outputs), last = width - lanes;
        const Vec low = load(delta + column), high = last ? load(delta + column + last) : Vec{};
        for (Index k = inputs.first; k < inputs.end; k += lanes) {
            const Real* weights = values + layer.panel_at(column) + k * width;
            Vec dots[lanes];
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i, weights += width)
                dots[i] = k + i < inputs.end ? fma(load(weights), low, load(weights + last) * high)
                                             : Vec{};
            store(sums + k, load(sums + k) + sum_each(dots));
        }
    }
}

// (4) without its last factor, which finish(row, column, sum) supplies. `few` rows do not repay a
// transposition. The two ways round differently, so it must not depend on the threads.
template <class Finish>
inline void backward(const Dense& layer, Span inputs, const Real* values, Matrix deltas, Index rows,
                     bool few, Real* scratch, Finish finish) {
    if (layer.lone) return backward_lone(values + layer.weights, inputs, deltas, rows, finish);
    for (Index row = 0; row < rows && few; ++row) {
        backward_row(layer, inputs, values, deltas[row], scratch);
        for (Index j = inputs.first; j < inputs.end; j += lanes) finish(row, j, load(scratch + j));
    }
    if (few) return;
    for (Index first = inputs.first; first < inputs.end; first += panel_width)
        multiply(
            {deltas.data, deltas.stride, 1}, rows, transposed_panel(layer, values, first, scratch),
            [](Index, Index) ALWAYS_INLINE { return Vec{}; },
            [=](Index row, Index j, Vec sum) ALWAYS_INLINE { finish(row, first + j, sum); });
}

// Sums each column of a panel, going on from any `earlier` sums. Given room for a `copy`, it also
// lays the panel there without gaps. Inlined into its large caller, it would lack registers.
template <int Vectors>
__attribute__((noinline)) void sum_columns(Matrix panel, Index rows, const Real* earlier,
                                           Real* copy, Real* totals) {
    Vec sums[Vectors];
#pragma GCC unroll 2
    for (int j = 0; j < Vectors; ++j) sums[j] = earlier ? load(earlier + j * lanes) : Vec{};
    for (Index row = 0; row < rows; ++row) {
#pragma GCC unroll 2
        for (int j = 0; j < Vectors; ++j) {
            const Vec value = load(panel[row] + j * lanes);
            if (copy) store(copy + (row * Vectors + j) * lanes, value);
            sums[j] += value;
        }
    }
#pragma GCC unroll 2
    for (int j = 0; j < Vectors; ++j) store(totals + j * lanes, sums[j]);
}

// (5) and (6) for `count` inputs of one panel; x starts at the first of them. With `resume`, sums
// go on from the stored gradient. `distant` parameters are not in this core's caches, or not only
// there. Returns the sum of the squared weights before the update.
template <class Update>
inline double descend_panel(Matrix x, Index count, Panel deltas, bool resume, bool distant,
                            Descent<Update> descent) {
    const State state = descent.state;
    const auto start = [=](Index row, Index j) ALWAYS_INLINE {
        const Index at = row * deltas.width + j;
        // These arrive while the tile is being summed.
        if (distant && j % cache_line == 0) {
            // Other threads may be reading the weights until the gradient is whole.
            if constexpr (std::is_same_v<Update, Keep>) __builtin_prefetch(state.values + at, 1);
            else claim_line(state.values + at);
            if (Update::moments > 0) __builtin_prefetch(state.first + at, 1);
            if (Update::moments > 1) __builtin_prefetch(state.second + at, 1);
        }
        return resume ? load(state.gradients + at) : Vec{};
    };
    return sum_lanes(
        multiply({x.data, 1, x.stride, true}, count, deltas, start, descent).squares)[0];
}
