// Short steps on two threads. There the weights are too dear to send between cores, so each thread
// keeps half of the first hidden layer's units, with the weights into them and out of them. All
// that travels is each half's share of the second layer's z, once a step. The layers after that
// must be small, because both threads train their own copy of them.

class Halves : public Pair {
public:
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
        : Pair(state, extras.back(), batch * round_up(layers[1].outputs, lanes)), layers_(layers),
          pieces_(pieces) {
        const Span units[] = {{0, seam}, {seam, layers[0].outputs}};
        for (const int side : {0, 1})
            halves_[side].emplace(architecture, layers, extras, side ? away_ : home_, batch, 1,
                                  false, seam, units[side]);
    }

    // Brings the second half's parameters back into the caller's State.
    void reunite() {
        for (const Piece& piece : pieces_) {
            if (!piece.beyond_seam) continue;
            const Dense& layer = layers_[piece.layer];
            const Index width = layer.lone ? 1 : piece.width;
            copy(away_, home_, layer.panel_at(piece.column) + piece.first * width,
                 piece.count * width);
            if (piece.first == 0) copy(away_, home_, layer.biases + piece.column, width);
        }
    }

    template <class Update> void take(const Slice& first, Index steps, Team& team) {
        const Index width = round_up(layers_[1].outputs, lanes);
        const auto open = [&, width](const Slice& slice, int side, Real* tray) {
            const Matrix share = halves_[side]->open(slice);
            each_vector(slice.rows, width, [=](Index row, Index j) ALWAYS_INLINE {
                store(tray + row * width + j, load(share[row] + j));
            });
        };
        const auto finish = [&, width](const Slice& slice, int side, Real* tray) {
            Backprop& backprop = *halves_[side];
            backprop.close(slice, {tray, width});
            double squares = 0;
            for (const Piece& piece : pieces_) {
                if (piece.beyond_seam == side) squares += backprop.descend<Update>(slice, piece);
                else if (piece.layer > 1) backprop.descend<Update>(slice, piece);
            }
            return Record{side ? 0 : backprop.add_losses(0, slice.rows), squares, slice.weight};
        };
        alternate(first, steps, team, open, finish);
    }

private:
    const std::vector<Dense>& layers_;
    const std::vector<Piece>& pieces_;
    std::optional<Backprop> halves_[2];
};
