// Fetches what the next product needs into the second-level cache, during this one. The hardware
// would wait for the first miss, and a core can await only a dozen lines at once, so a product asks
// for a few every now and then.

// With narrower vectors a product is slow enough for the hardware to keep up.
constexpr bool outruns_prefetcher = VECTOR_BYTES == 64;

class Trickle {
public:
    Trickle() = default;

    // `runs` stretches of `length` elements, which start `stride` apart.
    Trickle(const Real* start, Index length, Index runs = 1, Index stride = 0)
        : run_(start), length_(round_up(length, cache_line)), stride_(stride),
          lines_(runs * length_ / cache_line) {}

    bool active() const { return outruns_prefetcher && lines_ > 0; }

    // Paces it to end with a product of so many rounds of the inner loop, if that is long enough.
    // The loop takes its rounds in twos.
    void spread_over(Index rounds) { pause_ = 2 * std::max<Index>(rounds * burst / lines_ / 2, 8); }

    // The calls of `fetch` that each of so many pauses needs.
    Index bursts_in_each(Index pauses) const {
        return round_up(lines_, pauses * burst) / (pauses * burst);
    }

    // Returns the rounds that should pass before the next call.
    ALWAYS_INLINE Index fetch() {
        for (const Index stop = std::max<Index>(lines_ - burst, 0); lines_ > stop; --lines_) {
            prefetch_far(run_ + at_);
            if ((at_ += cache_line) < length_) continue;
            run_ += stride_;
            at_ = 0;
        }
        return pause_;
    }

private:
    static constexpr Index burst = 4;

    const Real* run_ = nullptr;
    Index length_ = 0, stride_ = 0, lines_ = 0, at_ = 0, pause_ = 0;
};
