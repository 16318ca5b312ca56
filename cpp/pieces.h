// Cuts the weights into pieces, each of which one thread updates.

constexpr Index most_inputs_a_piece = 288;

// One panel's weights from inputs `first` to `first + count`. If those are the first inputs, the
// panel's biases go with them.
struct Piece {
    Index layer, column, width, first, count;
    int side = 0;           // Which thread of a pair updates it; see pair.h.
    bool backwards = false; // Its gradient sums the rows from last to first; see relay.h.

    // The rows in the order in which its gradient sums them.
    Matrix in_order(Matrix matrix, Index rows) const {
        return backwards && rows > 0 ? Matrix{matrix[rows - 1], -matrix.stride} : matrix;
    }
};

// Of one layer, side 1 has the weights that are from this input on, and also from this output on.
struct Corner {
    Index input, output;

    bool tears_a_band(const Dense& layer) const {
        return input % band_width && input < std::min(layer.inputs, in_bands(layer.inputs));
    }
};

// Leaves every layer to side 0.
inline std::vector<Corner> no_corners(const std::vector<Dense>& layers) {
    std::vector<Corner> corners;
    for (const Dense& layer : layers) corners.push_back({layer.inputs, 0});
    return corners;
}

// Pieces do not depend on the threads, so neither does the sum of their penalties. Neighbours read
// the same inputs, few enough to stay in the second-level cache.
inline std::vector<Piece> cut_into_pieces(const std::vector<Dense>& layers, bool sparse,
                                          const std::vector<Corner>& corners) {
    std::vector<Piece> pieces;
    const auto cut = [&](Index l, Span inputs) {
        if (inputs.count() == 0) return;
        const bool whole = (sparse && l == 0) || layers[l].lone;
        // A run is whole tiles, and starts with a whole vector of x.
        const Index grain =
            layers[l].amx ? panel_width : std::lcm(tile_rows(layers[l].width(0)), lanes);
        const Index runs = whole ? 1 : (inputs.count() - 1) / most_inputs_a_piece + 1;
        const Index count = round_up(inputs.count(), runs * grain) / runs;
        for (Index first = inputs.first; first < inputs.end; first += count)
            for (Index column = 0; column < layers[l].outputs; column += layers[l].panel)
                pieces.push_back({l, column, layers[l].width(column), first,
                                  std::min(count, inputs.end - first),
                                  first >= corners[l].input && column >= corners[l].output});
    };
    for (Index l = 0; l < Index(layers.size()); ++l) {
        cut(l, {0, corners[l].input});
        cut(l, {corners[l].input, layers[l].inputs});
    }
    return pieces;
}

// Moves a piece out of, or into, the caller's (outputs, inputs) array. `panel` starts at the piece.
inline void pack_piece(const Array& weights, const Piece& piece, Real* panel) {
    const Index width = piece.width, end = piece.first + piece.count;
    const Index outputs = weights.rows - piece.column;
    Index k = piece.first;
    // The two contiguous layouts go by whole vectors. The last loop takes whatever is left.
    if (weights.row_step == 1 && outputs >= width) {
        for (; k < end; ++k, panel += width) {
            const Real* from = element(weights, piece.column, k);
            for (Index j = 0; j < width; j += lanes) store(panel + j, load(from + j));
        }
    } else if (weights.column_step == 1) {
        for (; k + lanes <= end; k += lanes, panel += lanes * width)
            transpose_strip({element(weights, piece.column, k), weights.row_step}, outputs,
                            2 * cache_line, {panel, width});
    }
    for (; k < end; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store(panel, load_some(element(weights, j, k), weights.row_step, weights.rows - j));
}

inline void unpack_piece(const Real* panel, const Array& weights, const Piece& piece) {
    const Index width = piece.width;
    for (Index k = piece.first; k < piece.first + piece.count; ++k)
        for (Index j = piece.column; j < piece.column + width; j += lanes, panel += lanes)
            store_some(element(weights, j, k), weights.row_step, weights.rows - j, load(panel));
}
