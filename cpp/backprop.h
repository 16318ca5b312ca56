// The twin of maths/backprop.py: the passes of passes.h, and the update that follows them.
//
// Threads share the rows for the passes, then the weights for the update. units.h shares the
// passes in another way. So do split.h, halves.h and relay.h, with a Backprop for each thread.

class Backprop : public Passes {
public:
    using Passes::Passes;

    // Comes between the passes and the update. A band adds up its penalty in another order than its
    // panels do, so the choice rests on the batch's first rows, which no number of threads changes.
    void plan_descent(const Slice& slice) {
        if (by_gates(slice)) gated_[0].read_gates(state_, slice.rows);
        for (Index l = 0; l < depth_ && slice.first; ++l) {
            const Share all{0, slice.rows};
            // Skipping the deltas' zeros leaves a gradient to transpose, at the cost of some 10
            // rows. Beyond 256 rows, a slice's size may depend on the threads.
            const double row = 1. / double(std::min<Index>(slice.rows, 256));
            const double inputs = gain_on_inputs(l, all);
            const double deltas = layers_[l].torn ? 0 : gain_on_deltas(l, all) - 10 * row;
            if (std::max(inputs, deltas) <= skip_tuning().sweep * row) skipped_[l] = Zeros::none;
            else skipped_[l] = inputs >= deltas ? Zeros::of_inputs : Zeros::of_deltas;
        }
    }

    void plan_as(const Backprop& other) { std::copy_n(other.skipped_, depth_, skipped_); }

    void keep_gradients_in(Real* gradients) { state_.gradients = gradients; }

    // Equations (5) and (6). Returns the sum of the piece's squared weights, which are `shared` if
    // other threads have been reading them.
    template <class Update>
    double descend(const Slice& slice, const Piece& piece, int thread = 0, bool shared = false) {
        if (piece.layer + 2 >= depth_ && by_gates(slice))
            return descend_by_gates<Update>(slice, piece, thread, shared);
        const Zeros skipped = skipped_[piece.layer];
        const Index band = piece.column - piece.column % band_width;
        if (skipped == Zeros::of_inputs && holds_band({band, layers_[piece.layer].outputs}))
            return descend_skipping_inputs<Update>(slice, piece, thread, shared);
        if (skipped == Zeros::of_deltas)
            return descend_skipping_deltas<Update>(slice, piece, thread, shared);
        return descend_densely<Update>(slice, piece, thread, shared);
    }

private:
    enum class Zeros { none, of_inputs, of_deltas };

    Matrix inputs_of(const Slice& slice, const Piece& piece) const {
        return piece.in_order(x_[piece.layer], slice.rows);
    }

    Matrix deltas_of(const Slice& slice, const Piece& piece) const {
        return piece.in_order(deltas_[piece.layer], slice.rows);
    }

    template <class Update>
    __attribute__((noinline)) double descend_densely(const Slice& slice, const Piece& piece,
                                                     int thread, bool shared) {
        const Dense& layer = layers_[piece.layer];
        const Index width = piece.width, rows = slice.rows;
        const Matrix deltas = deltas_of(slice, piece);
        const bool sparse = piece.layer == 0 && slice.samples.inputs.sparse();
        const bool distant = shared || large();
        const Index rest = layer.outputs - piece.column;
        // Deltas that are near are read where they lie.
        Real* const copy = distant || layer.amx ? scratch_[thread] : nullptr;
        const Matrix own = deltas.from_column(piece.column);
        const Matrix panel = copy ? Matrix{copy, width} : own;
        if (copy || piece.first == 0) descend_biases<Update>(slice, piece, copy);
        const Matrix x = inputs_of(slice, piece).from_column(piece.first);
        const Descent<Update> descent = descent_of<Update>(
            slice, piece, layer.panel_at(piece.column) + piece.first * (layer.lone ? 1 : width));
        if (layer.lone)
            return sum_lanes(descend_lone(x, piece.count, deltas, rows, !slice.first, descent))[0];
        if (!sparse) {
            Panel right{panel.data, rows, width, rest, panel.stride};
            if (distant && rest > width)
                right.next = {own.data + width, layer.width(piece.column + width), rows,
                              own.stride};
            if (amx_built && layer.amx)
                return amx_[thread].descend({x, rows, piece.count}, {panel, rows, width},
                                            right.next, !slice.first, descent);
            const Whereabouts where = extras_.back() > 4 * cached_parameters ? Whereabouts::far
                                      : distant                              ? Whereabouts::cached
                                                                             : Whereabouts::near;
            return descend_panel(x, piece.count, right, !slice.first, where, descent);
        }
        const Dropout dropout = slice.dropout(0);
        for (Index row = 0; row < rows; ++row)
            sparse_gradient(slice.samples.inputs, slice.sample(row), dropout, slice.place(row),
                            panel[row], width, descent.state.gradients);
        return slice.last ? descend_stored(piece.count * width, descent) : 0;
    }

    // Each piece has its own biases, but a band's first one takes the weights of all.
    template <class Update>
    __attribute__((noinline)) double descend_skipping_inputs(const Slice& slice, const Piece& piece,
                                                             int thread, bool shared) {
        if (piece.first == 0) descend_biases<Update>(slice, piece, nullptr);
        if (piece.column % band_width) return 0;
        const Index l = piece.layer;
        const Span outputs{piece.column, std::min(piece.column + band_width, layers_[l].outputs)};
        return skipping_[thread].descend(layers_[l], {piece.first, piece.first + piece.count},
                                         outputs, inputs_of(slice, piece), deltas_of(slice, piece),
                                         slice.rows, !slice.first, shared || large(),
                                         descent_of<Update>(slice, piece, 0));
    }

    // Here a band runs along the inputs, and serves a group of outputs. The group's pieces share
    // the bands that start among their inputs, and each takes its own inputs beyond the last band.
    template <class Update>
    __attribute__((noinline)) double descend_skipping_deltas(const Slice& slice, const Piece& piece,
                                                             int thread, bool shared) {
        if (piece.first == 0) descend_biases<Update>(slice, piece, nullptr);
        const Dense& layer = layers_[piece.layer];
        const Index group = outputs_a_group(layer);
        const Index start = piece.column - piece.column % group, end = piece.first + piece.count;
        const Span outputs{start, std::min(start + group, layer.outputs)};
        const Index turn = (piece.column - start) / layer.panel;
        const Index pieces = round_up(outputs.count(), layer.panel) / layer.panel;
        const Index banded = in_bands(layer.inputs);
        double squares = 0;
        for (Index first = round_up(piece.first, band_width) + turn * band_width;
             first < std::min(end, banded); first += pieces * band_width)
            squares += skipping_[thread].descend_transposed(
                layer, {first, std::min(first + band_width, layer.inputs)}, outputs,
                inputs_of(slice, piece), deltas_of(slice, piece), slice.rows, !slice.first,
                shared || large(), descent_of<Update>(slice, piece, 0));
        if (end <= banded) return squares;
        Piece rest = piece;
        rest.first = std::max(piece.first, banded);
        rest.count = end - rest.first;
        return squares + descend_densely<Update>(slice, rest, thread, shared);
    }

    // The gated layer and the output, some of whose gradients `read_gates` has stored. A table
    // serves a band of inputs and all the outputs, so the pieces with those inputs share the bands.
    template <class Update>
    __attribute__((noinline)) double descend_by_gates(const Slice& slice, const Piece& piece,
                                                      int thread, bool shared) {
        const Dense& layer = layers_[piece.layer];
        if (layer.lone) {
            descend_biases<Update>(slice, piece, nullptr);
            return descend_stored(layer.inputs, descent_of<Update>(slice, piece, layer.weights));
        }
        if (piece.first == 0 && piece.column == 0) {
            const Update update(slice.controls, slice.pace(depth_ + piece.layer, false));
            for (Index at = layer.biases; at < layer.biases + layer.outputs; at += lanes)
                update(state_, at, load(state_.values + at), load(state_.gradients + at));
        }
        const Index bands = round_up(piece.count, table_width) / table_width;
        const Index columns = round_up(layer.outputs, panel_width), end = piece.first + piece.count;
        double squares = 0;
        for (Index band = bands * piece.column / columns;
             band < bands * (piece.column + panel_width) / columns; ++band) {
            const Index first = piece.first + band * table_width;
            squares += gated_[thread].descend(
                gated_[0], {first, std::min(first + table_width, end)}, x_[piece.layer], slice.rows,
                shared || large(), descent_of<Update>(slice, piece, 0));
        }
        return squares;
    }

    // For the parameters from `at` on.
    template <class Update>
    ALWAYS_INLINE Descent<Update> descent_of(const Slice& slice, const Piece& piece,
                                             Index at) const {
        const Pace pace = slice.pace(piece.layer, true);
        return {Update(slice.controls, pace), state_.from(at), piece.width, splat(pace.l2)};
    }

    // The deltas' sums are the biases' gradient. Given room, the deltas are copied as they are
    // read.
    template <class Update>
    ALWAYS_INLINE void descend_biases(const Slice& slice, const Piece& piece, Real* copy) {
        const Index width = piece.width, rows = slice.rows;
        const State biases = state_.from(layers_[piece.layer].biases + piece.column);
        const Matrix own = deltas_of(slice, piece).from_column(piece.column);
        const Real* earlier = !slice.first && piece.first == 0 ? biases.gradients : nullptr;
        alignas(Vec) Real sums[wide_panel];
        sum_columns(own, rows, width, earlier, copy, sums);
        if (piece.first == 0) {
            const Update update(slice.controls, slice.pace(depth_ + piece.layer, false));
            for (Index j = 0; j < width; j += lanes)
                update(biases, j, load(biases.values + j), load(sums + j));
            if (embedding && piece.layer + 1 < depth_) descend_blends<Update>(slice, piece, width);
        }
    }

    template <class Update>
    void descend_blends(const Slice& slice, const Piece& piece, Index width) {
        const Update update(slice.controls, slice.pace(2 * depth_ + piece.layer, false));
        const State blends = state_.from(extras_[piece.layer] + piece.column);
        const Matrix bends = bends_[piece.layer].from_column(piece.column);
        alignas(Vec) Real sums[wide_panel];
        const Real* earlier = slice.first ? nullptr : blends.gradients;
        sum_columns(bends, slice.rows, width, earlier, nullptr, sums);
        for (Index j = 0; j < width; j += lanes)
            update(blends, j, load(blends.values + j), load(sums + j));
    }

    Zeros* skipped_ = arena_.take<Zeros>(depth_); // For each layer, in this batch.
};
