// A step for a narrow network and a large batch. There the gradient is smaller than the rows'
// values, so it is the gradient that should travel between cores: each part of the batch sums its
// own, and the update adds those up. The parts follow from the shapes alone, not from the threads.

class RowSplit {
public:
    static constexpr Index most_rows_a_part = 144;

    // 1 where splitting does not pay.
    static Index parts_for(const Architecture& architecture, Index parameters, Index batch) {
        if (architecture.embedding || parameters > cached_parameters) return 1;
        const Index units = std::reduce(architecture.sizes.begin(), architecture.sizes.end());
        const Index parts = std::min({Index(8), batch / 64, batch * units / parameters});
        return parts < 2 ? 1 : Index(std::bit_floor(std::size_t(parts)));
    }

    RowSplit(const Architecture& architecture, const std::vector<Dense>& layers,
             const std::vector<Index>& extras, State state, Index parts, int threads)
        : layers_(layers), state_(state), losses_(arena_.take<double>(parts)) {
        for (Index part = 0; part < parts; ++part) gradients_.push_back(arena_.take(extras.back()));
        for (int thread = 0; thread < std::min<Index>(threads, parts); ++thread)
            workers_.emplace_back(architecture, layers, extras, state, most_rows_a_part, 1, false);
    }

    Index parts() const { return Index(gradients_.size()); }

    // Adds a slice to the parts' gradients, and returns its loss.
    double add(const Slice& slice, const std::vector<Piece>& pieces, Team& team, int threads) {
        // A short slice leaves the last parts without rows.
        const Index shares = round_up(slice.rows, rows_a_part(slice)) / rows_a_part(slice);
        if (slice.first) used_ = shares;
        team.share(int(std::min<Index>(threads, shares)), shares,
                   [&](Index part, int thread) { add_part(slice, pieces, part, thread); });
        return std::accumulate(losses_, losses_ + shares, 0.0);
    }

    // Equation (6). Returns the sum of the piece's squared weights.
    template <class Update> double descend(const Slice& slice, const Piece& piece) {
        const Dense& layer = layers_[piece.layer];
        const Index width = piece.width;
        const auto sweep = [&](Index start, Index count, Pace pace) {
            // A plain sweep for each part is faster than one that reads them all.
            Real* const sum = gradients_[0] + start;
            for (Index part = 1; part < used_; ++part) {
                const Real* const term = gradients_[part] + start;
                for (Index at = 0; at < count; at += lanes)
                    store(sum + at, load(sum + at) + load(term + at));
            }
            Descent<Update> descent{Update(slice.controls, pace), state_.from(start), width,
                                    splat(pace.l2)};
            for (Index at = 0; at < count; at += lanes) descent(0, at, load(sum + at));
            return sum_lanes(descent.squares)[0];
        };
        if (piece.first == 0)
            sweep(layer.biases + piece.column, width,
                  slice.pace(Index(layers_.size()) + piece.layer, false));
        return sweep(layer.panel_at(piece.column) + piece.first * width,
                     layer.lone ? layer.inputs : piece.count * width,
                     slice.pace(piece.layer, true));
    }

private:
    Index rows_a_part(const Slice& slice) const {
        return round_up(slice.rows, 2 * parts()) / parts();
    }

    void add_part(const Slice& slice, const std::vector<Piece>& pieces, Index part, int thread) {
        Backprop& worker = workers_[thread];
        worker.keep_gradients_in(gradients_[part]);
        const Index share = rows_a_part(slice);
        Slice own = slice;
        own.start += part * share;
        own.rows = std::min(share, slice.rows - part * share);
        own.last = false;
        worker.begin_slice();
        worker.passes(own, {0, own.rows});
        worker.plan_descent(own);
        for (const Piece& piece : pieces) worker.descend<Keep>(own, piece);
        losses_[part] = worker.add_losses(0, own.rows);
    }

    const std::vector<Dense>& layers_;
    const State state_;
    Arena arena_;
    std::deque<Backprop> workers_;
    std::vector<Real*> gradients_;
    double* losses_;
    Index used_ = 0;
};
