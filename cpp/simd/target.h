// The kernels are compiled once for each dtype (REAL_BITS) and instruction set (TARGET_*), into a
// namespace of their own (BUILD). Such code stands between BEGIN_KERNELS and END_KERNELS.
//
// Those switch the instruction set on and off. With a compiler flag, the standard headers would get
// it too, and the linker could pick an AVX copy of an inline function for every caller.
#pragma once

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
// The compilers use AVX512-BF16 and AMX only where their intrinsics are called.
#if defined(HAS_amx)
#define FEATURES "amx-tile,amx-bf16,avx512bf16,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi"
#else
#define FEATURES "avx512bf16,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi"
#endif
#elif defined(TARGET_avx2)
#define VECTOR_BYTES 32
#define INTRINSIC(name) X86(_mm256_, name)
#define HAS_FMA
#define FEATURES "avx2,fma,bmi"
#elif defined(TARGET_wide) // Imitates AVX-512, its bfloat16 and AMX, for tests on any machine.
#define VECTOR_BYTES 64
#else
#define VECTOR_BYTES 16
#if defined(__x86_64__)
#define INTRINSIC(name) X86(_mm_, name)
#elif defined(__aarch64__)
#define NEON(name) ARM(name)
#endif
#endif

#if VECTOR_BYTES == 64 || defined(NEON)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define QUOTED_PRAGMA(text) _Pragma(#text)
#define PRAGMA(text) QUOTED_PRAGMA(text)
#if defined(FEATURES) && defined(__clang__)
#define TARGET_ON                                                                                  \
    PRAGMA(clang attribute push(__attribute__((target(FEATURES))), apply_to = function))
#define TARGET_OFF PRAGMA(clang attribute pop)
#elif defined(FEATURES)
#define TARGET_ON PRAGMA(GCC push_options) PRAGMA(GCC target(FEATURES))
#define TARGET_OFF PRAGMA(GCC pop_options)
#else
#define TARGET_ON
#define TARGET_OFF
#endif

#define BEGIN_KERNELS TARGET_ON namespace deltaprop::BUILD {
#define END_KERNELS                                                                                \
    }                                                                                              \
    TARGET_OFF

#define ALWAYS_INLINE __attribute__((always_inline))
