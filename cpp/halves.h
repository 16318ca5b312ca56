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

    static std::vector<Corner> corners_for(const std::vector<Dense>& layers, Index seam) {
        std::vector<Corner> corners = no_corners(layers);
        corners[0] = {0, seam};
        corners[1] = {seam, 0};
        return corners;
    }

    Halves(const Architecture& architecture, const std::vector<Dense>& layers,
           const std::vector<Index>& extras, const std::vector<Piece>& pieces, State state,
           Index batch, Index seam)
        : Pair(layers, pieces, state, extras.back(), batch * round_up(layers[1].outputs, lanes)),
          width_(round_up(layers[1].outputs, lanes)) {
        const Span units[] = {{0, seam}, {seam, layers[0].outputs}};
        for (const int side : {0, 1})
            halves_[side].emplace(architecture, layers, extras, side ? away_ : home_, batch, 1,
                                  false, seam, units[side]);
    }

    // Takes `steps` batches, from `first` on.
    template <class Update> void take(const Slice& first, Index steps, Team& team) {
        team.in_step(steps + 1, [&, steps](Index round, int side) {
            // The trays change hands every round, so a side writes to the cache lines that it has
            // just read, and need not win them back from the other core.
            const Matrix tray{trays_[(round + side) % 2], width_};
            if (round > 0) sides_[side].records[round - 1] = finish<Update>(side, tray);
            if (round < steps) start(sides_[side].begin(round, first), side, tray);
        });
    }

private:
    void start(const Slice& slice, int side, Matrix tray) {
        const Matrix share = halves_[side]->open(slice);
        each_vector(slice.rows, width_, [=](Index row, Index j) ALWAYS_INLINE {
            store(tray[row] + j, load(share[row] + j));
        });
    }

    template <class Update> Record finish(int side, Matrix tray) {
        const Slice& slice = *sides_[side].slice;
        Backprop& backprop = *halves_[side];
        backprop.close(slice, tray);
        backprop.plan_descent(slice);
        double squares = 0;
        for (const Piece& piece : pieces_) {
            if (piece.side == side) squares += backprop.descend<Update>(slice, piece);
            else if (piece.layer > 1) backprop.descend<Update>(slice, piece);
        }
        // Side 1 adds the losses, because side 0 also updates the second layer's biases.
        return {side ? backprop.add_losses(0, slice.rows) : 0, squares, slice.weight};
    }

    const Index width_; // Of the second layer's z.
    std::optional<Backprop> halves_[2];
};
