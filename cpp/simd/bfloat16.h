// The twin of maths/bfloat16.py: a second type for the operands of a product.
//
// A bfloat16 is the upper half of a float32. Two of them, from neighbouring depths of a product,
// make a `Pair`, which takes the place of one float32. AVX512-BF16 multiplies two vectors of pairs,
// and adds both products in each lane to a float32 sum. So the depth of the product is halved.
#pragma once

#include <cstdint>
#include <type_traits>

#include "interface.h"
#include "simd/target.h"
#include "simd/vectors.h"

BEGIN_KERNELS

#if defined(TARGET_avx512) || defined(TARGET_wide)
constexpr bool has_bfloat16 = single;
#else
constexpr bool has_bfloat16 = false;
#endif

enum class Pair : std::make_unsigned_t<Integer> {};
typedef std::make_unsigned_t<Integer> UnalignedWords
    __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(Pair)), may_alias));

// An operand's `Element` is either Real or Pair, and holds so many depths.
template <class Element> constexpr Index depths_in = std::is_same_v<Element, Pair> ? 2 : 1;

template <class Element> constexpr Index elements_for(Index depth) {
    return round_up(depth, depths_in<Element>) / depths_in<Element>;
}

inline Words load(const Pair* from) { return *reinterpret_cast<const UnalignedWords*>(from); }
inline void store(Pair* to, Words pairs) { *reinterpret_cast<UnalignedWords*>(to) = pairs; }
inline Words splat(Pair pair) { return Words{} + std::make_unsigned_t<Integer>(pair); }

// Bit i is set unless lane i holds two zeros. As a float32, a pair with one zero can be denormal.
inline std::uint64_t nonzero_lanes(Words pairs) { return nonzero_lanes(Vec(pairs != 0)); }

// Both `pair_neighbours` and `pair_lanes` round to nearest, and a tie to even. The first pairs each
// even lane of its two vectors with the next lane. The second pairs a[i] with b[i].
#if defined(TARGET_avx512) && REAL_BITS == 32

inline Words pair_neighbours(Vec a, Vec b) { return Words(_mm512_cvtne2ps_pbh(b, a)); }

inline Words pair_lanes(Vec a, Vec b) {
    const Integers lane = lane_numbers(Lanes{}), sources = (lane + Integer(lanes)) << 16 | lane;
    return Words(_mm512_permutexvar_epi16(__m512i(sources), __m512i(pair_neighbours(a, b))));
}

inline Vec fma(Words a, Words b, Vec c) { return _mm512_dpbf16_ps(c, __m512bh(a), __m512bh(b)); }

#else // The same in portable code. Only the `wide` build runs it.

inline Words pair_lanes(Vec a, Vec b) {
    const auto rounded = [](Vec value) {
        const Words bits = Words(value), quiet_nan = bits | 0x400000;
        return (value == value ? bits + 0x7fff + (bits >> 16 & 1) : quiet_nan) >> 16;
    };
    return rounded(b) << 16 | rounded(a);
}

template <int First> struct EveryOther {
    static constexpr int from(int lane) { return First + 2 * lane; }
};

inline Words pair_neighbours(Vec a, Vec b) {
    return pair_lanes(shuffle<EveryOther<0>>(a, b, Lanes{}), shuffle<EveryOther<1>>(a, b, Lanes{}));
}

// The product of two bfloat16 is exact, so this rounds as two fused multiply-adds do.
inline Vec fma(Words a, Words b, Vec c) {
    return c + Vec(a >> 16 << 16) * Vec(b >> 16 << 16) + Vec(a << 16) * Vec(b << 16);
}

#endif

// A vector of elements from a row whose depth runs along it, and has so many depths `left`. Beyond
// them it reads only the padding of their last vector.
template <class Element> ALWAYS_INLINE inline auto load_along(const Real* from, Index left) {
    if constexpr (depths_in<Element> == 1) return load(from);
    else return pair_neighbours(load(from), left > lanes ? load(from + lanes) : Vec{});
}

// The same where the depth runs down the rows, which lie `stride` apart.
template <class Element>
ALWAYS_INLINE inline auto load_down(const Real* from, Index stride, Index left) {
    if constexpr (depths_in<Element> == 1) return load(from);
    else return pair_lanes(load(from), left > 1 ? load(from + stride) : Vec{});
}

END_KERNELS
