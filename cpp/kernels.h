// What one build of the kernels offers: one dtype on one instruction set.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "interface.h"
#include "threads/pool.h"
#include "train/plan.h"

namespace deltaprop {

// Scratch memory and threads for training. All that lasts is in the caller's arrays, which are
// read when a call starts and written only when it ends.
class Trainer {
public:
    virtual ~Trainer() = default;
    // Returns false, having changed nothing, if a loss or a parameter stops being finite.
    virtual bool run(const Arrays& parameters, const std::vector<Arrays>& moments, const Samples&,
                     Order, Index batch, const Controls&, Losses, const Poll&) = 0;
    virtual void gradient(const Arrays& parameters, const Arrays& gradients, const Samples&,
                          double l2, Losses, const Poll&) = 0;
    // The gradient and `out` are contiguous rows.
    virtual void newton_step(const Array& gradient, const Array& out, const std::vector<Secant>&,
                             double scale) = 0;
    // That of the last call.
    virtual const Plan& plan() const = 0;
};

struct Kernels {
    Hardware (*hardware)();
    // If `tuned`, it times itself, and may use fewer than the hardware's threads.
    std::unique_ptr<Trainer> (*trainer)(const Architecture&, Hardware, bool tuned,
                                        std::optional<Sharing> forced);
    // Returns false if an input is not finite.
    bool (*predict)(const Architecture&, const Arrays& parameters, const Inputs&, const Array& out,
                    ThreadPool&, int threads);
};

} // namespace deltaprop
