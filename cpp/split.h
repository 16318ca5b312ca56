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
        const Index shares = deal(slice);
        team.share(int(std::min<Index>(threads, shares)), shares,
                   [&](Index part, int thread) { add_part(slice, pieces, part, thread); });
        return loss_of(0) + loss_of(1);
    }

    // The same for one half of a whole batch, on the caller's thread.
    double add_half(const Slice& slice, const std::vector<Piece>& pieces, int side) {
        deal(slice);
        const Span own = parts_of(side);
        for (Index part = own.first; part < own.end; ++part) add_part(slice, pieces, part, 0);
        return loss_of(side);
    }

    // Adds up a stretch of one half's gradients in the first of them, and returns that one. The
    // parts are added in two halves because twins would add them so.
    const Real* total(int side, Span stretch) {
        const Span own = parts_of(side);
        Real* const sum = gradients_[side * parts() / 2];
        if (own.count() == 0) std::fill(sum + stretch.first, sum + stretch.end, Real(0));
        for (Index part = own.first + 1; part < own.end; ++part) {
            const Real* const term = gradients_[part];
            for (Index at = stretch.first; at < stretch.end; at += lanes)
                store(sum + at, load(sum + at) + load(term + at));
        }
        return sum;
    }

    // Equation (6). Returns the sum of the piece's squared weights.
    template <class Update> double descend(const Slice& slice, const Piece& piece) {
        return descend<Update>(slice, piece,
                               [&](int side, Span some) { return total(side, some); });
    }

    // The same, where half(side, stretch) stands for `total`.
    template <class Update, class Half>
    double descend(const Slice& slice, const Piece& piece, Half half) const {
        const Dense& layer = layers_[piece.layer];
        const Index width = piece.width;
        const auto sweep = [&](Index start, Index count, Pace pace) {
            const Span stretch{start, start + round_up(count, lanes)};
            const Real *low = half(0, stretch) + start, *high = half(1, stretch) + start;
            Descent<Update> descent{Update(slice.controls, pace), state_.from(start), width,
                                    splat(pace.l2)};
            for (Index at = 0; at < count; at += lanes)
                descent(0, at, load(low + at) + load(high + at));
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

    // Returns how many parts get rows. A short slice leaves the last ones without.
    Index deal(const Slice& slice) {
        const Index shares = round_up(slice.rows, rows_a_part(slice)) / rows_a_part(slice);
        if (slice.first) used_ = shares;
        std::fill(losses_ + shares, losses_ + parts(), 0);
        return shares;
    }

    Span parts_of(int side) const {
        const Index middle = std::min(parts() / 2, used_);
        return side ? Span{middle, used_} : Span{0, middle};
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

    double loss_of(int side) const {
        const Span own = parts_of(side);
        return std::accumulate(losses_ + own.first, losses_ + own.end, 0.0);
    }

    const std::vector<Dense>& layers_;
    const State state_;
    Arena arena_;
    std::deque<Backprop> workers_;
    std::vector<Real*> gradients_;
    double* losses_;
    Index used_ = 0;
};
