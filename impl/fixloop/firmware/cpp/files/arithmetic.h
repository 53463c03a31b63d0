// The fixed-point primitives of the fixloop spec (program.md), on ap_fixed. Needs C++14.
//
// +, - and * on ap_fixed are exact. Each function here is exact too, or casts its exact result once.
#pragma once

#ifndef AP_INT_MAX_W
#define AP_INT_MAX_W 4096  // exact results may pass the usual limit of 1024 bits
#endif
#include <ap_fixed.h>
#include <ap_int.h>

#include <cstdint>
#include <type_traits>

// ---- Types ----

constexpr int at_least(int a, int b) { return a > b ? a : b; }

template <int W, int I, bool S, ap_q_mode Q = AP_TRN, ap_o_mode O = AP_WRAP>
using Word = std::conditional_t<S, ap_fixed<W, I, Q, O>, ap_ufixed<W, I, Q, O>>;

template <int W, int I, bool S, ap_q_mode Q, ap_o_mode O, int N>
std::integral_constant<bool, S> sign_of(const ap_fixed_base<W, I, S, Q, O, N>&);
template <class T> constexpr bool is_signed() { return decltype(sign_of(T()))::value; }
template <class T> constexpr int fraction_bits() { return T::width - T::iwidth; }

// T with another rounding mode.
template <class T, ap_q_mode Q> using Rounded = Word<T::width, T::iwidth, is_signed<T>(), Q, T::omode>;

// AP_RND_CONV_ODD, which AMD's headers lack. T has AP_RND_CONV, and only `cast` rounds as it should.
template <class T> struct TiesToOdd : T {
    using T::T;
};

// Holds every value of A and of B.
template <class A, class B> struct Either {
    static constexpr bool S = is_signed<A>() || is_signed<B>();
    static constexpr int I = at_least(A::iwidth + (S && !is_signed<A>()), B::iwidth + (S && !is_signed<B>()));
    using type = Word<I + at_least(fraction_bits<A>(), fraction_bits<B>()), I, S>;
};

// The type of an exact expression, which follows any edit of its operands' types.
#define TYPE_OF(...) std::decay_t<decltype(__VA_ARGS__)>

// ---- Codes: a value is its code times its LSB ----

template <class T> ap_int<T::width + 1> code_of(const T& v) {
    ap_int<T::width + 1> code;
    code.V = v.V;
    return code;
}

template <class T, class Code> T from_code(const Code& code) {
    T v;
    v.V = code.V;
    return v;
}

template <class T> bool is_negative(const T& v) { return is_signed<T>() && v[T::width - 1]; }
template <class T> bool nonzero(const T& v) { return !!v; }

template <class T> ap_uint<T::width> magnitude_of(const T& v) {
    ap_int<T::width + 1> code = code_of(v);
    if (is_negative(v)) code = -code;
    return code;
}

// ---- PROGRAM-4 ----

template <class To> struct Cast {
    // The headers fail an assertion on rounding a word that lies wholly below the result's LSB. Pad it.
    template <class T> static To of(const T& v) {
        constexpr int pad = at_least(-fraction_bits<To>() - T::iwidth, 0);
        using Padded = Word<T::width + pad, T::iwidth + pad, is_signed<T>()>;
        return To(std::conditional_t<pad == 0, const T&, Padded>(v));
    }
};

template <class To> struct Cast<TiesToOdd<To>> {
    // One LSB lower, the odd neighbour is the even one.
    template <class T> static TiesToOdd<To> of(const T& v) {
        constexpr int F = fraction_bits<To>(), I = at_least(T::iwidth, 1 - F) + 3;
        const auto lsb = from_code<ap_ufixed<1, 1 - F>>(ap_uint<1>(1));
        const auto even = Cast<ap_fixed<I + F, I, AP_RND_CONV>>::of(v - lsb);
        return from_code<TiesToOdd<To>>(Cast<To>::of(even + lsb));
    }
};

template <class To, class T> To cast(const T& v) { return Cast<To>::of(v); }

// Casts a number whose magnitude is `halves` half-LSBs, and a little more if it is `inexact`.
template <class To, int W> To cast_halves(bool negative, const ap_uint<W>& halves, bool inexact) {
    ap_int<W + 2> quarters = halves;
    quarters <<= 1;
    quarters[0] = inexact;
    if (negative) quarters = -quarters;
    return cast<To>(from_code<ap_fixed<W + 2, W - fraction_bits<To>()>>(quarters));
}

// ---- PROGRAM-3 and PROGRAM-7 ----

template <class T> Word<T::width, T::iwidth, false> absolute(const T& v) {
    return from_code<Word<T::width, T::iwidth, false>>(magnitude_of(v));
}

// From 32 bits on, the headers compare a signed and an unsigned word as if both were unsigned. So both
// first get one type.
template <class A, class B> using Common = typename Either<A, B>::type;
template <class A, class B> bool is_less(const A& a, const B& b) { return Common<A, B>(a) < Common<A, B>(b); }
template <class A, class B> bool is_at_most(const A& a, const B& b) { return !is_less(b, a); }
template <class A, class B> bool is_equal(const A& a, const B& b) { return Common<A, B>(a) == Common<A, B>(b); }

inline ap_ufixed<1, 1> flag(bool holds) { return holds; }

template <class A, class B> Common<A, B> choose(bool condition, const A& yes, const B& no) {
    return condition ? Common<A, B>(yes) : Common<A, B>(no);
}

// ---- PROGRAM-8 and PROGRAM-9 ----

template <class T> int clamped_floor(const T& v, int least, int most) {
    const int whole = cast<ap_fixed<32, 32, AP_TRN, AP_SAT>>(v).to_int();
    return whole < least ? least : whole > most ? most : whole;
}

using Position = ap_fixed<12, 12>;

template <class T> Position leading_one(const T& v, int zero) {
    const ap_uint<T::width> magnitude = magnitude_of(v);
    int position = zero;
    for (int bit = 0; bit < T::width; bit++)
        if (magnitude[bit]) position = bit - fraction_bits<T>();
    return position;
}

// v times 2^N, which only moves the point.
template <int N, class T> Word<T::width, T::iwidth + N, is_signed<T>()> scaled(const T& v) {
    return from_code<Word<T::width, T::iwidth + N, is_signed<T>()>>(v);
}

// v times 2^n, for n from LEAST to MOST.
template <int LEAST, int MOST, class T>
Word<T::width + MOST - LEAST, T::iwidth + MOST, is_signed<T>()> shifted(const T& v, int n) {
    ap_int<T::width + 1 + MOST - LEAST> code = code_of(v);
    code <<= n - LEAST;
    return from_code<Word<T::width + MOST - LEAST, T::iwidth + MOST, is_signed<T>()>>(code);
}

// ---- PROGRAM-10: `/` on ap_fixed truncates before any cast, so these work on codes ----

template <class To, class A, class B> To divide(const A& a, const B& b, bool& valid) {
    constexpr int shift = fraction_bits<To>() + 1 - fraction_bits<A>() + fraction_bits<B>();
    constexpr int up = at_least(shift, 0), down = at_least(-shift, 0);
    ap_uint<A::width + up> dividend = magnitude_of(a);
    ap_uint<B::width + down> divisor = magnitude_of(b);
    if (!b) valid = false, divisor = 1;
    dividend <<= up;
    divisor <<= down;
    const ap_uint<A::width + up> halves = dividend / divisor;
    return cast_halves<To>(is_negative(a) != is_negative(b), halves, halves * divisor != dividend);
}

// Casts the root of `square` squared half-LSBs, found a bit at a time.
template <class To, int W> To cast_root(const ap_uint<W>& square, bool inexact) {
    constexpr int BITS = (W + 1) / 2;
    const ap_uint<2 * BITS> pairs = square;
    ap_uint<BITS + 3> root = 0, rest = 0;
    for (int bit = BITS - 1; bit >= 0; bit--) {
        rest <<= 2;
        rest[1] = pairs[2 * bit + 1], rest[0] = pairs[2 * bit];
        ap_uint<BITS + 3> trial = root << 2;
        trial[0] = 1;
        root <<= 1;
        if (rest >= trial) rest -= trial, root[0] = 1;
    }
    return cast_halves<To>(false, root, inexact || rest != 0);
}

template <class To, class T> To square_root(const T& v, bool& valid) {
    constexpr int F = 2 * fraction_bits<To>() + 2, I = at_least(T::iwidth, 1 - F);
    const ap_ufixed<I + F, I> square = cast<ap_ufixed<I + F, I>>(v);
    if (is_negative(v)) valid = false;
    return cast_root<To>(magnitude_of(square), nonzero(v - square));
}

// ---- PROGRAM-11 ----

inline uint32_t mix(uint32_t v) {
    for (int round = 0; round < 2; round++) {
        v += v << 10;
        v ^= v >> 6;
        v += v << 3;
        v ^= v >> 11;
        v += v << 15;
    }
    return v;
}

template <int BITS, class Count>
ap_ufixed<BITS, BITS> random_bits(uint32_t seed, uint32_t stream, const Count& step, uint32_t element) {
    constexpr uint32_t GOLDEN_RATIO = 0x9E3779B9;
    const uint32_t key = mix(mix(seed) + ap_uint<32>(code_of(step)).to_uint());
    const uint32_t pattern = mix(stream) + GOLDEN_RATIO * element;
    uint32_t word = pattern;
    for (int place = 27; place >= 17; place -= 5) {
        const uint32_t left = pattern >> place & 31;
        word ^= key << left | key >> (-left & 31);
    }
    return word >> (32 - BITS);
}
