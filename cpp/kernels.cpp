// Compiled once for each dtype (REAL_BITS) and instruction set (TARGET_*), into a namespace of
// its own (BUILD). The instruction set is switched on after the standard headers rather than by
// a flag: otherwise the linker could pick an AVX copy of an inline function for every caller.

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <limits>
#include <new>
#include <numbers>
#include <numeric>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "amx_permit.h"
#include "balance.h"
#include "governor.h"
#include "interface.h"
#include "team.h"
#include "timekeeper.h"

#if defined(__x86_64__)
#pragma GCC diagnostic push
#if !defined(__clang__) // GCC 12 warns about its own AVX-512 header.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if REAL_BITS == 32
#define REAL float
#define X86(prefix, name) prefix##name##_ps
#define ARM(name) name##_f32
#else
#define REAL double
#define X86(prefix, name) prefix##name##_pd
#define ARM(name) name##_f64
#endif

#if defined(TARGET_avx512)
#define VECTOR_BYTES 64
#define INTRINSIC(name) X86(_mm512_, name)
#define HAS_FMA
#if defined(HAS_amx) // The compilers use AMX only where its intrinsics are called.
#define FEATURES "amx-tile,amx-bf16,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi"
#else
#define FEATURES "avx512f,avx512dq,avx512vl,avx2,fma,bmi"
#endif
#elif defined(TARGET_avx2)
#define VECTOR_BYTES 32
#define INTRINSIC(name) X86(_mm256_, name)
#define HAS_FMA
#define FEATURES "avx2,fma,bmi"
#elif defined(TARGET_wide) // Imitates AVX-512 and AMX, to test their shapes on any machine.
#define VECTOR_BYTES 64
#else
#define VECTOR_BYTES 16
#if defined(__x86_64__)
#define INTRINSIC(name) X86(_mm_, name)
#elif defined(__aarch64__)
#define NEON(name) ARM(name)
#endif
#endif

#define QUOTED_PRAGMA(text) _Pragma(#text)
#define PRAGMA(text) QUOTED_PRAGMA(text)
#if defined(FEATURES) && defined(__clang__)
PRAGMA(clang attribute push(__attribute__((target(FEATURES))), apply_to = function))
#elif defined(FEATURES)
#pragma GCC push_options
PRAGMA(GCC target(FEATURES))
#endif

namespace deltaprop::BUILD {

using Real = REAL;

// Each builds on those above it.
// clang-format off
#include "simd.h"
#include "functions.h"
#include "memory.h"
#include "trickle.h"
#include "product.h"
#include "activations.h"
#include "losses.h"
#include "dropout.h"
#include "optimizers.h"
#include "curvature.h"
#include "lone.h"
#include "layers.h"
#include "fetcher.h"
#include "skip_product.h"
#include "pieces.h"
#include "skip_layers.h"
#include "gate_product.h"
#include "gate_layer.h"
#include "amx_registers.h"
#include "amx_digits.h"
#include "amx_product.h"
#include "amx_layers.h"
#include "sparse.h"
#include "slice.h"
#include "embedding.h"
#include "passes.h"
#include "backprop.h"
#include "online.h"
#include "units.h"
#include "split.h"
#include "pair.h"
#include "halves.h"
#include "relay.h"
#include "trainer.h"
#include "stream.h"
#include "packing.h"
#include "predict.h"
// clang-format on

inline std::unique_ptr<Trainer> trainer(const Architecture& architecture, int threads,
                                        bool adaptive, bool amx) {
    return std::make_unique<SlicedTrainer>(architecture, threads, adaptive, amx);
}

extern const Kernels kernels = {trainer, predict};

} // namespace deltaprop::BUILD

#if defined(FEATURES) && defined(__clang__)
#pragma clang attribute pop
#elif defined(FEATURES)
#pragma GCC pop_options
#endif
