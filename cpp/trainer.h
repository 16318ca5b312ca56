// Takes many steps in one call: cuts the order into batches and slices, and deals out the work.

class SlicedTrainer final : public Trainer {
public:
    SlicedTrainer(const Architecture& architecture, int threads, bool adaptive, bool amx)
        : architecture_(architecture), most_threads_(threads), amx_allowed_(amx && amx_built),
          team_(threads), governor_(threads, adaptive), balance_(threads) {
        for (Index l = 0; l < architecture.depth(); ++l) {
            const Index inputs = architecture.sizes[l], outputs = architecture.sizes[l + 1];
            const bool lone = outputs == 1 && l > 0 && l + 1 == architecture.depth();
            const Index biases = size_ + (lone ? inputs : inputs * round_up(outputs, lanes));
            layers_.push_back({inputs, outputs, size_, round_up(biases, panel_width), lone});
            size_ = layers_.back().biases + round_up(outputs, panel_width);
        }
        extras_.push_back(size_);
        for (const Shape& shape : architecture.extras())
            extras_.push_back(size_ += round_up(shape.rows * shape.columns, panel_width));
        state_ = State::take(arena_, size_);
    }

    bool run(const Arrays& parameters, const std::vector<Arrays>& moments, const Samples& samples,
             Order order, Index batch, const Controls& controls, Losses losses,
             const Poll& poll) override {
        Real* const packed[] = {state_.first, state_.second};
        prepare(batch, samples.inputs.sparse());
        pack(parameters, state_.values);
        for (std::size_t i = 0; i < moments.size(); ++i) pack(moments[i], packed[i]);
        const bool sound = controls.rule == Rule::adam
                               ? steps<Adam>(samples, order, batch, controls, losses, poll)
                           : controls.rule == Rule::plain
                               ? steps<Plain>(samples, order, batch, controls, losses, poll)
                               : steps<Momentum>(samples, order, batch, controls, losses, poll);
        // The last update comes after the last loss, so it needs a check of its own.
        if (!sound || !finite({state_.values, 0}, 1, size_)) return false;
        unpack(state_.values, parameters);
        for (std::size_t i = 0; i < moments.size(); ++i) unpack(packed[i], moments[i]);
        return true;
    }

    void gradient(const Arrays& parameters, const Arrays& gradients, const Samples& samples,
                  double l2, Losses losses, const Poll& poll) override {
        const double zero = 0;
        const PerStep none{&zero, 0};
        const std::vector<double> unused(parameters.size());
        const Controls controls{Rule::plain, 0,    0,      0,      l2, none, none,
                                none,        none, unused, unused, 0,  0};
        const Index rows = samples.inputs.rows;
        prepare(rows, samples.inputs.sparse());
        pack(parameters, state_.values);
        steps<Keep>(samples, {nullptr, rows}, rows, controls, losses, poll);
        unpack(state_.gradients, gradients);
    }

    void newton_step(const Array& gradient, const Array& out, const std::vector<Secant>& secants,
                     double scale) override {
        const FlushDenormals flush; // As on the helpers.
        team_.notice_fork();
        newton_step_of(element(gradient, 0, 0), element(out, 0, 0), gradient.columns, secants,
                       scale, team_, governor_.threads());
    }

private:
    static constexpr Index least_rows_a_slice = 2 * RowSplit::most_rows_a_part;
    static constexpr Index rows_a_thread = 96;
    static_assert(least_rows_a_slice % block_size == 0 && rows_a_thread % block_size == 0);

    // What the buffers and the pieces were made for.
    struct Scheme {
        bool sparse, amx, relayed, gated;
        Index seam;

        bool operator==(const Scheme&) const = default;
    };

    bool suits_online(Index batch) const { return batch == 1 && size_ <= Online::most_parameters; }

    // A large batch goes through in slices that stay in cache. Their sums carry on from one to the
    // next, so the size of a slice changes no bit of the gradient. AMX needs whole blocks for that.
    Index rows_a_slice(Index batch) const {
        if (split_) return std::min(batch, split_->parts() * RowSplit::most_rows_a_part);
        // Each slice fetches every weight, so a large network takes more rows at a time.
        const Index rows = std::max(least_rows_a_slice, rows_a_thread * most_threads_);
        // The cap bounds the memory on AMX, where each thread keeps the digits of a whole slice.
        const Index most = any_amx(layers_) ? std::min(batch, 4 * least_rows_a_slice) : batch;
        return std::min(most, size_ > cached_parameters ? 2 * rows : rows);
    }

    template <class Update>
    bool steps(const Samples& samples, Order order, Index batch, const Controls& controls,
               Losses losses, const Poll& poll) {
        const Index slice_rows = rows_a_slice(batch);
        if (backprop_->embedding) backprop_->embedding->refresh();
        const auto never = [](PerStep rates) { return rates.stride == 0 && rates[0] == 0; };
        const bool online = suits_online(batch) && order.samples && !samples.inputs.sparse() &&
                            !architecture_.embedding && never(controls.input_dropout) &&
                            never(controls.hidden_dropout);
        if (online && !online_) online_.emplace(architecture_, layers_, state_);
        Timekeeper timekeeper(governor_, poll, size_);
        bool sound = true, paired = false;
        const auto report = [&](Index step, double loss, double squares, double weight) {
            losses.data[step] = loss;
            losses.penalty[step] = controls.l2 > 0 ? controls.l2 * squares / (2 * weight) : 0;
            sound = sound && std::isfinite(loss + losses.penalty[step]);
        };
        const auto with_pair = [&](auto work) { halves_ ? work(*halves_) : work(*relay_); };
        const bool can_pair =
            (halves_ || relay_) && !online && order.rows >= Pair::least_steps * batch;
        const Index total = order.epochs * order.rows;
        for (Index step = 0, start = 0, epoch_end = 0; start < total && sound;) {
            if (start == epoch_end) epoch_end += order.rows;
            Slice slice =
                Slice::whole_batch(samples, controls, order.samples, epoch_end, step, start, batch);
            if (can_pair && paired != (governor_.threads() == 2)) {
                paired = !paired;
                with_pair([&](auto& pair) { paired ? pair.part() : pair.reunite(); });
            }
            if (paired) {
                with_pair([&](auto& pair) {
                    const Index taken = std::min(epoch_end - start, pair.most_steps(batch) * batch);
                    const Index count = round_up(taken, batch) / batch;
                    pair.template take<Update>(slice, count, team_);
                    for (Index i = 0; i < count; ++i) {
                        const Pair::Record record = pair.record(i);
                        report(step++, record.loss, record.squares, record.weight);
                    }
                    start += taken;
                    timekeeper.count(taken, start == total);
                });
                continue;
            }
            double loss = 0, squares = 0;
            for (const Index end = start + slice.rows; start < end; slice.first = false) {
                slice.start = start;
                slice.rows = slice.stride = std::min(slice_rows, end - start);
                start += slice.rows;
                slice.last = start == end;
                loss = online ? online_->step<Update>(slice, squares)
                              : take<Update>(slice, loss, squares);
                timekeeper.count(slice.rows, start == total);
            }
            report(step++, loss, squares, slice.weight);
        }
        if (paired) with_pair([](auto& pair) { pair.reunite(); });
        return sound;
    }

    // Returns `loss` plus the slice's, and sets `squares` to the sum of the squared weights.
    template <class Update> double take(const Slice& slice, double loss, double& squares) {
        const int threads = governor_.threads();
        if (split_) {
            loss += split_->add(slice, pieces_, team_, threads);
            if (!slice.last) return loss;
            team_.share(threads, Index(pieces_.size()), [&](Index piece, int) {
                squares_[piece] = split_->descend<Update>(slice, pieces_[piece]);
            });
            squares = sum_of_squares();
            return loss;
        }
        backprop_->begin_slice();
        if (threads == 1) backprop_->passes(slice, {0, slice.rows});
        else if (!architecture_.embedding && units_pay(layers_, slice.rows, threads))
            passes_by_units(*backprop_, layers_, slice, team_, threads);
        else passes_by_rows(slice, threads);
        backprop_->plan_descent(slice);
        const Index embeddings = architecture_.embedding ? 1 : 0;
        team_.share(threads, embeddings + Index(pieces_.size()), [&](Index part, int thread) {
            if (part < embeddings) return backprop_->embedding->descend<Update>(slice);
            const Index piece = part - embeddings;
            squares_[piece] =
                slice.last ? backprop_->descend<Update>(slice, pieces_[piece], thread, threads > 1)
                           : backprop_->descend<Keep>(slice, pieces_[piece], thread);
        });
        squares = sum_of_squares();
        return backprop_->add_losses(loss, slice.rows);
    }

    void passes_by_rows(const Slice& slice, int threads) {
        const Index grain = any_amx(layers_) ? block_size : 2;
        const int parts = int(std::min<Index>(threads, round_up(slice.rows, grain) / grain));
        team_.share(parts, parts, [&](Index part, int thread) {
            const Index begin = balance_.first_row(int(part), parts, slice.rows, grain);
            const Index rows = balance_.first_row(int(part) + 1, parts, slice.rows, grain) - begin;
            if (rows == 0) return;
            balance_.time(int(part), rows,
                          [&] { backprop_->passes(slice, {begin, rows, thread}); });
        });
        balance_.adjust(parts);
    }

    // In the order in which a pair would add them.
    double sum_of_squares() const {
        double sums[2] = {};
        for (std::size_t i = 0; i < pieces_.size(); ++i) sums[pieces_[i].side] += squares_[i];
        return sums[0] + sums[1];
    }

    // Returns whether any layer runs on AMX.
    bool choose_amx(Index batch, bool sparse) {
        for (Dense& layer : layers_) {
            const bool dense = !sparse || &layer != &layers_.front();
            layer.amx = amx_allowed_ && dense && AmxLayers::suits(layer, batch) && amx_usable();
        }
        return any_amx(layers_);
    }

    // Only the tiles can read wide panels, and no panel may cross the seam. Returns whether any
    // layer's choice has changed.
    bool choose_panels(Index batch, bool sparse, Index seam) {
        bool changed = false;
        for (Dense& layer : layers_) {
            const bool first = &layer == &layers_.front();
            const bool narrow =
                suits_online(batch) || layer.amx || (first && (sparse || seam % wide_panel));
            const Index panel = narrow ? panel_width : wide_panel;
            changed |= std::exchange(layer.panel, panel) != panel;
        }
        return changed;
    }

    void prepare(Index batch, bool sparse) {
        team_.notice_fork();
        const bool amx = choose_amx(batch, sparse);
        const bool plain =
            !sparse && !amx && !architecture_.embedding && batch <= least_rows_a_slice;
        const Index seam = plain ? Halves::seam_for(layers_, size_, batch) : 0;
        if (choose_panels(batch, sparse, seam)) capacity_ = 0; // So the pieces are cut anew.
        const Index useful_parts =
            sparse || amx || seam ? 1 : RowSplit::parts_for(architecture_, size_, batch);
        const bool relayed = useful_parts > 1 && plain && size_ <= Relay::most_parameters;
        // A gradient by gates takes the whole batch at once.
        const bool gated =
            plain && useful_parts == 1 && GatedLayer::suits(architecture_, size_, batch);
        if (layers_.size() > 1) layers_[layers_.size() - 2].gated = gated;
        const Index parts = relayed ? 1 : useful_parts;
        if (parts != (split_ ? split_->parts() : 1)) {
            split_.reset();
            if (parts > 1)
                split_.emplace(architecture_, layers_, extras_, state_, parts, most_threads_);
        }
        const Index rows = split_ ? 1 : rows_a_slice(batch);
        // Fetching a very large network from main memory takes as long as some 64 rows do.
        if ((rows + 64) * size_ > (1 << 28)) governor_.start_at_top();
        // A sparse layer adds to its stored gradient, which an abandoned call may have left full.
        if (sparse) std::fill_n(state_.gradients, layers_[0].biases, Real(0));
        const Scheme scheme{sparse, amx, relayed, gated, seam};
        if (backprop_ && rows <= capacity_ && scheme == scheme_) return;
        capacity_ = 0; // Until all has been allocated.
        backprop_.emplace(architecture_, layers_, extras_, state_, rows, most_threads_, sparse,
                          seam);
        const std::vector<Corner> corners = seam      ? Halves::corners_for(layers_, seam)
                                            : relayed ? Relay::corners_for(layers_)
                                                      : no_corners(layers_);
        for (std::size_t l = 0; l < layers_.size(); ++l)
            layers_[l].torn = corners[l].tears_a_band(layers_[l]);
        pieces_ = cut_into_pieces(layers_, sparse, corners);
        for (Piece& piece : pieces_) piece.backwards = relayed && piece.side == 0;
        squares_.assign(pieces_.size(), 0);
        halves_.reset();
        relay_.reset();
        if (seam && most_threads_ > 1)
            halves_.emplace(architecture_, layers_, extras_, pieces_, state_, rows, seam);
        if (relayed && most_threads_ > 1)
            relay_.emplace(architecture_, layers_, extras_, pieces_, state_, rows);
        capacity_ = rows;
        scheme_ = scheme;
    }

    // Calls move(piece, its offset) for all the panels. It goes by thin strips of inputs,
    // which lie together in the caller's arrays.
    template <class Move> void for_pieces(Move move) {
        constexpr Index strip = 16;
        for (Index l = 0; l < architecture_.depth(); ++l) {
            const Dense& layer = layers_[l];
            if (layer.lone) continue;
            const int threads = layer.inputs * layer.outputs < (1 << 17) ? 1 : governor_.threads();
            team_.share(threads, round_up(layer.inputs, strip) / strip, [&](Index i, int) {
                const Index first = i * strip, count = std::min(strip, layer.inputs - first);
                for (Index column = 0; column < layer.outputs; column += layer.panel) {
                    const Index width = layer.width(column);
                    move({l, column, width, first, count}, layer.panel_at(column) + first * width);
                }
            });
        }
    }

    void pack(const Arrays& arrays, Real* to) {
        for_pieces(
            [&](const Piece& piece, Index at) { pack_piece(arrays[piece.layer], piece, to + at); });
        const auto pack_row = [](const Array& row, Real* start) {
            std::fill_n(start, round_up(row.columns, lanes), Real(0));
            read_row(row, 0, start);
        };
        for (std::size_t l = 0; l < layers_.size(); ++l) {
            if (layers_[l].lone) pack_row(arrays[l], to + layers_[l].weights);
            pack_row(arrays[layers_.size() + l], to + layers_[l].biases);
        }
        for (std::size_t i = 0; i + 1 < extras_.size(); ++i) {
            const Array& extra = arrays[2 * layers_.size() + i];
            Real* end =
                std::copy_n(element(extra, 0, 0), extra.rows * extra.columns, to + extras_[i]);
            std::fill(end, to + extras_[i + 1], Real(0));
        }
    }

    void unpack(const Real* from, const Arrays& arrays) {
        for_pieces([&](const Piece& piece, Index at) {
            unpack_piece(from + at, arrays[piece.layer], piece);
        });
        for (std::size_t l = 0; l < layers_.size(); ++l) {
            if (layers_[l].lone) write_row(from + layers_[l].weights, arrays[l], 0);
            write_row(from + layers_[l].biases, arrays[layers_.size() + l], 0);
        }
        for (std::size_t i = 0; i + 1 < extras_.size(); ++i) {
            const Array& extra = arrays[2 * layers_.size() + i];
            std::copy_n(from + extras_[i], extra.rows * extra.columns, element(extra, 0, 0));
        }
    }

    const Architecture architecture_;
    const int most_threads_;
    const bool amx_allowed_;
    Team team_;
    Governor governor_;
    Balance balance_;
    Arena arena_;
    std::vector<Dense> layers_;
    std::vector<Index> extras_; // Where each starts in the State, and where the last ends.
    Index size_ = 0;
    State state_;
    std::optional<Backprop> backprop_;
    std::optional<Online> online_;
    std::optional<RowSplit> split_;
    std::optional<Halves> halves_;
    std::optional<Relay> relay_;
    Index capacity_ = 0;
    Scheme scheme_{};
    std::vector<Piece> pieces_;
    std::vector<double> squares_;
};
