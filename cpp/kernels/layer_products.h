// Takes each of a dense layer's three products on the kernel that its plan names, and with operands
// of its precision. Each thread has one of these, for the kernels' scratch memory.
#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "interface.h"
#include "kernels/layers.h"
#include "kernels/matrix_unit.h"
#include "kernels/product.h"
#include "kernels/rounding.h"
#include "kernels/row_prefetch.h"
#include "kernels/single_output.h"
#include "kernels/skip_layers.h"
#include "kernels/skip_product.h"
#include "maths/optimizers.h"
#include "simd/bfloat16.h"
#include "simd/memory.h"
#include "simd/target.h"
#include "simd/vectors.h"
#include "train/plan.h"

BEGIN_KERNELS

// What a product over some rows of a layer's inputs would gain by skipping their zeros.
inline double gain_on_inputs(const Dense& layer, Matrix x, Index rows) {
    if (!layer.skips_inputs) return 0;
    return gain_from_skipping(x, rows, layer.inputs, layer.outputs, layer.bfloat16);
}

// The same for a product over its deltas.
inline double gain_on_deltas(const Dense& layer, Matrix deltas, Index rows) {
    if (!layer.skips_deltas) return 0;
    return gain_from_skipping(deltas, rows, layer.outputs, layer.inputs, layer.bfloat16);
}

class alignas(page) LayerProducts {
public:
    // No product has more than so many rows.
    LayerProducts(Arena& arena, const std::vector<Dense>& layers, Index rows) {
        Index units = 0;
        for (const Dense& layer : layers)
            units = std::max({units, layer.outputs, layer.sparse() ? 0 : layer.inputs});
        const Index depth = std::max(rows, round_up(units, 2 * lanes)); // Of any panel.
        panel_ = arena.take(depth * wide_panel);
        for (const Dense& layer : layers) {
            if (layer.amx() && !layer.bfloat16 && !amx_) amx_.emplace(arena, rows);
            if (layer.amx() && layer.bfloat16 && !bfloat16_amx_) bfloat16_amx_.emplace(arena, rows);
            if (!layer.amx() && layer.bfloat16 && !left_) {
                left_.emplace(arena, rows, units);
                pairs_ = arena.take<Pair>(elements_for<Pair>(depth) * wide_panel);
            }
            if ((layer.skips_inputs || layer.skips_deltas) && !skipping_)
                skipping_.emplace(arena, rows, units);
        }
    }

    // Comes before each slice, which brings new values to the same addresses.
    void forget() {
        if (amx_) amx_->forget();
        if (bfloat16_amx_) bfloat16_amx_->forget();
        if (left_) left_->forget();
        if (skipping_) skipping_->forget();
    }

    // Room for one panel of deltas, which `descend` leaves alone.
    Real* spare_panel() const { return panel_; }

    // (2) for some of the outputs.
    void forward(const Dense& layer, Span outputs, Real* values, Matrix x, Index rows, bool relu,
                 Matrix z, RowPrefetch& prefetch) {
        const Window inputs{x, rows, layer.inputs};
        if (layer.amx())
            return on_amx(layer, [&](auto& amx) {
                amx.forward(layer, outputs, values, inputs, relu, z, prefetch);
            });
        const bool skips = gain_on_inputs(layer, x, rows) * double(rows) > skip_tuning().copy;
        with_operands(layer, inputs, false, [&](auto left, auto* scratch) {
            if (skips)
                outputs = skipping_->forward(layer, outputs, values, left, rows, relu, z, prefetch);
            forward_tiles(layer, {0, layer.inputs}, outputs, values, left, rows, scratch, relu, z,
                          prefetch);
        });
    }

    // The share of z that comes from some of the inputs. It never skips zeros, or runs on AMX.
    void forward_share(const Dense& layer, Span inputs, Real* values, Matrix x, Index rows,
                       Matrix z) {
        const Window some{x.from_column(inputs.first), rows, inputs.count()};
        with_operands(layer, some, false, [&](auto left, auto* scratch) {
            RowPrefetch none;
            forward_tiles(layer, inputs, {0, layer.outputs}, values, left, rows, scratch, false, z,
                          none);
        });
    }

    // (4) for some of the inputs. finish(row, column, sum) supplies its last factor, and writes the
    // results to `below`.
    template <class Finish>
    void backward(const Dense& layer, Span inputs, Real* values, Matrix deltas, Index rows,
                  Matrix below, Finish finish) {
        if (layer.single_output())
            return backward_single(values + layer.weights, inputs, deltas, rows, finish);
        const Window all{deltas, rows, layer.outputs};
        if (layer.amx())
            return on_amx(
                layer, [&](auto& amx) { amx.backward(layer, inputs, values, all, below, finish); });
        const bool skips = gain_on_deltas(layer, deltas, rows) > 0;
        with_operands(layer, all, false, [&](auto left, auto* scratch) {
            if (skips)
                inputs = skipping_->backward(layer, inputs, values, left, rows, below, finish);
            backward_tiles(layer, inputs, values, left, rows, scratch, finish);
        });
    }

    // (5) and (6) for some inputs x and one panel of deltas, as `descend_panel` describes. AMX
    // fetches the `coming` deltas meanwhile.
    template <class Update>
    ALWAYS_INLINE double descend(const Dense& layer, Window x, Window deltas, Window coming,
                                 bool resume, bool distant, Descent<Update> descent) {
        if (layer.single_output())
            return sum_lanes(
                descend_single(x.matrix, x.columns, deltas.matrix, x.rows, resume, descent))[0];
        if (layer.amx())
            return on_amx(
                layer, [&](auto& amx) { return amx.descend(x, deltas, coming, resume, descent); });
        return with_operands(layer, x, true, [&](auto left, auto* scratch) ALWAYS_INLINE {
            return descend_panel(left, x.columns, panel_of(deltas, scratch), resume, distant,
                                 descent);
        });
    }

    // The same for a band of outputs, skipping the zeros of x. `descent` spans the whole State.
    template <class Update>
    double descend_skipping(const Dense& layer, Span inputs, Span outputs, Matrix x, Matrix deltas,
                            Index rows, bool resume, Descent<Update> descent) {
        const Window some{x.from_column(inputs.first), rows, inputs.count()};
        return with_operands(layer, some, true, [&](auto left, auto*) {
            return skipping_->descend(layer, inputs, outputs, left, deltas, rows, resume, descent);
        });
    }

private:
    // Returns work(left operand, room for a panel of the right one), both of Real or both of Pair.
    template <class Work>
    ALWAYS_INLINE std::invoke_result_t<Work, Matrix, Real*>
    with_operands(const Dense& layer, Window left, bool transposed, Work work) {
        if constexpr (has_bfloat16) {
            if (layer.bfloat16) {
                // Other values now lie at the address by which their zeros were remembered.
                if (left_->renew(left, transposed) && skipping_) skipping_->forget();
                return work(left_->pairs(), pairs_);
            }
        }
        return work(left.matrix, panel_);
    }

    template <class Work>
    ALWAYS_INLINE std::invoke_result_t<Work, AmxLayers<3>&> on_amx(const Dense& layer, Work work) {
        return layer.bfloat16 ? work(*bfloat16_amx_) : work(*amx_);
    }

    Real* panel_;
    Pair* pairs_ = nullptr;
    // Each of these exists only if some layer needs it.
    std::optional<RoundedLeft> left_;
    std::optional<SkippingLayers> skipping_;
    std::optional<AmxLayers<3>> amx_;
    std::optional<AmxLayers<1>> bfloat16_amx_;
};

END_KERNELS
