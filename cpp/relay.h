// Steps of a narrow network with a large batch, on two threads. Side 0 takes the batch's first rows
// and side 1 the rest. Each starts the gradient of the other's pieces on its own rows, and hands
// over the sums. The owner carries them on over its rows, updates the weights and hands those back.
//
// So side 1's pieces sum the rows from first to last, and side 0's from last to first. No bit then
// depends on where the rows are divided, and the faster core can take more of them.

class Relay : public Pair {
public:
    // Beyond this, the sums and the weights cost too much to send.
    static constexpr Index most_parameters = 1 << 17;

    // The sides take turns with each other's pieces, so they should have as many weights each.
    static std::vector<Corner> corners_for(const std::vector<Dense>& layers) {
        const auto size = [](const Dense& layer) { return layer.biases - layer.weights; };
        Index total = 0, before = 0, l = 0;
        for (const Dense& layer : layers) total += size(layer);
        while (2 * (before + size(layers[l])) < total) before += size(layers[l++]);
        std::vector<Corner> corners = no_corners(layers);
        corners[l] = corner_near(layers[l], l == 0, (total / 2. - before) / size(layers[l]));
        std::fill(corners.begin() + l + 1, corners.end(), Corner{0, 0});
        return corners;
    }

    Relay(const Architecture& architecture, const std::vector<Dense>& layers,
          const std::vector<Index>& extras, const std::vector<Piece>& pieces, State state,
          Index batch)
        : Pair(layers, pieces, state, extras.back(), extras.back()),
          runners_{{{architecture, layers, extras, home_, batch, 1, false}},
                   {{architecture, layers, extras, away_, batch, 1, false}}} {}

    // Takes `steps` batches, from `first` on. A batch must fit in one slice.
    template <class Update> void take(const Slice& first, Index steps, Team& team) {
        team.in_step(2 * steps + 1, [&, steps](Index round, int side) {
            if (round % 2) return finish<Update>(round / 2, side);
            if (round > 0) copy_owned(1 - side, trays_[1 - side], values_of(side));
            if (round < 2 * steps) start(sides_[side].begin(round / 2, first), side);
        });
        balance_.adjust(2);
    }

private:
    struct alignas(page) Runner {
        Backprop backprop;
        double loss = 0; // Of its rows, for the other side to carry on.
    };

    // A corner that leaves side 0 about this share of a layer. The pieces that make up a product
    // that skips zeros must stay on one side. The `first` layer reads the caller's data.
    static Corner corner_near(const Dense& layer, bool first, double share) {
        const auto nearest = [=](Index count, Index grain) {
            return std::min(count, Index(share * double(count) / double(grain) + 0.5) * grain);
        };
        const auto miss = [=](Index cut, Index count) {
            return std::abs(double(cut) / count - share);
        };
        // Whether the gradient may skip in bands of outputs, or in bands of inputs.
        const bool wide = holds_band({0, layer.outputs});
        const bool deep = holds_band({0, layer.inputs}) && layer.outputs >= least_depth_to_skip;
        const Index output = nearest(layer.outputs, std::max({layer.panel, wide ? band_width : 1,
                                                              deep ? outputs_a_group(layer) : 1}));
        Index input = nearest(layer.inputs, deep ? band_width : lanes);
        // A torn band of inputs rules out skipping the deltas' zeros. An even share is worth that
        // where the inputs are hidden units, whose zeros can be skipped instead.
        if (wide && !first && miss(input, layer.inputs) > 0.1) input = nearest(layer.inputs, lanes);
        // A cut between panels leaves the tiles whole.
        const bool by_inputs = miss(input, layer.inputs) + 0.1 < miss(output, layer.outputs);
        return by_inputs ? Corner{input, 0} : Corner{0, output};
    }

    Real* values_of(int side) const { return (side ? away_ : home_).values; }

    void copy_owned(int owner, const Real* from, Real* to) const {
        for (const Span stretch : owned_[owner]) copy(from, to, stretch);
    }

    Slice rows_of(int side) const {
        Slice own = *sides_[side].slice;
        const Index divide = balance_.first_row(1, 2, own.rows, 2);
        own.start += side ? divide : 0;
        own.rows = side ? own.rows - divide : divide;
        return own;
    }

    void start(const Slice& whole, int side) {
        Backprop& backprop = runners_[side].backprop;
        Slice own = rows_of(side);
        own.last = false;
        balance_.time(side, own.rows, [&] {
            backprop.begin_slice();
            backprop.passes(own, {0, own.rows});
        });
        // Side 0 has the rows from which one thread would plan. Side 1 follows that plan only for
        // its own pieces, whose penalty it would otherwise add up in another order.
        backprop.plan_descent(side ? own : whole);
        backprop.keep_gradients_in(trays_[1 - side]);
        for (const Piece& piece : pieces_)
            if (piece.side != side) backprop.descend<Keep>(own, piece);
        if (side == 0) runners_[0].loss = backprop.add_losses(0, own.rows);
    }

    template <class Update> void finish(Index step, int side) {
        Backprop& backprop = runners_[side].backprop;
        Slice own = rows_of(side);
        own.first = false;
        Record record{0, 0, own.weight};
        if (side == 1) {
            backprop.plan_as(runners_[0].backprop);
            record.loss = backprop.add_losses(runners_[0].loss, own.rows);
        }
        backprop.keep_gradients_in(trays_[side]);
        for (const Piece& piece : pieces_)
            if (piece.side == side) record.squares += backprop.descend<Update>(own, piece);
        // The weights go back in the cache lines that the sums came in, which this core now holds.
        copy_owned(side, values_of(side), trays_[side]);
        sides_[side].records[step] = record;
    }

    Balance balance_{2};
    Runner runners_[2];
};
