// One dense layer's three products, numbered as in docs/backpropagation.md.
//
// Weights are stored as panels of (inputs, a few vectors of outputs), each contiguous.

struct Dense {
    Index inputs, outputs;
    Index weights, biases;     // Offsets in the State.
    bool lone;                 // Then there are no panels; see lone.h.
    bool amx = false;          // Its products run there; see amx_layers.h.
    bool gated = false;        // Its deltas need not be formed; see gate_layer.h.
    bool torn = false;         // A pair's sides meet within a band of its inputs; see relay.h.
    Index panel = panel_width; // Or wide_panel: a power of two. The last may be narrower.

    // Both take the column at which a panel starts.
    Index panel_at(Index column) const { return weights + column * inputs; }
    Index width(Index column) const { return width_at(column, outputs, panel); }

    // The weights of the outputs from `column` to its panel's end, with a row for each input.
    Matrix from_output(Real* values, Index column) const {
        const Index start = column & -panel;
        return {values + panel_at(start) + column - start, width(start)};
    }
};

// A network with more parameters than this is read from beyond a core's own caches.
constexpr Index cached_parameters = 1 << 19;

inline bool any_amx(const std::vector<Dense>& layers) {
    return std::any_of(layers.begin(), layers.end(), [](const Dense& layer) { return layer.amx; });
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
    void advance(Index panels = 1) { first_ += panels * share_; }

    // With the shares of so many panels at once.
    Lookahead times(Index panels) const {
        Lookahead wider = *this;
        wider.share_ *= panels;
        return wider;
    }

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

// Turns the first vector of some rows into `lanes` whole rows. Those from `count` on are zeros.
ALWAYS_INLINE inline void transpose_strip(Matrix from, Index count, Index ahead, Matrix to) {
    for (Index k = 0; k < to.stride; k += lanes) {
        Vec block[lanes];
        if (k + lanes <= count) {
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) block[i] = load(from[k + i]);
            if (ahead) {
#pragma GCC unroll 16
                for (Index i = 0; i < lanes; ++i) __builtin_prefetch(from[k + i] + ahead);
            }
        } else {
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) block[i] = k + i < count ? load(from[k + i]) : Vec{};
        }
        transpose(block);
#pragma GCC unroll 16
        for (Index i = 0; i < lanes; ++i) store(to[i] + k, block[i]);
    }
}

// Some outputs' rows in the panel of the transposed weights that starts at input `first`. Making it
// afresh costs less than keeping a second copy of the weights up to date.
inline Panel transposed_panel(const Dense& layer, Real* values, Index first, Index width,
                              Span outputs, Real* scratch) {
    for (Index j = outputs.first; j < outputs.end; j += lanes) {
        const Matrix weights = layer.from_output(values, j);
        // The hardware does not foresee the jump from one panel to the next.
        const Index ahead =
            j + 6 * panel_width < layer.outputs ? 4 * panel_width * layer.inputs : 0;
        Real* const to = scratch + (j - outputs.first) * width;
        const Index count = layer.inputs - first;
        // With both strides known, the addresses of a block need no registers.
        if (weights.stride == wide_panel && width == wide_panel && count >= width)
            transpose_strip({weights[first], wide_panel}, wide_panel, ahead, {to, wide_panel});
        else transpose_strip(weights.from(first), count, ahead, {to, width});
    }
    return {scratch, outputs.count(), width, layer.inputs - first};
}

// The sums of (4) for one row, as dot products with the weights as they lie.
inline void backward_row(const Dense& layer, Span inputs, Real* values, const Real* delta,
                         Real* sums) {
    std::fill_n(sums + inputs.first, round_up(inputs.count(), lanes), Real(0));
    for (Index column = 0; column < layer.outputs; column += panel_width) {
        const Index last = width_at(column, layer.outputs) - lanes;
        const Matrix panel = layer.from_output(values, column);
        const Vec low = load(delta + column), high = last ? load(delta + column + last) : Vec{};
        for (Index k = inputs.first; k < inputs.end; k += lanes) {
            const Real* weights = panel[k];
            Vec dots[lanes];
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i, weights += panel.stride)
                dots[i] = k + i < inputs.end ? fma(load(weights), low, load(weights + last) * high)
                                             : Vec{};
            store(sums + k, load(sums + k) + sum_each(dots));
        }
    }
}

// (4) without its last factor, which finish(row, column, sum) supplies. `few` rows do not repay a
// transposition. The two ways round differently, so it must not depend on the threads.
template <class Finish>
inline void backward(const Dense& layer, Span inputs, Real* values, Matrix deltas, Index rows,
                     bool few, Real* scratch, Finish finish) {
    if (layer.lone) return backward_lone(values + layer.weights, inputs, deltas, rows, finish);
    for (Index row = 0; row < rows && few; ++row) {
        backward_row(layer, inputs, values, deltas[row], scratch);
        for (Index j = inputs.first; j < inputs.end; j += lanes) finish(row, j, load(scratch + j));
    }
    if (few) return;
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

// Where an update finds the parameters: in this core's caches alone, in others, or in main memory.
enum class Whereabouts { near, cached, far };

// (5) and (6) for `count` inputs of one panel; x starts at the first of them. With `resume`, sums
// go on from the stored gradient. Returns the sum of the squared weights before the update.
template <class Update>
inline double descend_panel(Matrix x, Index count, Panel deltas, bool resume, Whereabouts where,
                            Descent<Update> descent) {
    const State state = descent.state;
    const auto start = [=](Index row, Index j) ALWAYS_INLINE {
        const Index at = row * deltas.width + j;
        if (j % cache_line == 0 && where == Whereabouts::far) {
            // Main memory takes longer than a short tile does, so the tile before has to ask.
            const State wanted = state.from(at + tile_rows(deltas.width) * deltas.width);
            prefetch_far(wanted.values);
            if (Update::moments > 0) prefetch_far(wanted.first);
            if (Update::moments > 1) prefetch_far(wanted.second);
        } else if (j % cache_line == 0 && where == Whereabouts::cached) {
            prefetch_for<Update>(state.from(at)); // They arrive while the tile is being summed.
        }
        return resume ? load(state.gradients + at) : Vec{};
    };
    return sum_lanes(
        multiply({x.data, 1, x.stride, true}, count, deltas, start, descent).squares)[0];
}
