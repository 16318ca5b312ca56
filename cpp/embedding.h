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
        // In this order not even a NaN can lead out of the table. A scalar would get a branch,
        // which a column with many zeros defeats.
        const Real place = at_most(at_least(Vec{}, splat(position)), splat(1))[0] * Real(knots - 1);
        knot = std::min(Index(place), knots - 2);
        along = place - Real(knot);
    }
};

ALWAYS_INLINE inline Index level_of(Real code, Index levels) {
    return code > 0 && code < Real(levels) ? std::min(Index(code), levels - 1) : 0;
}

// Calls use(row, quad of e, row of the levels' table) for each categorical cell. `cells` starts
// after the direct inputs.
template <class Use>
ALWAYS_INLINE inline void each_level(const Embedding& embedding, Matrix cells, Index rows,
                                     Use use) {
    const Index curves = Index(embedding.curves.size());
    for (Index row = 0; row < rows; ++row) {
        Index c = curves, first = 0;
        for (const Index levels : embedding.categories) {
            use(row, c, first + level_of(cells[row][curves + c], levels));
            first += levels;
            ++c;
        }
    }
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

// Some rows of e, before the scales. `tables.rises` must hold the heights. A curve serves all
// the rows at once, while it is in the first-level cache.
inline void embed(const Embedding& embedding, Tables tables, Matrix cells, Index rows, Matrix e) {
    for (Index row = 0; row < rows; ++row) std::copy_n(cells[row], embedding.direct, e[row]);
    cells = cells.from_column(embedding.direct);
    e = e.from_column(embedding.direct);
    const Index curves = Index(embedding.curves.size());
    Index c = 0;
    for (const Index knots : embedding.curves) {
        const Quad slope = quad_at(tables.slopes, c);
        for (Index row = 0; row < rows; ++row) {
            const Segment at(cells[row][curves + c], knots);
            const Quad low = quad_at(tables.rises, at.knot);
            const Quad high = quad_at(tables.rises, at.knot + 1);
            set_quad(e[row], c, slope * cells[row][c] + low + (high - low) * at.along);
        }
        tables.rises += quad * knots;
        ++c;
    }
    each_level(embedding, cells, rows, [=](Index row, Index column, Index level) ALWAYS_INLINE {
        set_quad(e[row], column, quad_at(tables.levels, level));
    });
}

inline void scale_rows(Matrix e, Index rows, Index columns, const Real* scales, Matrix x) {
    each_vector(rows, columns, [=](Index row, Index j) ALWAYS_INLINE {
        store(x[row] + j, load(e[row] + j) * load(scales + j));
    });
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

    // For the slice's rows from `first` on.
    void forward(const Array& inputs, Picks picks, Index first, Matrix x) {
        Tables tables = tables_in(state_.values + offsets_[0]);
        tables.rises = heights_;
        read_rows(inputs, picks, cells_.from(first));
        embed(embedding_, tables, cells_.from(first), picks.count, e_.from(first));
        scale_rows(e_.from(first), picks.count, outputs_, tables.scales, x.from(first));
    }

    template <class Update> void descend(const Slice& slice) {
        const Tables sums = tables_in(sums_);
        if (slice.first) std::fill_n(sums_, offsets_[4] - offsets_[0], Real(0));
        add_gradient(slice.rows, sums);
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

    void add_gradient(Index rows, Tables sums) {
        const Matrix e = e_, cells = cells_.from_column(embedding_.direct);
        Matrix blame = blame_;
        const Real* scales = state_.values + offsets_[0];
        each_vector(rows, outputs_, [=](Index row, Index j) ALWAYS_INLINE {
            const Vec own = load(blame[row] + j);
            store(sums.scales + j, fma(own, load(e[row] + j), load(sums.scales + j)));
            store(blame[row] + j, own * load(scales + j));
        });
        blame = blame.from_column(embedding_.direct);
        const Index curves = Index(embedding_.curves.size());
        Index c = 0;
        for (const Index knots : embedding_.curves) {
            Quad slope = quad_at(sums.slopes, c);
            for (Index row = 0; row < rows; ++row) {
                const Segment at(cells[row][curves + c], knots);
                const Quad whole = quad_at(blame[row], c), upper = whole * at.along;
                slope += whole * cells[row][c];
                add_quad(sums.rises, at.knot, whole - upper);
                add_quad(sums.rises, at.knot + 1, upper);
            }
            set_quad(sums.slopes, c++, slope);
            sums.rises += quad * knots;
        }
        each_level(embedding_, cells, rows,
                   [=](Index row, Index column, Index level) ALWAYS_INLINE {
                       add_quad(sums.levels, level, quad_at(blame[row], column));
                   });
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
