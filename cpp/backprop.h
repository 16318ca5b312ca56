// The twin of maths/backprop.py: the passes of passes.h, and the update that follows them.
//
// Threads share the rows for the passes, then the weights for the update. units.h shares the
// passes in another way. So do split.h and halves.h, with a Backprop for each thread.

class Backprop : public Passes {
public:
    using Passes::Passes;

    // Comes between the passes and the update. A band adds up its penalty in another order than its
    // panels do, so the choice rests on the batch's first rows, which no number of threads changes.
    void plan_descent(const Slice& slice) {
        for (Index l = 0; l < depth_ && slice.first; ++l)
            descends_by_bands_[l] = skips_inputs(l, {0, slice.rows});
    }

    void keep_gradients_in(Real* gradients) { state_.gradients = gradients; }

    // Equations (5) and (6). Returns the sum of the piece's squared weights, which are `shared` if
    // other threads have been reading them.
    template <class Update>
    double descend(const Slice& slice, const Piece& piece, int thread = 0, bool shared = false) {
        const Dense& layer = layers_[piece.layer];
        if (descends_by_bands_[piece.layer] &&
            holds_band({piece.column - piece.column % band_width, layer.outputs}))
            return descend_in_band<Update>(slice, piece, thread);
        const Index width = piece.width, rows = slice.rows;
        const Matrix deltas = deltas_[piece.layer];
        const bool sparse = piece.layer == 0 && slice.samples.inputs.sparse();
        const bool distant = shared || large();
        const Index rest = layer.outputs - piece.column;
        // Deltas that are near are read where they lie.
        Real* const copy = distant || layer.amx ? scratch_[thread] : nullptr;
        const Matrix own = deltas.from_column(piece.column);
        const Matrix panel = copy ? Matrix{copy, width} : own;
        descend_biases<Update>(slice, piece, copy);
        const Matrix x = x_[piece.layer].from_column(piece.first);
        const Descent<Update> descent = descent_of<Update>(slice, piece);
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

private:
    // Each piece has its own biases, but a band's first one takes the weights of all.
    template <class Update>
    __attribute__((noinline)) double descend_in_band(const Slice& slice, const Piece& piece,
                                                     int thread) {
        if (piece.first == 0) descend_biases<Update>(slice, piece, nullptr);
        if (piece.column % band_width) return 0;
        return skipping_[thread].descend(layers_[piece.layer],
                                         x_[piece.layer].from_column(piece.first), piece.count,
                                         deltas_[piece.layer].from_column(piece.column), slice.rows,
                                         !slice.first, descent_of<Update>(slice, piece));
    }

    template <class Update>
    ALWAYS_INLINE Descent<Update> descent_of(const Slice& slice, const Piece& piece) const {
        const Dense& layer = layers_[piece.layer];
        const Pace pace = slice.pace(piece.layer, true);
        const Index at =
            layer.panel_at(piece.column) + piece.first * (layer.lone ? 1 : piece.width);
        return {Update(slice.controls, pace), state_.from(at), piece.width, splat(pace.l2)};
    }

    // The deltas' sums are the biases' gradient. Given room, the deltas are copied as they are
    // read.
    template <class Update>
    ALWAYS_INLINE void descend_biases(const Slice& slice, const Piece& piece, Real* copy) {
        const Index width = piece.width, rows = slice.rows;
        const State biases = state_.from(layers_[piece.layer].biases + piece.column);
        const Matrix own = deltas_[piece.layer].from_column(piece.column);
        const Real* earlier = !slice.first && piece.first == 0 ? biases.gradients : nullptr;
        alignas(Vec) Real sums[wide_panel];
        with_vectors(width, [&]<int Vectors>() ALWAYS_INLINE {
            sum_columns<Vectors>(own, rows, earlier, copy, sums);
        });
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
        const State blends = state_.from(extras_[piece.layer]);
        const Matrix bends = bends_[piece.layer];
        for (Index j = piece.column; j < piece.column + width; j += lanes) {
            Vec sum = slice.first ? Vec{} : load(blends.gradients + j);
            for (Index row = 0; row < slice.rows; ++row) sum += load(bends[row] + j);
            update(blends, j, load(blends.values + j), sum);
        }
    }

    bool* descends_by_bands_ = arena_.take<bool>(depth_); // For each layer, in this batch.
};
