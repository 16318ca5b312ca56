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
            Twin& twin = twins_[side];
            twin.loss = twin.split.add_half(slice, pieces_, side);
            twin.gradient = twin.split.total(side, {0, size_});
            std::copy_n(twin.gradient, size_, tray);
        };
        const auto finish = [&](const Slice& slice, int side, const Real* tray) {
            const Twin& twin = twins_[side];
            const auto half = [&](int which, Span) { return which == side ? twin.gradient : tray; };
            double squares = 0;
            for (const Piece& piece : pieces_)
                squares += twin.split.descend<Update>(slice, piece, half);
            return Record{twin.loss, side ? 0 : squares, slice.weight};
        };
        alternate(first, steps, team, open, finish);
    }

private:
    struct alignas(page) Twin {
        RowSplit split;
        double loss = 0;
        const Real* gradient = nullptr; // Of its half of the batch.
    };

    const std::vector<Piece>& pieces_;
    Twin twins_[2];
};
