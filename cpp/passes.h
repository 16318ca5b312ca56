// The forward and backward passes, equations (1) to (4), for one slice of a batch. They leave the
// values and deltas from which backprop.h updates the parameters.

class alignas(page) Passes {
public:
    // With a `seam`, the second layer sums its inputs before and from that one apart, as two halves
    // would. A half has only its `own` units of the first hidden layer.
    Passes(const Architecture& architecture, const std::vector<Dense>& layers,
           const std::vector<Index>& extras, State state, Index rows, int threads, bool sparse,
           Index seam = 0, std::optional<Span> own = {})
        : architecture_(architecture), layers_(layers), extras_(extras),
          depth_(architecture.depth()), seam_(seam), own_(own.value_or(Span{0, layers[0].outputs})),
          state_(state), surprise_(architecture.probability_floor),
          losses_(arena_.take<double>(rows)), scales_(arena_.take(rows)),
          coming_(arena_.take<const Real*>(rows)) {
        Index widest = rows;
        x_.push_back(sparse ? Matrix{} : arena_.matrix(rows, layers[0].inputs));
        const Index room = round_up(rows, 4); // Gates are read in groups of four rows.
        for (const Dense& layer : layers) {
            const Index columns = layer.gated ? GatedLayer::padded(layer.outputs) : layer.outputs;
            x_.push_back(arena_.matrix(room, columns));
            slopes_.push_back(arena_.matrix(rows, layer.outputs));
            deltas_.push_back(arena_.matrix(room, layer.outputs));
            if (architecture.embedding) bends_.push_back(arena_.matrix(rows, layer.outputs));
            widest = std::max({widest, round_up(layer.outputs, lanes), layer.inputs / lanes});
        }
        for (Index l = 0; l < (seam ? 1 : depth_); ++l)
            if (!layers[l].lone) panels_ += (units(l).count() - 1) / layers[l].panel + 1;
        if (seam && !own) beyond_seam_ = arena_.matrix(rows, layers[1].outputs);
        targets_ = arena_.matrix(rows, layers.back().outputs);
        if (architecture.embedding)
            embedding.emplace(architecture, state, &extras[depth_ - 1], rows);
        for (int thread = 0; thread < threads; ++thread)
            scratch_.push_back(arena_.take(widest * wide_panel));
        for (int thread = 0; thread < threads && amx_built && any_amx(layers); ++thread)
            amx_.emplace_back(arena_, rows);
        const Index most_units =
            *std::max_element(architecture.sizes.begin() + sparse, architecture.sizes.end());
        const bool may_skip = rows >= least_rows_to_skip && holds_band({0, most_units});
        for (int thread = 0; thread < threads && may_skip; ++thread)
            skipping_.emplace_back(arena_, rows, most_units);
        for (int thread = 0; thread < threads && depth_ > 1 && layers[depth_ - 2].gated; ++thread)
            gated_.emplace_back(arena_, layers[depth_ - 2], layers.back(), x_[depth_ - 1],
                                deltas_.back(), room);
    }

    std::optional<EmbeddingPasses> embedding;

    // Comes before the passes of every slice.
    void begin_slice() {
        for (AmxLayers& amx : amx_) amx.forget();
        for (SkippingLayers& skipping : skipping_) skipping.forget();
    }

    // What a product over layer l's inputs, or over its deltas, would gain by skipping their zeros.
    double gain_on_inputs(Index l, Share share) const {
        return gain(l, x_[l], share, layers_[l].inputs, layers_[l].outputs);
    }

    double gain_on_deltas(Index l, Share share) const {
        return gain(l, deltas_[l], share, layers_[l].outputs, layers_[l].inputs);
    }

    double add_losses(double total, Index rows) const {
        return std::accumulate(losses_, losses_ + rows, total);
    }

    // Equations (1) to (4) for some rows of the slice.
    void passes(const Slice& slice, Share share) {
        Lookahead lookahead = gather(slice, share);
        forward(slice, 0, units(0), share, lookahead);
        if (seam_) {
            const Matrix low = x_[2].from(share.begin), high = beyond_seam_.from(share.begin);
            weigh_side({0, seam_}, share, low);
            weigh_side({seam_, layers_[1].inputs}, share, high);
            join(slice, share, high);
        }
        finish_passes(slice, seam_ ? 2 : 1, share, lookahead);
    }

    // The same for a half, in two stages. The first returns its share of the second layer's z, and
    // the second takes the other half's.
    Matrix open(const Slice& slice) {
        const Share all{0, slice.rows};
        begin_slice();
        Lookahead lookahead = gather(slice, all);
        forward(slice, 0, own_, all, lookahead);
        weigh_side(own_, all, x_[2]);
        return x_[2];
    }

    void close(const Slice& slice, Matrix other) {
        Lookahead none;
        join(slice, {0, slice.rows}, other);
        finish_passes(slice, 2, {0, slice.rows}, none);
    }

    // The stages of `passes`. This one reads the rows, and returns what the next slice will read.
    Lookahead gather(const Slice& slice, Share share) {
        const Index begin = share.begin, end = begin + share.rows;
        const Samples& samples = slice.samples;
        const Array inputs = samples.inputs.values;
        const Matrix x = x_[0];
        const bool dense = !samples.inputs.sparse();
        const Index ahead = slice.start + slice.stride + end <= slice.epoch_end ? slice.stride : 0;
        const Picks picks = slice.picks(begin, share.rows);
        const Picks next = slice.picks(begin + ahead, share.rows);
        slice.prefetch_order(begin + 2 * slice.stride, end + 2 * slice.stride);
        if (embedding) embedding->forward(inputs, picks, begin, x);
        else if (dense) read_rows(inputs, picks, x.from(begin));
        read_targets(samples, picks, layers_.back().outputs, targets_.from(begin));
        read_scales(samples, picks, slice.weight, scales_ + begin);
        prefetch_targets(samples, next);
        if (dense)
            for (Index i = 0; i < next.count; ++i) coming_[begin + i] = element(inputs, next[i], 0);
        if (dense && slice.controls.input_dropout[slice.step] != 0) {
            const Dropout dropout = slice.dropout(0);
            for (Index row = begin; row < end; ++row)
                dropout.apply(slice.place(row), {0, layers_[0].inputs}, x[row], nullptr);
        }
        const bool compact = dense && inputs.column_step == 1;
        return {coming_ + begin, compact ? inputs.columns : 0, panels_};
    }

    // Equations (1) and (2), for some of layer l's outputs.
    void forward(const Slice& slice, Index l, Span outputs, Share share, Lookahead& lookahead) {
        const Dense& layer = layers_[l];
        const Matrix z = x_[l + 1].from(share.begin);
        const bool relu = plain_relu(slice, l);
        if (l == 0 && slice.samples.inputs.sparse()) weigh_sparse(slice, outputs, share, z);
        else if (amx_built && layer.amx)
            amx_[share.thread].forward(layer, outputs, state_.values,
                                       {x_[l].from(share.begin), share.rows, layer.inputs}, relu, z,
                                       lookahead);
        else {
            Span rest = outputs;
            if (gain_on_inputs(l, share) * double(share.rows) > skip_tuning().copy)
                rest = skipping_[share.thread].forward(layer, outputs, state_.values,
                                                       x_[l].from(share.begin), share.rows, relu, z,
                                                       lookahead);
            weigh(l, {0, layer.inputs}, rest, share, relu, z, lookahead);
        }
        bend(slice, l, outputs, share);
    }

    // Equation (3).
    void judge(Share share) {
        const Index begin = share.begin;
        losses_and_deltas(architecture_, surprise_,
                          {x_.back().from(begin), targets_.from(begin), deltas_.back().from(begin),
                           scales_ + begin, losses_ + begin, share.rows, layers_.back().outputs});
    }

    // Equation (4), for some of layer l's inputs.
    void pass_back(const Slice& slice, Index l, Span inputs, Share share) {
        if (layers_[l].lone && by_gates(slice)) return;
        const Matrix below = deltas_[l - 1].from(share.begin);
        const Matrix slopes = slopes_[l - 1].from(share.begin);
        const auto with = [&](auto finish) { through(slice, l, inputs, share, below, finish); };
        if (embedding) {
            const Matrix bends = bends_[l - 1].from(share.begin);
            with([=](Index row, Index j, Vec sum) ALWAYS_INLINE {
                store(below[row] + j, load(slopes[row] + j) * sum);
                store(bends[row] + j, load(bends[row] + j) * sum);
            });
        } else if (plain_relu(slice, l - 1)) {
            const Matrix x = x_[l].from(share.begin);
            with([=](Index row, Index j, Vec sum)
                     ALWAYS_INLINE { store(below[row] + j, load(x[row] + j) > 0 ? sum : Vec{}); });
        } else {
            with([=](Index row, Index j, Vec sum)
                     ALWAYS_INLINE { store(below[row] + j, load(slopes[row] + j) * sum); });
        }
    }

protected:
    // With their moments, more parameters than this outgrow a second-level cache.
    bool large() const { return extras_.back() > 1 << 16; }

    // Whether the last hidden layer goes by its gates in this step. Dropout rules that out.
    bool by_gates(const Slice& slice) const {
        return gates_built && !gated_.empty() && plain_relu(slice, depth_ - 2);
    }

    const Architecture& architecture_;
    const std::vector<Dense>& layers_;
    const std::vector<Index>& extras_;
    const Index depth_, seam_;
    const Span own_;
    Index panels_ = 0; // Those that share the fetching of the next slice.
    State state_;
    const Surprise surprise_;
    Arena arena_;
    std::vector<Matrix> x_; // x_[l] goes into layer l; the last one holds the output's z.
    std::vector<Matrix> slopes_, deltas_;
    std::vector<Matrix> bends_; // The slopes of x in its blends, and then those of the loss.
    Matrix targets_, beyond_seam_;
    std::vector<Real*> scratch_;           // A panel for each thread.
    std::vector<AmxLayers> amx_;           // One for each thread, if any layer runs on AMX.
    std::vector<SkippingLayers> skipping_; // Likewise, if any layer is large enough.
    std::vector<GatedLayer> gated_;        // Likewise, if the last hidden layer is gated.
    double* losses_;
    Real* scales_;
    const Real** coming_; // The inputs of the next slice.

private:
    // Then the slope can be read off the value, and need not be stored.
    bool plain_relu(const Slice& slice, Index l) const {
        return architecture_.activations[l].function == Function::relu && l + 1 < depth_ &&
               !embedding && slice.controls.hidden_dropout[slice.step] == 0 &&
               !(l == 0 && slice.samples.inputs.sparse());
    }

    double gain(Index l, Matrix left, Share share, Index depth, Index columns) const {
        if (skipping_.empty() || seam_ || layers_[l].amx || !x_[l].data) return 0;
        return gain_from_skipping(left.from(share.begin), share.rows, depth, columns);
    }

    Span units(Index l) const { return l == 0 ? own_ : Span{0, layers_[l].outputs}; }

    // The forward pass from layer `first` on, and the whole backward one.
    void finish_passes(const Slice& slice, Index first, Share share, Lookahead& lookahead) {
        for (Index l = first; l < depth_; ++l) forward(slice, l, units(l), share, lookahead);
        judge(share);
        for (Index l = depth_ - 1; l > 0; --l) pass_back(slice, l, units(l - 1), share);
        if (embedding) blame_embedding(slice, share);
    }

    void weigh_sparse(const Slice& slice, Span outputs, Share share, Matrix z) {
        const Dense& layer = layers_[0];
        const Dropout dropout = slice.dropout(0);
        for (Index column = outputs.first; column < outputs.end; column += panel_width) {
            const Panel panel{state_.values + layer.panel_at(column), layer.inputs,
                              width_at(column, layer.outputs)};
            for (Index row = 0; row < share.rows; ++row)
                sparse_forward(slice.samples.inputs, slice.sample(share.begin + row), dropout,
                               slice.place(share.begin + row), panel,
                               state_.values + layer.biases + column, z[row] + column);
        }
    }

    // (2) over some of the inputs. The biases go with the first of them.
    void weigh(Index l, Span inputs, Span outputs, Share share, bool relu, Matrix z,
               Lookahead& lookahead) {
        static constexpr Real zeros[wide_panel] = {};
        const Dense& layer = layers_[l];
        const Real* values = state_.values;
        const Matrix x = x_[l].from(share.begin).from_column(inputs.first);
        if (layer.lone)
            return forward_lone(x, share.rows, values + layer.weights + inputs.first,
                                inputs.count(), inputs.first ? 0 : values[layer.biases], z);
        for (Index column = outputs.first; column < outputs.end; column += layer.panel) {
            const Index width = layer.width(column);
            const Real* weights = values + layer.panel_at(column) + inputs.first * width;
            Panel panel{weights, inputs.count(), width, layer.outputs - column};
            if (large() && column + width < units(l).end)
                panel.next = {weights + layer.inputs * width,
                              inputs.count() * layer.width(column + width)};
            forward_panel(x, share.rows, panel,
                          inputs.first ? zeros : values + layer.biases + column, relu,
                          z.from_column(column), lookahead);
            lookahead.advance();
        }
    }

    // The second layer's z from the inputs on one side of the seam. No other product of so short a
    // step skips zeros.
    void weigh_side(Span inputs, Share share, Matrix z) {
        const Dense& layer = layers_[1];
        const Matrix x = x_[1].from(share.begin).from_column(inputs.first);
        Span rest = units(1);
        if (gain_from_skipping(x, share.rows, inputs.count(), layer.outputs) > 0)
            rest = skipping_[share.thread].forward_side(layer, inputs, state_.values, x, share.rows,
                                                        z);
        Lookahead none;
        weigh(1, inputs, rest, share, false, z, none);
    }

    // Adds the share of the second layer's z from the other side of the seam.
    void join(const Slice& slice, Share share, Matrix other) {
        const Vec floor = floor_of(plain_relu(slice, 1));
        const Matrix z = x_[2].from(share.begin);
        each_vector(share.rows, layers_[1].outputs, [=](Index row, Index j) ALWAYS_INLINE {
            store(z[row] + j, at_least(load(z[row] + j) + load(other[row] + j), floor));
        });
        bend(slice, 1, units(1), share);
    }

    // Turns a hidden layer's z into its values, and keeps the slopes. Blends need the whole layer.
    void bend(const Slice& slice, Index l, Span own, Share share) {
        if (l + 1 == depth_ || plain_relu(slice, l)) return;
        const Index begin = share.begin, rows = share.rows;
        const Matrix z = x_[l + 1].from(begin), slopes = slopes_[l].from(begin);
        const Activation& h = architecture_.activations[l];
        if (embedding)
            blend(h, state_.values + extras_[l], z, rows, own.end, slopes, bends_[l].from(begin));
        else
            activate(h, z.from_column(own.first), slopes.from_column(own.first), rows, own.count());
        const Dropout dropout = slice.dropout(l + 1);
        for (Index row = 0; row < rows && dropout.active(); ++row)
            dropout.apply(slice.place(begin + row), own, z[row], slopes[row],
                          embedding ? bends_[l][begin + row] : nullptr);
    }

    void blame_embedding(const Slice& slice, Share share) {
        const Matrix blame = embedding->blame().from(share.begin);
        const Span inputs{0, layers_[0].inputs};
        through(slice, 0, inputs, share, blame,
                [=](Index row, Index j, Vec sum) ALWAYS_INLINE { store(blame[row] + j, sum); });
        const Dropout dropout = slice.dropout(0);
        for (Index row = 0; row < share.rows && dropout.active(); ++row)
            dropout.apply(slice.place(share.begin + row), inputs, blame[row], nullptr);
    }

    // The product in (4). `finish` writes its results to `below`.
    template <class Finish>
    void through(const Slice& slice, Index l, Span inputs, Share share, Matrix below,
                 Finish finish) {
        const Matrix deltas = deltas_[l].from(share.begin);
        if (amx_built && layers_[l].amx)
            return amx_[share.thread].backward(layers_[l], inputs, state_.values,
                                               {deltas, share.rows, layers_[l].outputs}, below,
                                               finish);
        if (layers_[l].gated && by_gates(slice))
            return gated_[share.thread].backward(inputs, state_.values, share.begin, share.rows,
                                                 finish);
        if (gain_on_deltas(l, share) > 0)
            inputs = skipping_[share.thread].backward(layers_[l], inputs, state_.values, deltas,
                                                      share.rows, below, finish);
        const bool few = slice.batch_rows <= 2;
        backward(layers_[l], inputs, state_.values, deltas, share.rows, few, scratch_[share.thread],
                 finish);
    }
};
