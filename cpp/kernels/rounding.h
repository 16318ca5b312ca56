// Rounds the operands of a bfloat16 layer's products, and lays them out as pairs for the tile.
//
// The rounded copies last no longer than a slice. All that is kept stays in float32.
#pragma once

#include <algorithm>
#include <utility>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/packing.h"
#include "simd/bfloat16.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

// One thread's left operand. Neighbouring panels have the same one, so it keeps the last.
class RoundedLeft {
public:
    // No operand has more than so many rows and columns.
    RoundedLeft(Arena& arena, Index rows, Index columns)
        : room_(arena.take<Pair>(
              std::max(rows * stride_for(elements_for<Pair>(columns)),
                       elements_for<Pair>(rows) * stride_for(most_inputs_a_piece)))) {}

    // The operands' values have changed.
    void forget() { held_ = {}; }

    MatrixOf<Pair> pairs() const { return {room_, stride_}; }

    // Rounds `from`, whose depth runs down its rows if it is `transposed`. Returns false if that is
    // already done. Within a slice, one address is always read with one shape.
    bool renew(const Window from, bool transposed) {
        const Source source{from.matrix.data, transposed};
        if (std::exchange(held_, source) == source) return false;
        stride_ = stride_for(transposed ? from.columns : elements_for<Pair>(from.columns));
        const MatrixOf<Pair> to = pairs();
        if (transposed) pair_rows(from, to);
        else
            for (Index row = 0; row < from.rows; ++row)
                for (Index k = 0; k < from.columns; k += 2 * lanes)
                    store(to[row] + k / 2,
                          load_along<Pair>(from.matrix[row] + k, from.columns - k));
        return true;
    }

private:
    using Source = std::pair<const Real*, bool>;
    Pair* room_ = nullptr;
    Index stride_ = 0;
    Source held_;
};

END_KERNELS
