// What the bindings hand to the kernels. Nothing here depends on the dtype or the instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

namespace deltaprop {

using Index = std::ptrdiff_t;

constexpr Index round_up(Index value, Index unit) { return (value + unit - 1) / unit * unit; }

enum class Function { linear, relu, leaky_relu, sigmoid, tanh, gelu, silu, exp, softmax };

enum class Loss {
    squared_error,
    absolute_error,
    huber,
    quantile,
    poisson,
    tweedie,
    binary_cross_entropy,
    cross_entropy
};

struct Activation {
    Function function;
    double leak;
};

// See maths/embedding.py.
struct Embedding {
    static constexpr Index width = 4;

    Index direct;
    std::vector<Index> curves, categories; // The knots of each curve; the levels of each table.

    Index inputs() const { return direct + Index(2 * curves.size() + categories.size()); }
    Index outputs() const { return direct + width * Index(curves.size() + categories.size()); }
};

struct Shape {
    Index rows, columns;
};

struct Architecture {
    std::vector<Index> sizes;
    std::vector<Activation> activations; // One a layer; the last is the output function.
    Loss loss;
    double loss_parameter;    // Huber's threshold, the quantile, or Tweedie's power.
    double probability_floor; // The loss counts no probability as nearer than this to 0 or 1.

    std::optional<Embedding> embedding; // With one, the hidden units also have blends.
    std::vector<Index> bfloat16_layers; // Those whose operands are rounded in training.

    Index depth() const { return Index(activations.size()); }
    Index inputs() const { return embedding ? embedding->inputs() : sizes[0]; }

    bool in_bfloat16(Index layer) const {
        return std::count(bfloat16_layers.begin(), bfloat16_layers.end(), layer) > 0;
    }

    // The parameter arrays after the biases: each hidden layer's blends, then the embedding's four.
    std::vector<Shape> extras() const {
        std::vector<Shape> shapes;
        if (!embedding) return shapes;
        const auto total = [](const auto& rows) { return std::reduce(rows.begin(), rows.end()); };
        for (Index l = 1; l < depth(); ++l) shapes.push_back({1, sizes[l]});
        shapes.push_back({1, sizes[0]});
        for (const Index rows : {Index(embedding->curves.size()), total(embedding->curves),
                                 total(embedding->categories)})
            shapes.push_back({rows, Embedding::width});
        return shapes;
    }
};

// A borrowed matrix of the engine's dtype. A vector is one row. Steps count elements.
struct Array {
    void* data = nullptr;
    Index rows = 0, columns = 0, row_step = 0, column_step = 0;
};

// Every layer's weights as (outputs, inputs), every layer's biases, then any extras, which are
// contiguous.
using Arrays = std::vector<Array>;

// Dense rows or, where `starts` is set, the values of compressed sparse rows.
struct Inputs {
    Index rows = 0;
    Array values;
    const std::int64_t* starts = nullptr;
    const std::int32_t* columns = nullptr;

    bool sparse() const { return starts != nullptr; }
};

struct Samples {
    Inputs inputs;
    Array targets;
    const std::int32_t* labels = nullptr; // In place of one-hot targets.
    const double* weights = nullptr;
};

// The samples to train on, `rows` of them for each epoch. No batch spans two epochs.
struct Order {
    const std::int64_t* samples; // Null for the rows as they stand.
    Index rows, epochs = 1;
};

// A number for each step. A stride of 0 repeats one value.
struct PerStep {
    const double* values = nullptr;
    Index stride = 0;

    double operator[](Index step) const { return values[step * stride]; }
};

enum class Rule { plain, momentum, nesterov, adam };

struct Controls {
    Rule rule;
    double beta1, beta2, epsilon; // beta1 is SGD's momentum.
    double l2;
    PerStep rate, decay, input_dropout, hidden_dropout;
    std::vector<double> rate_factors, decay_factors; // One for each parameter array.
    std::uint32_t seed;
    Index first_place; // Of the order within its epoch, for the dropout masks.
};

// Where each step's mean loss and penalty go. They are taken before its update.
struct Losses {
    double *data, *penalty;
};

// See maths/curvature.py. The vectors are contiguous, and of the engine's dtype.
struct Secant {
    const void *step, *change;
    double curvature;
};

// Called now and then on the calling thread. It throws to abandon the call.
using Poll = std::function<void()>;

} // namespace deltaprop
