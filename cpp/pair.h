// Steps on two threads, each of which updates the pieces of its own side. Each keeps its parameters
// in a State of its own, and leaves what the other needs in a tray. halves.h and relay.h say what
// that is.

class Pair {
public:
    // Fewer steps do not repay copying the State.
    static constexpr Index least_steps = 8;

    struct Record {
        double loss, squares, weight;
    };

    // Of one call of `take`. Few enough that the governor and Ctrl-C are heard in time.
    Index most_steps(Index batch) const {
        return std::clamp<Index>((1 << 26) / (size_ * batch), 1, most_records);
    }

    // Comes before the first step. Within one State, each core's prefetcher would keep taking the
    // other's cache lines.
    void part() { copy(home_, away_, {0, size_}); }

    // Brings side 1's parameters back into the caller's State.
    void reunite() {
        for (const Span stretch : owned_[1]) copy(away_, home_, stretch);
    }

    // Of a step in the last call of `take`.
    Record record(Index step) const {
        const Record &low = sides_[0].records[step], &high = sides_[1].records[step];
        return {low.loss + high.loss, low.squares + high.squares, low.weight};
    }

protected:
    static constexpr Index most_records = 64;

    struct alignas(page) Side {
        std::optional<Slice> slice;
        Record records[most_records];

        // Moves on to the batch of a step in a call of `take` that began with `first`.
        const Slice& begin(Index step, const Slice& first) {
            return slice.emplace(step ? slice->next() : first);
        }
    };

    Pair(const std::vector<Dense>& layers, const std::vector<Piece>& pieces, State state,
         Index size, Index tray_size)
        : pieces_(pieces), size_(size), home_(state), away_(State::take(arena_, size)),
          trays_{arena_.take(tray_size), arena_.take(tray_size)} {
        for (const Piece& piece : pieces) {
            const Dense& layer = layers[piece.layer];
            const Index width = layer.lone ? 1 : piece.width;
            const Index weights = layer.panel_at(piece.column) + piece.first * width;
            const Index biases = layer.biases + piece.column;
            owned_[piece.side].push_back({weights, weights + piece.count * width});
            if (piece.first == 0) owned_[piece.side].push_back({biases, biases + width});
        }
    }

    static void copy(const Real* from, Real* to, Span stretch) {
        std::copy_n(from + stretch.first, stretch.count(), to + stretch.first);
    }

    const std::vector<Piece>& pieces_;
    const Index size_;
    Arena arena_;
    const State home_, away_;
    Real* const trays_[2];
    std::vector<Span> owned_[2]; // Where each side's parameters lie in a State.
    Side sides_[2];

private:
    static void copy(State from, State to, Span stretch) {
        copy(from.values, to.values, stretch);
        copy(from.first, to.first, stretch);
        copy(from.second, to.second, stretch);
    }
};
