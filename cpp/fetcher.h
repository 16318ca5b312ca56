// Goes through some of a layer's weights a few cache lines at a time, while a skipping product is
// busy with other numbers. The next stage would otherwise spend much of its time waiting for them.

// fetch(at) asks for the line at that offset in the State.
template <class Fetch> class Fetcher {
public:
    Fetcher(const Dense& layer, Span inputs, Span outputs, Fetch fetch)
        : layer_(layer), inputs_(inputs), outputs_(outputs), fetch_(fetch) {}

    void spread_over(Index calls) {
        share_ = inputs_.count() * outputs_.count() / std::max<Index>(calls, 1);
    }

    ALWAYS_INLINE void advance() {
        if (!outruns_prefetcher) return;
        if (at_ >= end_) {
            if (outputs_.count() <= 0) return;
            const Index width = layer_.width(outputs_.first);
            at_ = layer_.panel_at(outputs_.first) + inputs_.first * width;
            end_ = at_ + inputs_.count() * width;
            outputs_.first += width;
        }
        for (const Index stop = std::min(at_ + share_, end_); at_ < stop; at_ += cache_line)
            fetch_(at_);
    }

private:
    const Dense& layer_;
    Span inputs_, outputs_; // The panels that are not yet begun.
    Fetch fetch_;
    Index at_ = 0, end_ = 0, share_ = 0;
};

inline auto weight_fetcher(const Dense& layer, Span inputs, Span outputs, const Real* values) {
    return Fetcher(layer, inputs, outputs,
                   [=](Index at) ALWAYS_INLINE { prefetch_far(values + at); });
}

// The weights with their moments, to be written.
template <class Update>
inline auto state_fetcher(const Dense& layer, Span inputs, Span outputs, State state) {
    return Fetcher(layer, inputs, outputs,
                   [=](Index at) ALWAYS_INLINE { prefetch_for<Update>(state.from(at)); });
}

// The cache lines of some weights in the caller's array, whichever way it is laid out.
inline Trickle lines_of(const Array& weights, Span inputs, Span outputs) {
    if (outputs.count() <= 0) return {};
    const Real* start = element(weights, outputs.first, inputs.first);
    if (weights.row_step == 1) return {start, outputs.count(), inputs.count(), weights.column_step};
    if (weights.column_step == 1) return {start, inputs.count(), outputs.count(), weights.row_step};
    return {};
}

struct ArrayFetcher {
    Trickle lines;
    Index bursts = 0;

    void spread_over(Index calls) { bursts = lines.bursts_in_each(calls); }

    ALWAYS_INLINE void advance() {
        for (Index i = 0; i < bursts; ++i) lines.fetch();
    }
};
