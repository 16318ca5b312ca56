// Aligned scratch memory, and views of it and of the caller's arrays.

constexpr Index cache_line = 64 / sizeof(Real);

// Rows that are padded to whole vectors.
struct Matrix {
    Real* data = nullptr;
    Index stride = 0;

    Real* operator[](Index row) const { return data + row * stride; }
    Matrix from(Index row) const { return {(*this)[row], stride}; }
    Matrix from_column(Index column) const { return {data + column, stride}; }
};

// Neighbouring units of a layer.
struct Span {
    Index first, end;

    Index count() const { return end - first; }
};

// An odd number of cache lines, so that the rows of a column fall in different cache sets.
inline Index stride_for(Index columns) {
    return (round_up(columns, cache_line) / cache_line | 1) * cache_line;
}

// Owns zeroed, aligned blocks.
class Arena {
public:
    Real* take(Index count) {
        // calloc leaves large blocks untouched, so pages that are never used cost nothing.
        std::unique_ptr<void, Free> block(std::calloc(count * sizeof(Real) + 64, 1));
        if (!block) throw std::bad_alloc();
        const auto address = reinterpret_cast<std::uintptr_t>(block.get());
#if defined(MADV_HUGEPAGE)
        // As NumPy does. A wide layer otherwise waits on page faults and the TLB.
        if (count * sizeof(Real) >= 2 << 20)
            madvise(reinterpret_cast<void*>(address / 4096 * 4096), count * sizeof(Real),
                    MADV_HUGEPAGE);
#endif
        blocks_.push_back(std::move(block));
        return reinterpret_cast<Real*>((address + 63) / 64 * 64);
    }

    Matrix matrix(Index rows, Index columns) {
        return {take(rows * stride_for(columns)), stride_for(columns)};
    }

private:
    struct Free {
        void operator()(void* block) const { std::free(block); }
    };
    std::vector<std::unique_ptr<void, Free>> blocks_;
};

inline Real* element(const Array& array, Index row, Index column) {
    return static_cast<Real*>(array.data) + row * array.row_step + column * array.column_step;
}

// Copies one of the caller's rows into a padded one, whose padding must already be finite.
ALWAYS_INLINE inline void read_row(const Array& array, Index row, Real* to) {
    const Real* from = element(array, row, 0);
    const Index count = array.columns, step = array.column_step;
    if (step == 1 && count >= lanes) {
        for (Index j = 0; j + lanes < count; j += lanes) store(to + j, load(from + j));
        store(to + count - lanes, load(from + count - lanes));
    } else if (count == 1) {
        store(to, Vec{*from}); // A whole vector can be read back at once; a lone element stalls.
    } else {
        for (Index j = 0; j < count; ++j) to[j] = from[j * step];
    }
}

inline void write_row(const Real* from, const Array& array, Index row) {
    for (Index j = 0; j < array.columns; j += lanes)
        store_some(element(array, row, j), array.column_step, array.columns - j, load(from + j));
}

// Shuffled rows come from main memory; the hardware prefetcher takes over within a long one.
// GCC drops a call to a function that only prefetches, so all such functions are inlined by force.
ALWAYS_INLINE inline void prefetch_row(const Array& array, Index row) {
    const char* start = reinterpret_cast<const char*>(element(array, row, 0));
    if (array.column_step != 1) return;
    const Index bytes = std::min<Index>(array.columns * sizeof(Real), 512);
    for (Index byte = 0; byte < bytes; byte += 64) __builtin_prefetch(start + byte);
    __builtin_prefetch(start + bytes - 1);
}

// Takes a cache line from the other cores that hold it, by writing a value back in its place. A
// prefetch leaves them their copies, and a burst of stores that must each wait for that stalls.
ALWAYS_INLINE inline void claim_line(volatile Real* at) { *at = *at; }

// Reads whole vectors, so any padding counts too.
inline bool finite(const Real* values, Index count) {
    Integers broken{};
    for (Index j = 0; j < count; j += lanes) broken |= load(values + j) * 0 != 0;
    return sum_lanes(broken ? splat(1) : Vec{})[0] == 0;
}
