// Short steps on two threads. There the weights are too dear to send between cores, so each thread
// keeps half of the first hidden layer's units, with the weights into them and out of them. All
// that travels is each half's share of the second layer's z, once a step. The layers after that
// must be small, because both threads train their own copy of them.

class Halves {
public:
    // Of one call of `take`. Few enough that the governor and Ctrl-C are heard in time.
    static constexpr Index most_steps = 64;
    // Fewer do not repay copying the State.
    static constexpr Index least_steps = 8;

    struct Record {
        double loss, squares, weight;
    };

    // The first unit of the second half, or 0 where halving does not pay.
    static Index seam_for(const std::vector<Dense>& layers, Index parameters, Index batch) {
        // An update costs about as much as eight rows. A longer step can afford to move weights,
        // and gains more from letting the faster thread take more of the work.
        const Index work = parameters * (batch + 8);
        if (layers.size() < 2 || work < (1 << 17) || work > (1 << 20)) return 0;
        const Index copied = layers.size() > 2 ? parameters - layers[2].weights : 0;
        const Index sent = batch * round_up(layers[1].outputs, lanes);
        if (8 * copied > parameters || 2 * sent > parameters) return 0;
        const Index units = round_up(layers[0].outputs, lanes);
        const Index seam = (units + panel_width) / (2 * panel_width) * panel_width;
        return 5 * std::max(seam, units - seam) <= 3 * units ? seam : 0;
    }

    Halves(const Architecture& architecture, const std::vector<Dense>& layers,
           const std::vector<Index>& extras, const std::vector<Piece>& pieces, State state,
           Index batch, Index seam)
        : layers_(layers), pieces_(pieces), size_(extras.back()), home_(state),
          away_(State::take(arena_, size_)) {
        const Span units[] = {{0, seam}, {seam, layers[0].outputs}};
        for (const int side : {0, 1}) {
            halves_[side].backprop.emplace(architecture, layers, extras, side ? away_ : home_,
                                           batch, 1, false, seam, units[side]);
            halves_[side].share = arena_.matrix(batch, layers[1].outputs);
            const Index width = round_up(layers[1].outputs, lanes);
            trays_[side] = {arena_.take(batch * width), width};
        }
    }

    // Between these two, the second half's parameters live in a State of their own. Within one
    // State, each core's prefetcher would keep taking the other's cache lines.
    void part() { copy(home_, away_, 0, size_); }

    void reunite() {
        for (const Piece& piece : pieces_) {
            if (!piece.beyond_seam) continue;
            const Dense& layer = layers_[piece.layer];
            const Index width = layer.lone ? 1 : width_at(piece.column, layer.outputs);
            copy(away_, home_, layer.panel_at(piece.column) + piece.first * width,
                 piece.count * width);
            if (piece.first == 0) copy(away_, home_, layer.biases + piece.column, width);
        }
    }

    // Takes `steps` whole batches, from `first` on. A round ends one step and begins the next.
    template <class Update> void take(const Slice& first, Index steps, Team& team) {
        team.in_step(steps + 1, [&, steps](Index round, int side) {
            Half& half = halves_[side];
            if (round > 0) half.records[round - 1] = finish<Update>(side);
            if (round == steps) return;
            half.slice.emplace(round ? half.slice->next() : first);
            half.backprop->open(*half.slice, half.share);
            const Matrix share = half.share, out = tray(*half.slice, side);
            for (Index row = 0, rows = half.slice->rows; row < rows; ++row)
                for (Index j = 0; j < out.stride; j += lanes)
                    store(out[row] + j, load(share[row] + j));
        });
    }

    // Of a step in the last call of `take`.
    Record record(Index step) const {
        Record record = halves_[0].records[step];
        record.squares += halves_[1].records[step].squares;
        return record;
    }

private:
    struct alignas(128) Half {
        std::optional<Backprop> backprop;
        std::optional<Slice> slice;
        Matrix share;
        Record records[most_steps];
    };

    // Where a side leaves a copy of its share. The two trays change hands every step, so a side
    // writes to the cache lines that it has just read, and need not win them from the other core.
    Matrix tray(const Slice& slice, int side) const { return trays_[(slice.step + side) % 2]; }

    template <class Update> Record finish(int side) {
        Backprop& backprop = *halves_[side].backprop;
        const Slice& slice = *halves_[side].slice;
        backprop.close(slice, halves_[side].share, tray(slice, 1 - side));
        double squares = 0;
        for (const Piece& piece : pieces_) {
            if (piece.beyond_seam == side) squares += backprop.descend<Update>(slice, piece, 0);
            else if (piece.layer > 1) backprop.descend<Update>(slice, piece, 0);
        }
        return {backprop.add_losses(0, slice.rows), squares, slice.weight};
    }

    static void copy(State from, State to, Index start, Index count) {
        std::copy_n(from.values + start, count, to.values + start);
        std::copy_n(from.first + start, count, to.first + start);
        std::copy_n(from.second + start, count, to.second + start);
    }

    const std::vector<Dense>& layers_;
    const std::vector<Piece>& pieces_;
    const Index size_;
    Arena arena_;
    const State home_, away_;
    Matrix trays_[2];
    Half halves_[2];
};
