// The twin of maths/embedding.py: a table's cells become the first layer's inputs.

constexpr Index quad = Embedding::width;
typedef Real Quad __attribute__((vector_size(quad * sizeof(Real))));

// Quads follow the direct inputs, so they may be unaligned. Clang forgets that of a reference.
inline Quad quad_at(const Real* table, Index row) {
    Quad value;
    std::memcpy(&value, table + row * quad, sizeof value);
    return value;
}

inline void set_quad(Real* table, Index row, Quad value) {
    std::memcpy(table + row * quad, &value, sizeof value);
}

inline void add_quad(Real* table, Index row, Quad value) {
    set_quad(table, row, quad_at(table, row) + value);
}

// The embedding's four arrays, or their gradients.
struct Tables {
    Real *scales, *slopes, *rises, *levels;
};

// The segment of a curve in which a position falls, and how far along it.
struct Segment {
    Index knot;
    Real along;

    ALWAYS_INLINE Segment(Real position, Index knots) {
        // Written so that not even a NaN can lead out of the table.
        const Real place = (position > 0 ? std::min(position, Real(1)) : 0) * Real(knots - 1);
        knot = std::min(Index(place), knots - 2);
        along = place - Real(knot);
    }
};

ALWAYS_INLINE inline Index level_of(Real code, Index levels) {
    return code > 0 && code < Real(levels) ? std::min(Index(code), levels - 1) : 0;
}

// Each knot's height is the sum of its curve's rises so far.
inline void sum_rises(const Embedding& embedding, Real* rises, Real* heights) {
    Index row = 0;
    for (const Index knots : embedding.curves) {
        Quad height{};
        for (const Index end = row + knots; row < end; ++row)
            set_quad(heights, row, height += quad_at(rises, row));
    }
}

// One row's e, before the scales. `tables.rises` must hold the heights.
inline void embed(const Embedding& embedding, Tables tables, const Real* cells, Real* e) {
    const Index curves = Index(embedding.curves.size());
    e = std::copy_n(cells, embedding.direct, e);
    cells += embedding.direct;
    for (Index c = 0; c < curves; tables.rises += quad * embedding.curves[c++]) {
        const Segment at(cells[curves + c], embedding.curves[c]);
        const Quad low = quad_at(tables.rises, at.knot), high = quad_at(tables.rises, at.knot + 1);
        set_quad(e, c, quad_at(tables.slopes, c) * cells[c] + low + (high - low) * at.along);
    }
    Index c = curves;
    for (const Index levels : embedding.categories) {
        set_quad(e, c, quad_at(tables.levels, level_of(cells[curves + c], levels)));
        tables.levels += quad * levels;
        ++c;
    }
}

inline void scale_row(const Real* e, const Real* scales, Index count, Real* x) {
    for (Index j = 0; j < count; j += lanes) store(x + j, load(e + j) * load(scales + j));
}

// The embedding's share of a training step. `offsets` are those of its arrays in the State.
class EmbeddingPasses {
public:
    EmbeddingPasses(const Architecture& architecture, State state, const Index* offsets, Index rows)
        : embedding_(*architecture.embedding), outputs_(architecture.sizes[0]), state_(state),
          offsets_(offsets),
          first_array_(Index(architecture.extras().size()) - 4 + 2 * architecture.depth()),
          cells_(arena_.matrix(rows, embedding_.inputs())), e_(arena_.matrix(rows, outputs_)),
          blame_(arena_.matrix(rows, outputs_)), sums_(arena_.take(offsets[4] - offsets[0])),
          heights_(arena_.take(offsets[3] - offsets[2])) {}

    // Where the backward pass leaves the slope of the loss in the first layer's inputs.
    Matrix blame() const { return blame_; }

    // To be called whenever the parameters have changed.
    void refresh() { sum_rises(embedding_, state_.values + offsets_[2], heights_); }

    void forward(const Array& inputs, Index sample, Index row, Real* x) {
        Tables tables = tables_in(state_.values + offsets_[0]);
        tables.rises = heights_;
        read_row(inputs, sample, cells_[row]);
        embed(embedding_, tables, cells_[row], e_[row]);
        scale_row(e_[row], tables.scales, outputs_, x);
    }

    template <class Update> void descend(const Slice& slice) {
        const Tables sums = tables_in(sums_);
        if (slice.first) std::fill_n(sums_, offsets_[4] - offsets_[0], Real(0));
        for (Index row = 0; row < slice.rows; ++row) add_gradient(row, sums);
        if (!slice.last) return;
        // A rise lifts its own knot and all those after it.
        Real* curve = sums.rises;
        for (const Index knots : embedding_.curves) {
            for (Index k = knots - 1; k > 0; --k) add_quad(curve, k - 1, quad_at(curve, k));
            curve += quad * knots;
        }
        for (Index array = 0; array < 4; ++array) {
            const Update update(slice.controls, slice.pace(first_array_ + array, false));
            for (Index at = offsets_[array]; at < offsets_[array + 1]; at += lanes)
                update(state_, at, load(state_.values + at), load(sums_ + at - offsets_[0]));
        }
        refresh();
    }

private:
    Tables tables_in(Real* block) const {
        const auto array = [&](int i) { return block + offsets_[i] - offsets_[0]; };
        return {array(0), array(1), array(2), array(3)};
    }

    void add_gradient(Index row, Tables sums) {
        Real* blame = blame_[row];
        const Real* scales = state_.values + offsets_[0];
        for (Index j = 0; j < outputs_; j += lanes) {
            store(sums.scales + j, fma(load(blame + j), load(e_[row] + j), load(sums.scales + j)));
            store(blame + j, load(blame + j) * load(scales + j));
        }
        blame += embedding_.direct;
        const Real* cells = cells_[row] + embedding_.direct;
        const Index curves = Index(embedding_.curves.size());
        for (Index c = 0; c < curves; sums.rises += quad * embedding_.curves[c++]) {
            const Segment at(cells[curves + c], embedding_.curves[c]);
            const Quad whole = quad_at(blame, c), upper = whole * at.along;
            add_quad(sums.slopes, c, whole * cells[c]);
            add_quad(sums.rises, at.knot, whole - upper);
            add_quad(sums.rises, at.knot + 1, upper);
        }
        Index c = curves;
        for (const Index levels : embedding_.categories) {
            add_quad(sums.levels, level_of(cells[curves + c], levels), quad_at(blame, c));
            sums.levels += quad * levels;
            ++c;
        }
    }

    const Embedding& embedding_;
    const Index outputs_;
    const State state_;
    const Index* const offsets_;
    const Index first_array_;
    Arena arena_;
    const Matrix cells_, e_, blame_;
    Real *const sums_, *const heights_;
};
