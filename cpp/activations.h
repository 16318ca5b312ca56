// The twin of maths/activations.py.

struct ValueAndSlope {
    Vec value, slope;
};

// Calls use(h), where h(z) gives a ValueAndSlope. The choice is made once, outside use's loops.
template <class Use> inline void with_activation(const Activation& activation, Use use) {
    switch (activation.function) {
    case Function::relu:
        return use([](Vec z) ALWAYS_INLINE {
            return ValueAndSlope{at_least(z, Vec{}), z > 0 ? splat(1) : Vec{}};
        });
    case Function::leaky_relu:
        return use([leak = splat(Real(activation.leak))](Vec z) ALWAYS_INLINE {
            const Vec slope = z >= 0 ? splat(1) : leak;
            return ValueAndSlope{z * slope, slope};
        });
    case Function::sigmoid:
        return use([](Vec z) ALWAYS_INLINE {
            const Vec h = sigmoid(z);
            return ValueAndSlope{h, h * (1 - h)};
        });
    case Function::tanh:
        return use([](Vec z) ALWAYS_INLINE {
            const Vec h = tanh(z);
            return ValueAndSlope{h, 1 - h * h};
        });
    case Function::gelu: {
        static const Normal normal;
        return use([](Vec z) ALWAYS_INLINE {
            Vec cumulative, density;
            normal.evaluate(z, cumulative, density);
            return ValueAndSlope{z * cumulative, fma(z, density, cumulative)};
        });
    }
    case Function::silu:
        return use([](Vec z) ALWAYS_INLINE {
            const Vec gate = sigmoid(z), h = z * gate;
            return ValueAndSlope{h, fma(h, 1 - gate, gate)};
        });
    case Function::exp:
        return use([](Vec z) ALWAYS_INLINE {
            const Vec h = exp(z);
            return ValueAndSlope{h, h};
        });
    case Function::linear:
    case Function::softmax: // Acts on a whole row; see below.
        return use([](Vec z) ALWAYS_INLINE { return ValueAndSlope{z, splat(1)}; });
    }
}

// Turns one row of z into its softmax, with zeros in the padding.
ALWAYS_INLINE inline void softmax(Real* z, Index count) {
    const Vec lowest = splat(std::numeric_limits<Real>::lowest());
    Vec top = lowest, total{};
    for (Index j = 0; j < count; j += lanes)
        top = at_least(top, first_lanes(count - j) ? load(z + j) : lowest);
    top = max_lanes(top);
    for (Index j = 0; j < count; j += lanes) {
        const Vec share = first_lanes(count - j) ? exp(load(z + j) - top) : Vec{};
        store(z + j, share);
        total += share;
    }
    const Vec inverse = 1 / sum_lanes(total);
    for (Index j = 0; j < count; j += lanes) store(z + j, load(z + j) * inverse);
}

// Turns z into h(z) in place.
inline void activate(const Activation& activation, Matrix z, Index rows, Index count) {
    if (activation.function == Function::softmax)
        for (Index row = 0; row < rows; ++row) softmax(z[row], count);
    else if (activation.function != Function::linear)
        with_activation(activation, [=](auto h) {
            for (Index row = 0; row < rows; ++row)
                for (Index j = 0; j < count; j += lanes)
                    store(z[row] + j, h(load(z[row] + j)).value);
        });
}

// The same, keeping h'(z) for the backward pass.
inline void activate(const Activation& activation, Matrix z, Matrix slopes, Index rows,
                     Index count) {
    with_activation(activation, [=](auto h) {
        for (Index row = 0; row < rows; ++row)
            for (Index j = 0; j < count; j += lanes) {
                const ValueAndSlope result = h(load(z[row] + j));
                store(z[row] + j, result.value);
                store(slopes[row] + j, result.slope);
            }
    });
}

// z + a (h(z) - z) in place, as in maths/extended.py. Keeps its slopes in z and, as `bends`, in a.
inline void blend(const Activation& activation, const Real* blends, Index count, Real* z,
                  Real* slopes, Real* bends) {
    with_activation(activation, [=](auto h) {
        for (Index j = 0; j < count; j += lanes) {
            const Vec straight = load(z + j), a = load(blends + j);
            const ValueAndSlope bent = h(straight);
            store(z + j, fma(a, bent.value - straight, straight));
            if (!slopes) continue;
            store(slopes + j, fma(a, bent.slope - 1, splat(1)));
            store(bends + j, bent.value - straight);
        }
    });
}
