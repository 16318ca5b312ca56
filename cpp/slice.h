// The rows that a step works on, and how they are read from the caller's data.

// Some consecutive rows of one batch.
struct Slice {
    const Samples& samples;
    const Controls& controls;
    const std::int64_t* order; // Null for the rows as they stand.
    Index total;               // Where in the order this epoch ends.
    Index step, start, rows;
    double weight; // Of the whole batch.
    bool first, last;
    Index stride = 0; // From these rows to those that the same thread will take next.

    static Slice whole_batch(const Samples& samples, const Controls& controls,
                             const std::int64_t* order, Index total, Index step, Index start,
                             Index batch) {
        const Index rows = std::min(batch, total - start);
        Slice slice{samples, controls, order, total, step, start, rows, 0, true, true, rows};
        if (!samples.weights) slice.weight = double(rows);
        for (Index row = 0; row < rows && samples.weights; ++row)
            slice.weight += samples.weights[slice.sample(row)];
        return slice;
    }

    Index sample(Index row) const { return order ? order[start + row] : start + row; }
    Index place(Index row) const { return controls.first_place + start + row; }

    // The order was shuffled on one core, and the others have yet to fetch it.
    ALWAYS_INLINE void prefetch_order(Index begin, Index end) const {
        for (Index row = begin; order && row < std::min(end, total - start); row += 8)
            __builtin_prefetch(order + start + row);
    }

    // The batch after this one, which must be whole.
    Slice next() const {
        return whole_batch(samples, controls, order, total, step + 1, start + rows, rows);
    }

    Dropout dropout(Index layer) const {
        const PerStep& rates = layer == 0 ? controls.input_dropout : controls.hidden_dropout;
        return {controls.seed, layer, rates[step]};
    }

    Pace pace(Index array, bool penalised) const {
        return {Real(controls.rate[step] * controls.rate_factors[array]),
                Real(1 - controls.decay[step] * controls.decay_factors[array]),
                Real(penalised && last ? controls.l2 / weight : 0)};
    }
};

// The rows of a slice that one thread is working on.
struct Share {
    Index begin, rows;
    int thread = 0;
};

inline void read_target(const Samples& samples, Index sample, Index outputs, Real* to) {
    if (!samples.labels) return read_row(samples.targets, sample, to);
    const Integer label = samples.labels[sample];
    for (Index j = 0; j < outputs; j += lanes)
        store(to + j, lane_numbers(Lanes{}) + Integer(j) == label ? splat(1) : Vec{});
}

ALWAYS_INLINE inline void prefetch_target(const Samples& samples, Index sample) {
    if (samples.labels) __builtin_prefetch(samples.labels + sample);
    else __builtin_prefetch(element(samples.targets, sample, 0));
    if (samples.weights) __builtin_prefetch(samples.weights + sample);
}
