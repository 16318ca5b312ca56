// The twin of maths/backprop.py: both passes and the update, for one slice of a batch.
//
// Threads share the rows for the passes, then the weights for the update. No sum crosses threads.

class Backprop {
public:
    Backprop(const Architecture& architecture, const std::vector<Dense>& layers,
             const std::vector<Index>& extras, State state, Index rows, int threads, bool sparse)
        : architecture_(architecture), layers_(layers), extras_(extras),
          depth_(architecture.depth()), state_(state), surprise_(architecture.probability_floor),
          losses_(rows), scales_(rows), coming_(rows) {
        Index widest = rows;
        x_.push_back(sparse ? Matrix{} : arena_.matrix(rows, layers[0].inputs));
        for (const Dense& layer : layers) {
            x_.push_back(arena_.matrix(rows, layer.outputs));
            slopes_.push_back(arena_.matrix(rows, layer.outputs));
            deltas_.push_back(arena_.matrix(rows, layer.outputs));
            if (architecture.embedding) bends_.push_back(arena_.matrix(rows, layer.outputs));
            if (!layer.lone) panels_ += round_up(layer.outputs, panel_width) / panel_width;
            widest = std::max({widest, round_up(layer.outputs, lanes), layer.inputs / lanes});
        }
        targets_ = arena_.matrix(rows, layers.back().outputs);
        if (architecture.embedding)
            embedding.emplace(architecture, state, &extras[depth_ - 1], rows);
        for (int thread = 0; thread < threads; ++thread)
            scratch_.push_back(arena_.take(widest * panel_width));
    }

    std::optional<EmbeddingPasses> embedding;

    void keep_gradients_in(Real* gradients) { state_.gradients = gradients; }

    double add_losses(double total, Index rows) const {
        return std::accumulate(losses_.data(), losses_.data() + rows, total);
    }

    // Equations (1) to (4) for rows `begin` to `end` of the slice.
    void passes(const Slice& slice, Index begin, Index end, int thread) {
        const Index rows = end - begin;
        const bool few = slice.first && slice.last && slice.rows <= 2;
        gather(slice, begin, end);
        const Array& inputs = slice.samples.inputs.values;
        const bool compact = !slice.samples.inputs.sparse() && inputs.column_step == 1;
        Lookahead lookahead(coming_.data() + begin, compact ? inputs.columns : 0, panels_);
        for (Index l = 0; l < depth_; ++l) forward(slice, l, begin, rows, lookahead);
        losses_and_deltas(architecture_, surprise_,
                          {x_.back().from(begin), targets_.from(begin), deltas_.back().from(begin),
                           scales_.data() + begin, losses_.data() + begin, rows,
                           layers_.back().outputs});
        for (Index l = depth_ - 1; l > 0; --l) {
            const Matrix above = deltas_[l].from(begin), below = deltas_[l - 1].from(begin);
            if (embedding) {
                const Matrix slopes = slopes_[l - 1].from(begin), bends = bends_[l - 1].from(begin);
                backward(layers_[l], state_.values, above, rows, few, scratch_[thread],
                         [below, slopes, bends](Index row, Index j, Vec sum) ALWAYS_INLINE {
                             store(below[row] + j, load(slopes[row] + j) * sum);
                             store(bends[row] + j, load(bends[row] + j) * sum);
                         });
            } else if (plain_relu(slice, l - 1)) {
                backward(layers_[l], state_.values, above, rows, few, scratch_[thread],
                         [below, x = x_[l].from(begin)](Index row, Index j, Vec sum) ALWAYS_INLINE {
                             store(below[row] + j, load(x[row] + j) > 0 ? sum : Vec{});
                         });
            } else {
                const Matrix slopes = slopes_[l - 1].from(begin);
                backward(layers_[l], state_.values, above, rows, few, scratch_[thread],
                         [below, slopes](Index row, Index j, Vec sum)
                             ALWAYS_INLINE { store(below[row] + j, load(slopes[row] + j) * sum); });
            }
        }
        if (!embedding) return;
        const Matrix blame = embedding->blame().from(begin);
        backward(layers_[0], state_.values, deltas_[0].from(begin), rows, few, scratch_[thread],
                 [blame](Index row, Index j, Vec sum)
                     ALWAYS_INLINE { store(blame[row] + j, sum); });
        const Dropout dropout = slice.dropout(0);
        for (Index row = 0; row < rows && dropout.active(); ++row)
            dropout.apply(slice.place(begin + row), layers_[0].inputs, blame[row], nullptr);
    }

    // Equations (5) and (6). Returns the sum of the piece's squared weights.
    template <class Update> double descend(const Slice& slice, const Piece& piece, int thread) {
        const Dense& layer = layers_[piece.layer];
        const Index width = width_at(piece.column, layer.outputs), rows = slice.rows;
        const Pace pace = slice.pace(piece.layer, true);
        const State biases = state_.from(layer.biases + piece.column);
        const Matrix deltas = deltas_[piece.layer];
        Real* panel = scratch_[thread];
        // Copying the deltas into a panel also sums them, which is the biases' gradient.
        const bool resume = !slice.first && piece.first == 0;
        const Index last = width - lanes; // A narrow panel does its one vector twice.
        Vec sums[2] = {resume ? load(biases.gradients) : Vec{},
                       resume ? load(biases.gradients + last) : Vec{}};
        for (Index row = 0; row < rows; ++row) {
            const Vec low = load(deltas[row] + piece.column);
            const Vec high = load(deltas[row] + piece.column + last);
            store(panel + row * width, low);
            store(panel + row * width + last, high);
            sums[0] += low;
            sums[1] += high;
        }
        if (piece.first == 0) {
            const Update update(slice.controls, slice.pace(depth_ + piece.layer, false));
            update(biases, 0, load(biases.values), sums[0]);
            if (last) update(biases, last, load(biases.values + last), sums[1]);
            if (embedding && piece.layer + 1 < depth_) descend_blends<Update>(slice, piece, width);
        }
        const State state = state_.from(layer.panel_at(piece.column) + piece.first * width);
        const Descent<Update> descent{Update(slice.controls, pace), state, width, splat(pace.l2)};
        if (layer.lone)
            return sum_lanes(descend_lone(x_[piece.layer], layer.inputs, deltas, rows, !slice.first,
                                          descent))[0];
        if (piece.layer > 0 || !slice.samples.inputs.sparse()) {
            const Matrix x{x_[piece.layer].data + piece.first, x_[piece.layer].stride};
            return descend_panel(x, piece.count, {panel, rows, width}, !slice.first, descent);
        }
        const Dropout dropout = slice.dropout(0);
        for (Index row = 0; row < rows; ++row)
            sparse_gradient(slice.samples.inputs, slice.sample(row), dropout, slice.place(row),
                            panel + row * width, width, state.gradients);
        return slice.last ? descend_stored(piece.count * width, descent) : 0;
    }

private:
    template <class Update>
    void descend_blends(const Slice& slice, const Piece& piece, Index width) {
        const Update update(slice.controls, slice.pace(2 * depth_ + piece.layer, false));
        const State blends = state_.from(extras_[piece.layer]);
        const Matrix bends = bends_[piece.layer];
        for (Index j = piece.column; j < piece.column + width; j += lanes) {
            Vec sum = slice.first ? Vec{} : load(blends.gradients + j);
            for (Index row = 0; row < slice.rows; ++row) sum += load(bends[row] + j);
            update(blends, j, load(blends.values + j), sum);
        }
    }

    // Then the slope can be read off the value, and need not be stored.
    bool plain_relu(const Slice& slice, Index l) const {
        return architecture_.activations[l].function == Function::relu && l + 1 < depth_ &&
               !embedding && slice.controls.hidden_dropout[slice.step] == 0 &&
               !(l == 0 && slice.samples.inputs.sparse());
    }

    void gather(const Slice& slice, Index begin, Index end) {
        // Copies, which the compiler can keep in registers across the stores.
        const Samples samples = slice.samples;
        const Matrix x = x_[0], targets = targets_;
        const bool dense = !samples.inputs.sparse();
        const Index outputs = layers_.back().outputs;
        const Index ahead = slice.start + slice.stride + end <= slice.total ? slice.stride : 0;
        const double share = 1 / slice.weight;
        for (Index row = begin; row < end; ++row) {
            const Index sample = slice.sample(row), next = slice.sample(row + ahead);
            if (embedding) embedding->forward(samples.inputs.values, sample, row, x[row]);
            else if (dense) read_row(samples.inputs.values, sample, x[row]);
            read_target(samples, sample, outputs, targets[row]);
            scales_[row] = Real(samples.weights ? samples.weights[sample] * share : share);
            coming_[row] = dense ? element(samples.inputs.values, next, 0) : nullptr;
            prefetch_target(samples, next);
        }
        if (!dense || slice.controls.input_dropout[slice.step] == 0) return;
        const Dropout dropout = slice.dropout(0);
        for (Index row = begin; row < end; ++row)
            dropout.apply(slice.place(row), layers_[0].inputs, x_[0][row], nullptr);
    }

    void forward(const Slice& slice, Index l, Index begin, Index rows, Lookahead& lookahead) {
        const Dense& layer = layers_[l];
        const Matrix z = x_[l + 1].from(begin), slopes = slopes_[l].from(begin);
        if (layer.lone)
            return forward_lone(x_[l].from(begin), rows, state_.values + layer.weights,
                                layer.inputs, state_.values[layer.biases], z);
        const bool relu = plain_relu(slice, l);
        for (Index column = 0; column < layer.outputs; column += panel_width) {
            const Panel panel{state_.values + layer.panel_at(column), layer.inputs,
                              width_at(column, layer.outputs)};
            const Real* biases = state_.values + layer.biases + column;
            if (l > 0 || !slice.samples.inputs.sparse()) {
                forward_panel(x_[l].from(begin), rows, panel, biases, relu,
                              {z.data + column, z.stride}, lookahead);
                lookahead.advance();
                continue;
            }
            const Dropout dropout = slice.dropout(0);
            for (Index row = 0; row < rows; ++row)
                sparse_forward(slice.samples.inputs, slice.sample(begin + row), dropout,
                               slice.place(begin + row), panel, biases, z[row] + column);
        }
        if (relu || l + 1 == depth_) return;
        const Dropout dropout = slice.dropout(l + 1);
        if (embedding) {
            for (Index row = 0; row < rows; ++row) {
                Real* bends = bends_[l][begin + row];
                blend(architecture_.activations[l], state_.values + extras_[l], layer.outputs,
                      z[row], slopes[row], bends);
                if (dropout.active())
                    dropout.apply(slice.place(begin + row), layer.outputs, z[row], slopes[row],
                                  bends);
            }
            return;
        }
        activate(architecture_.activations[l], z, slopes, rows, layer.outputs);
        for (Index row = 0; row < rows && dropout.active(); ++row)
            dropout.apply(slice.place(begin + row), layer.outputs, z[row], slopes[row]);
    }

    const Architecture& architecture_;
    const std::vector<Dense>& layers_;
    const std::vector<Index>& extras_;
    const Index depth_;
    Index panels_ = 0;
    State state_;
    const Surprise surprise_;
    Arena arena_;
    std::vector<Matrix> x_; // x_[l] goes into layer l; the last one holds the output's z.
    std::vector<Matrix> slopes_, deltas_;
    std::vector<Matrix> bends_; // The slopes of x in its blends, and then those of the loss.
    Matrix targets_;
    std::vector<Real*> scratch_; // A panel for each thread.
    std::vector<double> losses_;
    std::vector<Real> scales_;
    std::vector<const Real*> coming_; // The inputs of the next slice.
};
