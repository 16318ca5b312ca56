// The one place that decides how a network is trained. `choose_plan` is a pure function.
//
// The sharings online, halves and parts add in orders of their own, so the number of threads has no
// say in choosing them. It chooses only between rows and units, which give the same bits.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <vector>

#include "interface.h"

namespace deltaprop {

struct Hardware {
    Index lanes, panel, wide_panel, band; // Widths, in elements. See kernels/.
    double least_zeros;                   // The share from which skipping them is faster.
    bool amx;
    int threads = 1;
};

struct Workload {
    Index batch;
    bool updates; // If not, only the gradient is wanted.
    bool sparse;
    double input_zeros; // Their share of a dense input.
    bool input_dropout, hidden_dropout;
};

// How threads share a step. Each has a file here; rows and units are in shared_step.h.
enum class Sharing { online, halves, parts, rows, units };

enum class Kernel { tiles, single_output, sparse, amx };

struct LayerPlan {
    Index inputs, outputs;
    Kernel kernel;
    Index panel; // The width of its weights' panels: a power of two. The last may be narrower.
    // Whether its products may skip zeros. They do where a sample of the batch shows enough.
    bool skips_inputs = false, skips_deltas = false;
    bool bfloat16 = false; // Whether the operands of its products are rounded.

    bool operator==(const LayerPlan&) const = default;
};

struct Plan {
    Sharing sharing = Sharing::rows;
    std::vector<LayerPlan> layers;
    // A large batch goes through in slices that stay in cache. Their sums carry on from one to the
    // next, so the size of a slice changes no bit of the gradient.
    Index slice_rows = 0;
    Index boundary = 0; // For halves: the first unit of the second.
    Index parts = 1;

    bool uses_amx() const {
        const auto amx = [](const LayerPlan& layer) { return layer.kernel == Kernel::amx; };
        return std::any_of(layers.begin(), layers.end(), amx);
    }

    bool operator==(const Plan&) const = default;
};

// A network with more parameters than this is read from beyond a core's own caches.
constexpr Index cached_parameters = 1 << 19;
// Fewer rows do not repay the copying of a block, nor less depth the setting up of a row.
constexpr Index least_rows_to_skip = 16, least_depth_to_skip = 32;
// A slice is whole blocks of AMX's 32 rows.
constexpr Index most_rows_a_part = 144, least_rows_a_slice = 288, rows_a_thread = 96;

// Such an output layer takes its forward pass by rows, even where the others go by units.
inline bool too_narrow_to_share(const LayerPlan& layer, int threads, Index panel) {
    return layer.outputs < 2 * threads * panel;
}

class Planner {
public:
    Planner(const Architecture& net, const Workload& work, const Hardware& hardware)
        : net_(net), work_(work), hardware_(hardware) {
        for (Index l = 0; l < net.depth(); ++l) {
            plan_.layers.push_back({net.sizes[l], net.sizes[l + 1], kernel(l), hardware.panel});
            plan_.layers[l].bfloat16 = net.in_bfloat16(l);
        }
    }

    Plan plan(std::optional<Sharing> forced) {
        if (work_.sparse && net_.in_bfloat16(0))
            throw std::invalid_argument("a sparse layer cannot run in bfloat16");
        if (forced && !allows(*forced)) throw std::invalid_argument("that plan does not apply");
        const auto chosen = [&](Sharing sharing, bool pays) {
            return forced ? forced == sharing : pays && allows(sharing);
        };
        // Beyond this size, a step of one row is long enough for the tiles and for threads.
        if (chosen(Sharing::online, parameters() <= 1 << 17)) plan_.sharing = Sharing::online;
        else if (chosen(Sharing::halves, halves_pay())) plan_.sharing = Sharing::halves;
        else if (chosen(Sharing::parts, useful_parts() > 1)) plan_.sharing = Sharing::parts;
        if (plan_.sharing == Sharing::halves) plan_.boundary = boundary();
        if (plan_.sharing == Sharing::parts) plan_.parts = std::max<Index>(useful_parts(), 2);
        plan_.slice_rows = std::min(work_.batch, slice_rows());
        for (Index l = 0; l < net_.depth() && plan_.sharing != Sharing::online; ++l) tune_tiles(l);
        if (plan_.sharing == Sharing::rows && chosen(Sharing::units, units_pay()))
            plan_.sharing = Sharing::units;
        return plan_;
    }

private:
    Kernel kernel(Index l) const {
        const Index inputs = net_.sizes[l], outputs = net_.sizes[l + 1];
        if (net_.in_bfloat16(l)) return hardware_.amx ? Kernel::amx : Kernel::tiles;
        if (l == 0 && work_.sparse) return Kernel::sparse;
        if (l > 0 && l + 1 == net_.depth() && outputs == 1) return Kernel::single_output;
        // Anything smaller does not repay the splitting into digits, or the padding to whole
        // blocks.
        const bool wide = std::min(inputs, outputs) >= 128 && inputs * outputs >= 50'000;
        return hardware_.amx && wide && work_.batch >= 64 ? Kernel::amx : Kernel::tiles;
    }

    bool allows(Sharing sharing) const {
        const bool plain = !work_.sparse && !net_.embedding && !plan_.uses_amx();
        const bool drops = work_.input_dropout || work_.hidden_dropout;
        switch (sharing) {
        case Sharing::online:
            return plain && work_.batch == 1 && work_.updates && !drops &&
                   net_.bfloat16_layers.empty();
        case Sharing::halves:
            return plain && net_.depth() > 1 && work_.batch <= least_rows_a_slice &&
                   net_.sizes[1] > hardware_.panel;
        case Sharing::parts: return plain;
        case Sharing::units: return !net_.embedding;
        default: return true;
        }
    }

    Index columns(const LayerPlan& layer) const {
        return layer.kernel == Kernel::single_output ? 1 : round_up(layer.outputs, hardware_.lanes);
    }

    // From that layer on, with their padding.
    Index parameters(std::size_t first = 0) const {
        Index count = 0;
        for (std::size_t l = first; l < plan_.layers.size(); ++l)
            count += (plan_.layers[l].inputs + 1) * columns(plan_.layers[l]);
        return count;
    }

    Index boundary() const {
        const Index units = round_up(net_.sizes[1], hardware_.lanes), panel = hardware_.panel;
        return (units + panel) / (2 * panel) * panel;
    }

    bool halves_pay() const {
        // An update costs about as much as eight rows. A longer step can afford to move weights.
        const Index all = parameters(), work = all * (work_.batch + 8);
        if (net_.depth() < 2 || work < (1 << 17) || work > (1 << 20)) return false;
        const Index sent = work_.batch * round_up(net_.sizes[2], hardware_.lanes);
        const Index units = round_up(net_.sizes[1], hardware_.lanes);
        const bool even = 5 * std::max(boundary(), units - boundary()) <= 3 * units;
        return even && 8 * parameters(2) <= all && 2 * sent <= all;
    }

    // As many as leave the gradients smaller than the rows' values.
    Index useful_parts() const {
        const Index units = std::reduce(net_.sizes.begin(), net_.sizes.end());
        const Index parts =
            std::min({Index(8), work_.batch / 64, work_.batch * units / parameters()});
        return parameters() > cached_parameters ? 1 : Index(std::bit_floor(std::size_t(parts)));
    }

    Index slice_rows() const {
        if (plan_.sharing == Sharing::parts) return plan_.parts * most_rows_a_part;
        // Each slice fetches every weight, so a large network takes more rows at a time.
        const Index rows = std::max(least_rows_a_slice, rows_a_thread * hardware_.threads) *
                           (parameters() > cached_parameters ? 2 : 1);
        // The cap bounds the memory on AMX, where each thread keeps the digits of a whole slice.
        return plan_.uses_amx() ? std::min(rows, 4 * least_rows_a_slice) : rows;
    }

    void tune_tiles(Index l) {
        LayerPlan& layer = plan_.layers[l];
        if (layer.kernel != Kernel::tiles) return;
        // No panel may cross the boundary.
        if (l > 0 || plan_.boundary % hardware_.wide_panel == 0) layer.panel = hardware_.wide_panel;
        if (plan_.boundary || work_.batch < least_rows_to_skip) return;
        const auto suits = [&](Index depth, Index units) {
            return depth >= least_depth_to_skip &&
                   round_up(units, hardware_.lanes) >= hardware_.band;
        };
        const auto leaves_zeros = [&](Index hidden) {
            return work_.hidden_dropout || net_.activations[hidden].function == Function::relu;
        };
        const bool zeros = l > 0 ? leaves_zeros(l - 1)
                                 : work_.input_dropout || work_.input_zeros > hardware_.least_zeros;
        layer.skips_inputs = zeros && suits(layer.inputs, layer.outputs);
        layer.skips_deltas = (l > 0 || net_.embedding) && l + 1 < net_.depth() && leaves_zeros(l) &&
                             suits(layer.outputs, layer.inputs);
    }

    // Whether going by units moves less between the cores, and keeps the threads about as busy.
    bool units_pay() const {
        const int threads = hardware_.threads;
        Index weights = 0, units = 0, padded = 0; // With the weights that idle threads could take.
        for (const LayerPlan& layer : plan_.layers) {
            const bool by_rows = &layer == &plan_.layers.back() &&
                                 too_narrow_to_share(layer, threads, hardware_.panel);
            weights += layer.inputs * columns(layer);
            units += layer.inputs;
            padded += layer.inputs * round_up(columns(layer), by_rows ? 1 : threads * layer.panel);
        }
        // Fewer weights stay in every core's own cache, and then waiting after each layer costs
        // more. On AMX every thread would also have to split them all into digits.
        const bool large = weights > cached_parameters / 2 || plan_.uses_amx();
        return threads > 1 && large && plan_.slice_rows * units <= 2 * weights &&
               4 * padded <= 5 * weights;
    }

    const Architecture& net_;
    const Workload& work_;
    const Hardware& hardware_;
    Plan plan_;
};

// Tests may force a way of sharing, wherever it can work at all.
inline Plan choose_plan(const Architecture& architecture, const Workload& workload,
                        const Hardware& hardware, std::optional<Sharing> forced = {}) {
    return Planner(architecture, workload, hardware).plan(forced);
}

} // namespace deltaprop
