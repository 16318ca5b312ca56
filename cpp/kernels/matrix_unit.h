// The one way into amx/. A build without it gets a stand-in, which no plan chooses.
#pragma once

#if defined(HAS_amx) && REAL_BITS == 32 && (defined(TARGET_avx512) || defined(TARGET_wide))
#include "kernels/amx/layers.h"
#include "kernels/amx/permit.h"
#else
#include "simd/target.h"

BEGIN_KERNELS

inline bool amx_offered() { return false; }
inline bool amx_granted() { return false; }

template <int Digits> struct AmxLayers {
    explicit AmxLayers(const auto&...) {}
    void forget() {}
    void forward(const auto&...) {}
    void backward(const auto&...) {}
    double descend(const auto&...) { return 0; }
};

END_KERNELS
#endif
