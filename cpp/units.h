// The two passes for a wide network. Threads that split the rows must each read every weight. Here
// they split each layer's units instead, and each reads every row's values. The parts are small, so
// a faster thread takes more of them.

// An output layer with too few units to share takes its forward pass by rows.
inline bool too_narrow(const Dense& layer, int threads) {
    return layer.outputs < 2 * threads * panel_width;
}

// Whether going by units moves less between the cores, and keeps the threads about as busy.
inline bool units_pay(const std::vector<Dense>& layers, Index rows, int threads) {
    if (threads == 1) return false;
    Index weights = 0, units = 0, padded = 0; // With the weights that idle threads could take.
    for (const Dense& layer : layers) {
        const Index outputs = layer.lone ? 1 : round_up(layer.outputs, lanes);
        const bool by_rows = &layer == &layers.back() && too_narrow(layer, threads);
        weights += layer.inputs * outputs;
        units += layer.inputs;
        padded += layer.inputs * (by_rows ? outputs : round_up(outputs, threads * layer.panel));
    }
    // Fewer weights stay in every core's own cache, and then waiting after each layer costs more.
    // On AMX every thread would also have to split them all into digits.
    const bool large = weights > cached_parameters / 2 || any_amx(layers);
    return large && rows * units <= 2 * weights && 4 * padded <= 5 * weights;
}

// Equations (1) to (4) for a whole slice. The network must have no embedding.
inline void passes_by_units(Backprop& backprop, const std::vector<Dense>& layers,
                            const Slice& slice, Team& team, int threads) {
    const auto by_rows = [&](auto work) {
        team.cover(threads, slice.rows, threads, 2, [&](Index begin, Index end, int thread) {
            work(Share{begin, end - begin, thread});
        });
    };
    const auto by_units = [&](Index l, bool skips, auto work) {
        // Zeros are skipped only in whole bands, which is not worth leaving a thread idle.
        const bool bands = skips && layers[l].outputs >= threads * band_width;
        team.cover(threads, layers[l].outputs, 4 * threads, bands ? band_width : layers[l].panel,
                   [&](Index first, Index end, int thread) {
                       work(Span{first, end}, Share{0, slice.rows, thread});
                   });
    };
    const auto forward = [&](Index l, Span units, Share share) {
        Lookahead none;
        backprop.forward(slice, l, units, share, none);
    };
    const Index last = Index(layers.size()) - 1;
    const Share all{0, slice.rows};
    const bool few_outputs = too_narrow(layers[last], threads);
    by_rows([&](Share share) { backprop.gather(slice, share); });
    for (Index l = 0; l <= last - few_outputs; ++l)
        by_units(l, backprop.gain_on_inputs(l, all) > 0,
                 [&](Span units, Share share) { forward(l, units, share); });
    by_rows([&](Share share) {
        if (few_outputs) forward(last, {0, layers[last].outputs}, share);
        backprop.judge(share);
    });
    for (Index l = last; l > 0; --l)
        by_units(l - 1, backprop.gain_on_deltas(l, all) > 0,
                 [&](Span units, Share share) { backprop.pass_back(slice, l, units, share); });
}
