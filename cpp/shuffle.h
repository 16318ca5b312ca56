// The Fisher-Yates shuffle, draw for draw as NumPy's RandomState does it. A draw is masked to the
// bits of the place being filled, and rejected if it lies beyond that place.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "interface.h"

namespace deltaprop {

// Fills the order from its end, as far as the draws go. Needs count < size <= 2^32. Returns the
// number of places that are left.
inline Index shuffle_some(std::int64_t* order, Index size, const std::uint32_t* draws,
                          Index count) {
    // A block of draws is sifted without a branch, which would often be mispredicted. Its swaps
    // come after, so that their cache misses overlap.
    constexpr Index block = 256;
    Index picks[block];
    while (count > 0) {
        const Index places = Index(std::bit_ceil(std::uint64_t(size)));
        const Index used = std::min({count, block, size - places / 2}); // All under one mask.
        Index accepted = 0;
        for (Index i = 0; i < used; ++i) {
            const Index pick = picks[accepted] = draws[i] & (places - 1);
            accepted += accepted < size - pick;
        }
        for (Index i = 0; i < accepted; ++i) std::swap(order[--size], order[picks[i]]);
        draws += used;
        count -= used;
    }
    return size;
}

} // namespace deltaprop
