// A row split on two threads. Each takes half of the batch, and then both make the whole update to
// a copy of their own. So the gradient crosses between the cores once, and no weight does.

class Twins : public Pair {
public:
    // Beyond this, two whole updates cost more than the weights' travel.
    static constexpr Index most_parameters = 1 << 17;

    Twins(const Architecture& architecture, const std::vector<Dense>& layers,
          const std::vector<Index>& extras, const std::vector<Piece>& pieces, State state,
          Index parts)
        : Pair(state, extras.back(), extras.back()), pieces_(pieces),
          twins_{{{architecture, layers, extras, home_, parts, 1}},
                 {{architecture, layers, extras, away_, parts, 1}}} {}

    // The first twin trains the caller's State itself.
    void reunite() {}

    // A batch must fit in one slice.
    template <class Update> void take(const Slice& first, Index steps, Team& team) {
        const auto open = [&](const Slice& slice, int side, Real* tray) {
            RowSplit& split = twins_[side].split;
            twins_[side].loss = split.add_half(slice, pieces_, side);
            const RowSplit::Sum own = split.half(side);
            for (Index at = 0, size = size_; at < size; at += lanes) store(tray + at, own(at));
        };
        const auto finish = [&](const Slice& slice, int side, const Real* tray) {
            const RowSplit& split = twins_[side].split;
            double squares = 0;
            for (const Piece& piece : pieces_)
                squares += split.descend<Update>(slice, piece, split.half(side), {&tray, 1});
            return Record{twins_[side].loss, side ? 0 : squares, slice.weight};
        };
        alternate(first, steps, team, open, finish);
    }

private:
    struct alignas(page) Twin {
        RowSplit split;
        double loss = 0;
    };

    const std::vector<Piece>& pieces_;
    Twin twins_[2];
};
