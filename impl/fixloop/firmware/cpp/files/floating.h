// The primitives of the fixloop spec (program.md) that take or give binary64 numbers.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "arithmetic.h"

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2
#error "This needs binary64 arithmetic: no -ffast-math, and no x87."
#endif

// ---- Results in binary64 ----

template <class T> double real(const T& v) {
    return T::width > 53 ? v.to_double() : std::ldexp(double(v.V.to_int64()), -fraction_bits<T>());
}

// A stored product cannot be fused into the next addition, whatever the compiler's flags.
inline double times(double a, double b) {
    volatile double product = a * b;
    return product;
}

inline double single(double v) {
    volatile float narrowed = float(v);
    return narrowed;
}

inline double over(double a, double b) { return b == 0 ? NAN : a / b; }
inline double choose(bool condition, double yes, double no) { return condition ? yes : no; }

// A value that must be finite makes the step void if it is not (PROGRAM-14).
inline double checked(double v, bool& valid) {
    if (std::isfinite(v)) return v;
    valid = false;
    return 0;
}

// Zero has no sign. The argument is stored, so that the C library is called and not the compiler's
// own version, whose last bit may differ.
inline double argument(double v) {
    volatile double unsigned_zero = v == 0 ? 0 : v;
    return unsigned_zero;
}

inline int clamped_floor(double v, int least, int most) {
    return int(std::floor(std::min<double>(std::max<double>(v, least), most)));
}

inline Position leading_one(double v, int zero) { return v == 0 ? zero : std::ilogb(v); }

// ---- RAIL-1: the largest singular value, by one-sided Jacobi rotations ----

template <int N> double dot(const double (&u)[N], const double (&v)[N]) {
    double sum = 0;
    for (int k = 0; k < N; k++) sum += times(u[k], v[k]);
    return sum;
}

// Makes two vectors orthogonal, unless they already are.
template <int N> bool rotate(double (&p)[N], double (&q)[N]) {
    const double a = dot(p, p), b = dot(q, q), c = dot(p, q);
    if (!(std::abs(c) > std::ldexp(std::max(a, b), -53))) return false;
    const double zeta = (b - a) / (2 * c);
    const double t = (zeta < 0 ? -1 : 1) / (std::abs(zeta) + std::sqrt(1 + times(zeta, zeta)));
    const double cos = 1 / std::sqrt(1 + times(t, t)), sin = times(cos, t);
    for (int k = 0; k < N; k++) {
        const double rotated = times(cos, p[k]) - times(sin, q[k]);
        q[k] = times(sin, p[k]) + times(cos, q[k]);
        p[k] = rotated;
    }
    return true;
}

// Of M vectors, with M at most N. It rotates them in place.
template <int M, int N> double singular_value(double (&vectors)[M][N]) {
    double not_finite = 0, largest = 0;
    for (auto& vector : vectors)
        for (double v : vector) not_finite += std::isfinite(v) ? 0 : std::abs(v);
    if (not_finite != 0) return not_finite;
    bool rotated = true;
    for (int sweep = 0; rotated && sweep < 30; sweep++) {
        rotated = false;
        for (int p = 0; p < M; p++)
            for (int q = p + 1; q < M; q++) rotated |= rotate(vectors[p], vectors[q]);
    }
    for (auto& vector : vectors) largest = std::max(largest, dot(vector, vector));
    return std::sqrt(largest);
}

// ---- Results in fixed point, which are cast from unrounded values (PROGRAM-3) ----

// magnitude times 2^exponent
template <int W> struct Exact {
    bool negative;
    ap_uint<W> magnitude;
    int exponent;
};

inline Exact<53> exact(double v, bool& valid) {
    int exponent;
    const double fraction = std::frexp(std::abs(checked(v, valid)), &exponent);
    return {v < 0, static_cast<unsigned long long>(std::ldexp(fraction, 53)), exponent - 53};
}

template <class T> Exact<T::width> exact(const T& v, bool&) {
    return {is_negative(v), magnitude_of(v), -fraction_bits<T>()};
}

inline Exact<106> exact_product(double a, double b, bool& valid) {
    const Exact<53> p = exact(a, valid), q = exact(b, valid);
    return {p.negative != q.negative, p.magnitude * q.magnitude, p.exponent + q.exponent};
}

constexpr int SUM_BITS = 2160;  // spans all binary64 numbers

inline Exact<SUM_BITS> exact_sum(double a, double b, bool& valid) {
    if (std::abs(a) < std::abs(b)) std::swap(a, b);
    const Exact<53> p = exact(a, valid), q = exact(b, valid);
    const int exponent = std::min(p.exponent, q.exponent);
    ap_uint<SUM_BITS> larger = p.magnitude, smaller = q.magnitude;
    larger <<= p.exponent - exponent;
    smaller <<= q.exponent - exponent;
    if (p.negative == q.negative) larger += smaller;
    else larger -= smaller;
    return {p.negative, larger, exponent};
}

// The floor of `magnitude` times 2^shift, in N bits. `inexact` is set if bits fall off its end.
template <int N, int W> ap_uint<N> floor_of(const ap_uint<W>& magnitude, int shift, bool& inexact) {
    ap_uint<N> whole = magnitude;
    if (shift >= 0) return whole <<= shift;
    if (-shift >= W) return inexact |= magnitude != 0, 0;
    whole >>= -shift;
    inexact |= (whole << -shift) != magnitude;
    return whole;
}

// A multiple of 2^SPAN half-LSBs is out of To's range, and wraps to zero.
template <class To> constexpr int span_bits() { return To::width + 2; }

template <class To, int W> To cast(const Exact<W>& v) {
    const int shift = std::min(v.exponent + fraction_bits<To>() + 1, span_bits<To>());
    bool inexact = false;
    const auto halves = floor_of<W + span_bits<To>()>(v.magnitude, shift, inexact);
    return cast_halves<To>(v.negative, halves, inexact);
}

// Long division. The quotient's top bit stays set once it has been reached.
template <class To, int A, int B> To divide(const Exact<A>& a, const Exact<B>& b, bool& valid) {
    constexpr int TOP = span_bits<To>();
    const int shift = a.exponent - b.exponent + fraction_bits<To>() + 1;
    if (b.magnitude == 0) valid = false;
    ap_uint<TOP + 1> halves = 0;
    ap_uint<B + 1> rest = 0;
    bool inexact = false;
    for (int bit = A - 1; bit >= std::min(-shift, 0); bit--) {
        const bool next = bit >= 0 && a.magnitude[bit], far = halves[TOP];
        if (bit < -shift) {
            inexact |= next;
            continue;
        }
        rest <<= 1, halves <<= 1;
        rest[0] = next;
        if (rest >= b.magnitude) rest -= b.magnitude, halves[0] = 1;
        if (far) halves[TOP] = 1;
    }
    return cast_halves<To>(a.negative != b.negative, halves, inexact || rest != 0);
}

template <class To> To square_root(const Exact<53>& v, bool& valid) {
    constexpr int F = 2 * fraction_bits<To>() + 2;
    if (v.negative) valid = false;
    bool inexact = false;
    const auto square = floor_of<at_least(1024 + F, 53)>(v.magnitude, v.exponent + F, inexact);
    return cast_root<To>(square, inexact);
}
