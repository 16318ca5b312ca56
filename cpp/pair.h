// Steps on two threads that exchange one message a step. Each keeps its parameters in a State of
// its own, and leaves what the other needs in a tray. halves.h and twins.h say what that is.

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
    void part() { copy(home_, away_, 0, size_); }

    // Of a step in the last call of `take`.
    Record record(Index step) const {
        const Record &low = sides_[0].records[step], &high = sides_[1].records[step];
        return {low.loss + high.loss, low.squares + high.squares, low.weight};
    }

protected:
    Pair(State state, Index size, Index tray_size)
        : size_(size), home_(state), away_(State::take(arena_, size)),
          trays_{arena_.take(tray_size), arena_.take(tray_size)} {}

    // Takes `steps` whole batches, from `first` on. open(slice, side, tray) fills a tray, and
    // finish(slice, side, the other's tray) returns the side's share of the Record.
    template <class Open, class Finish>
    void alternate(const Slice& first, Index steps, Team& team, Open open, Finish finish) {
        team.in_step(steps + 1, [&, steps](Index round, int side) {
            std::optional<Slice>& slice = sides_[side].slice;
            // The trays change hands every round, so a side writes to the cache lines that it has
            // just read, and need not win them back from the other core.
            Real* tray = trays_[(round + side) % 2];
            if (round > 0) sides_[side].records[round - 1] = finish(*slice, side, tray);
            if (round == steps) return;
            slice.emplace(round ? slice->next() : first);
            open(*slice, side, tray);
        });
    }

    static void copy(State from, State to, Index start, Index count) {
        std::copy_n(from.values + start, count, to.values + start);
        std::copy_n(from.first + start, count, to.first + start);
        std::copy_n(from.second + start, count, to.second + start);
    }

    const Index size_;
    Arena arena_;
    const State home_, away_;

private:
    static constexpr Index most_records = 64;

    struct alignas(page) Side {
        std::optional<Slice> slice;
        Record records[most_records];
    };

    Real* const trays_[2];
    Side sides_[2];
};
