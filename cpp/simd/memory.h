// Aligned scratch memory, and views of it and of the caller's arrays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "interface.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "threads/system.h"

BEGIN_KERNELS

constexpr Index cache_line = 64 / sizeof(Real);

// Rows that are padded to whole vectors.
template <class Element> struct MatrixOf {
    Element* data = nullptr;
    Index stride = 0;

    Element* operator[](Index row) const { return data + row * stride; }
    MatrixOf from(Index row) const { return {(*this)[row], stride}; }
    MatrixOf from_column(Index column) const { return {data + column, stride}; }
};

using Matrix = MatrixOf<Real>;

// A matrix that reads as zeros beyond its last row and its last vector.
struct Window {
    Matrix matrix;
    Index rows, columns;

    Window from(Index row, Index column) const {
        return {matrix.from(row).from_column(column), rows - row, columns - column};
    }

    ALWAYS_INLINE Vec operator()(Index row, Index column) const {
        return row < rows && column < columns ? load(matrix[row] + column) : Vec{};
    }
};

// Calls work.operator()<Rows>(first row) for all the rows. A short loop over one row spends as long
// on its branches as on its work, so four rows share one.
template <class Work> ALWAYS_INLINE inline void by_fours(Index rows, Work work) {
    Index row = 0;
    for (; row + 4 <= rows; row += 4) work.template operator()<4>(row);
    for (; row < rows; ++row) work.template operator()<1>(row);
}

// Calls work(row, column) for each vector of a matrix of that size.
template <class Work> ALWAYS_INLINE inline void each_vector(Index rows, Index columns, Work work) {
    by_fours(rows, [=]<int Rows>(Index row) ALWAYS_INLINE {
        for (Index j = 0; j < columns; j += lanes) {
#pragma GCC unroll 4
            for (int i = 0; i < Rows; ++i) work(row + i, j);
        }
    });
}

// Neighbouring units of a layer.
struct Span {
    Index first, end;

    Index count() const { return end - first; }
};

// An odd number of cache lines, so that the rows of a column fall in different cache sets.
inline Index stride_for(Index columns) {
    return (round_up(columns, cache_line) / cache_line | 1) * cache_line;
}

// A core's prefetcher reads on to the end of a page. If another core writes there, the two keep
// taking the lines from each other, so what a thread writes has whole pages to itself.
#if defined(__SANITIZE_ADDRESS__)
constexpr Index page = 64; // Slack would hide an overrun.
#else
constexpr Index page = 4096;
#endif

// Owns blocks of memory. Each is aligned to a cache line, and shares no page with another.
class Arena {
public:
    enum class Contents { zeros, any };

    Arena() = default;
    explicit Arena(Contents contents) : contents_(contents) {}

    template <class Element = Real> Element* take(Index count) {
        // Blocks that all began a page would crowd into the same cache sets.
        const Index start = end_ % page;
        end_ = start + round_up(count * sizeof(Element), 64);
        // calloc leaves large blocks untouched, so pages that are never used cost nothing.
        const Index bytes = round_up(end_, page) + page;
        std::unique_ptr<void, Free> block(contents_ == Contents::zeros ? std::calloc(bytes, 1)
                                                                       : std::malloc(bytes));
        if (!block) throw std::bad_alloc();
        const auto address = round_up(reinterpret_cast<std::intptr_t>(block.get()), page);
        // As NumPy does. A wide layer otherwise waits on page faults and the TLB.
        if (end_ >= 2 << 20) prefer_huge_pages(reinterpret_cast<void*>(address), end_);
        blocks_.push_back(std::move(block));
        return reinterpret_cast<Element*>(address + start);
    }

    Matrix matrix(Index rows, Index columns) {
        return {take(rows * stride_for(columns)), stride_for(columns)};
    }

private:
    struct Free {
        void operator()(void* block) const { std::free(block); }
    };
    std::vector<std::unique_ptr<void, Free>> blocks_;
    Contents contents_ = Contents::zeros;
    Index end_ = 0; // Of the last block, in bytes from its first page.
};

inline Real* element(const Array& array, Index row, Index column) {
    return static_cast<Real*>(array.data) + row * array.row_step + column * array.column_step;
}

// Copies the caller's rows pick(0), pick(1)... into padded ones, whose padding must be finite.
template <int Rows, class Pick>
ALWAYS_INLINE inline void read_together(const Array& array, Pick pick, Matrix to) {
    const Real* from[Rows];
    const auto each = [](auto work) ALWAYS_INLINE {
#pragma GCC unroll 4
        for (int i = 0; i < Rows; ++i) work(i);
    };
    each([&](int i) ALWAYS_INLINE { from[i] = element(array, pick(i), 0); });
    const Index count = array.columns, step = array.column_step;
    if (step == 1 && count >= lanes) {
        const auto copy = [&](Index j) ALWAYS_INLINE {
            each([&](int i) ALWAYS_INLINE { store(to[i] + j, load(from[i] + j)); });
        };
        for (Index j = 0; j + lanes < count; j += lanes) copy(j);
        copy(count - lanes);
    } else if (count == 1) {
        // A whole vector can be read back at once; a lone element stalls.
        each([&](int i) ALWAYS_INLINE { store(to[i], Vec{*from[i]}); });
    } else {
        for (Index j = 0; j < count; ++j)
            each([&](int i) ALWAYS_INLINE { to[i][j] = from[i][j * step]; });
    }
}

ALWAYS_INLINE inline void read_row(const Array& array, Index row, Real* to) {
    read_together<1>(array, [=](int) ALWAYS_INLINE { return row; }, {to, 0});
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

// Into the second-level cache only.
ALWAYS_INLINE inline void prefetch_far(const Real* at) { __builtin_prefetch(at, 0, 2); }

// Also takes the line from any other core that holds it, or a burst of stores would each wait for
// that. The builtin asks only to read on x86. Its processors before Broadwell ignore PREFETCHW.
ALWAYS_INLINE inline void prefetch_to_write(const Real* at) {
#if defined(HAS_FMA) && defined(__clang__) // Clang 14 cannot print an address operand.
    asm("prefetchw (%0)" ::"r"(at));
#elif defined(HAS_FMA)
    asm("prefetchw %a0" ::"p"(at));
#else
    __builtin_prefetch(at, 1);
#endif
}

// Reads whole vectors, so any padding counts too.
inline bool finite(Matrix values, Index rows, Index columns) {
    Integers broken{};
    each_vector(rows, columns, [&](Index row, Index j) ALWAYS_INLINE {
        broken |= load(values[row] + j) * 0 != 0;
    });
    return sum_lanes(broken ? splat(1) : Vec{})[0] == 0;
}

END_KERNELS
