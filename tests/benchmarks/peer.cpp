// The default step written by hand, with shapes and formats fixed at compile time, as a library for
// ctypes. It logs and counts nothing. One source serves three kinds of number: -DPLAIN for machine
// integers, -DAC_FIXED and -DAP_FIXED. peer_cpp.py supplies case.h.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

enum Rounding { TRN, RND, RND_CONV };
enum Overflow { WRAP, SAT, UNREACHED };
constexpr int bits(long n) { return n ? 1 + bits(n / 2) : 0; }

#if defined(PLAIN)
// A code of W bits with W - I below the point, in the narrowest machine integer that holds it.
template <int W> using Word = std::conditional_t<W <= 32, int32_t, int64_t>;
template <int W, int I, Rounding Q = TRN, Overflow O = WRAP> struct Number {
    static constexpr int width = W, fraction = W - I;
    static constexpr Rounding rounding = Q;
    static constexpr Overflow overflow = O;
    Word<W> code;
    // GCC vectorises the copy of an integer, but not that of a struct.
    void operator=(const Number& other) { code = other.code; }
};
template <int W, int F> using Exact = Number<W, W - F>;

template <class A, class B, int = A::width + B::width> auto operator*(A a, B b) {
    constexpr int W = A::width + B::width;
    return Exact<W, A::fraction + B::fraction>{Word<W>(a.code) * b.code};
}
template <class A, class B, int = A::width + B::width> auto operator+(A a, B b) {
    constexpr int F = std::max(A::fraction, B::fraction);
    constexpr int W = std::max(A::width - A::fraction, B::width - B::fraction) + F + 1;
    return Exact<W, F>{(Word<W>(a.code) << (F - A::fraction)) + (Word<W>(b.code) << (F - B::fraction))};
}
template <class A, class B, int = A::width + B::width> auto operator-(A a, B b) {
    return a + Exact<B::width + 1, B::fraction>{-Word<B::width + 1>(b.code)};
}

template <class T, int W, class V> T fit(V code) {
    if constexpr (W <= T::width || T::overflow == UNREACHED) return {Word<T::width>(code)};
    else if constexpr (T::overflow == WRAP) {
        constexpr int spare = 8 * sizeof(Word<T::width>) - T::width;
        return {Word<T::width>(Word<T::width>(code) << spare) >> spare};
    } else {
        constexpr V most = (int64_t(1) << (T::width - 1)) - 1;
        return {Word<T::width>(std::min<V>(std::max<V>(code, -most - 1), most))};
    }
}
template <class T, class V> T cast(V v) {
    constexpr int drop = V::fraction - T::fraction, W = V::width - drop;
    if constexpr (drop <= 0) return fit<T, W>(Word<W>(v.code) << -drop);
    else {
        auto code = v.code;
        if (T::rounding != TRN) code += decltype(code)(1) << (drop - 1);
        if (T::rounding == RND_CONV) code -= !(v.code >> drop & 1);
        // Without AVX-512 only a logical shift of 64-bit lanes is quick, and it keeps the low bits.
        if constexpr (W < 32 && V::width > 32) return fit<T, W + 1>(int32_t(uint64_t(code) >> drop));
        else return fit<T, W + 1>(code >> drop);
    }
}
template <class T, int N, class V> T divide(V v) {
    if constexpr ((N & (N - 1)) == 0) return cast<T>(Exact<V::width, V::fraction + bits(N) - 1>{v.code});
    else {
        constexpr int more = std::max(T::fraction + 1 - V::fraction, 0) + bits(N);
        return cast<T>(Exact<V::width + more, V::fraction + more>{Word<V::width + more>((Word<V::width + more>(v.code) << more) / N)});
    }
}
template <class T> T from_real(double v) {
    const double scaled = v * (int64_t(1) << T::fraction);
    const double code = T::rounding == RND_CONV ? std::nearbyint(scaled)
                                                : std::floor(scaled + (T::rounding == RND ? 0.5 : 0));
    return fit<T, 64>(int64_t(code));
}
template <class T> double real(T v) { return v.code * (1.0 / (int64_t(1) << T::fraction)); }
template <class S, class T> T where_positive(S sign, T v) { return {sign.code > 0 ? v.code : 0}; }
template <class T> T zero() { return {0}; }
// The width of a product on T's grid, with its rounding: a product never fills its own word.
template <class T, class V> constexpr int ON_GRID = V::width - V::fraction + T::fraction;
// A sum of N terms from zero that cannot reach its rails is held in just the bits that it needs.
template <class T, int N, class V, int W = ON_GRID<T, V> + bits(N - 1)>
using Sum = std::conditional_t<W < T::width, Number<W, W - T::fraction, T::rounding, UNREACHED>, T>;
template <class T, class V> void accumulate(T& sum, V product) {
    constexpr int W = ON_GRID<T, V>;
    const auto term = cast<Number<W, W - T::fraction, T::rounding, UNREACHED>>(product);
    sum = fit<T, T::width + 1>(sum.code + fit<T, W>(term.code).code);
}
#else
#if defined(AC_FIXED)
#include <ac_fixed.h>
template <int W, int I, Rounding Q = TRN, Overflow O = WRAP>
using Number = ac_fixed<W, I, true, Q == TRN ? AC_TRN : Q == RND ? AC_RND : AC_RND_CONV, O == SAT ? AC_SAT : AC_WRAP>;
template <class T> constexpr int INTEGER = T::i_width;
#else
#include <ap_fixed.h>
template <int W, int I, Rounding Q = TRN, Overflow O = WRAP>
using Number = ap_fixed<W, I, Q == TRN ? AP_TRN : Q == RND ? AP_RND : AP_RND_CONV, O == SAT ? AP_SAT : AP_WRAP>;
template <class T> constexpr int INTEGER = T::iwidth;
#endif
template <class T, class V> T cast(const V& v) { return T(v); }
// Division truncates. With bits(N) more bits, the quotient stays on the same side of every tie.
template <class T, int N, class V> T divide(const V& v) {
    constexpr int F = std::max(V::width - INTEGER<V>, T::width - INTEGER<T> + 1) + bits(N);
    const Number<INTEGER<V> + 1 + F, INTEGER<V> + 1> dividend = v;
    if constexpr ((N & (N - 1)) == 0) return T(dividend >> (bits(N) - 1));
    else return T(dividend / Number<bits(N) + 1, bits(N) + 1>(N));
}
template <class T> T from_real(double v) { return T(v); }
template <class T> double real(const T& v) { return v.to_double(); }
template <class S, class T> T where_positive(const S& sign, const T& v) { return sign > 0 ? v : T(0); }
template <class T> T zero() { return T(0); }
template <class T, int N, class V> using Sum = T;
template <class T, class V> void accumulate(T& sum, const V& product) { sum += T(product); }
#endif

#include "case.h"

constexpr int LAYERS = std::size(SIZES) - 1, INPUTS = SIZES[0], OUTPUTS = SIZES[LAYERS];

// As alpha is at most 1, this cannot overflow.
inline update_t scaled(rate_t alpha, update_t step) {
#if defined(PLAIN)
    return {cast<Number<update_t::width, update_t::width - update_t::fraction, update_t::rounding, UNREACHED>>(alpha * step).code};
#else
    return alpha * step;
#endif
}

// Weights are held input by input, with the biases last, so that inner loops run over the outputs.
template <int L> struct Dense {
    static constexpr int IN = SIZES[L], OUT = SIZES[L + 1];
    weight_t w[IN + 1][OUT], last_w[IN + 1][OUT];
    gradient_t g[IN + 1][OUT], last_g[IN + 1][OUT], delta[BATCH][OUT];
    activation_t z[BATCH][OUT];
    Dense<L + 1> above;

    void learn(const activation_t (*a)[IN], const activation_t (*y)[OUTPUTS]) {
        forward(a);
        above.learn(z, y);
        above.hand_down(*this, y);
        for (int i = 0; i < IN; i++) mean_gradient(g[i], [&](int n, int j) { return delta[n][j] * a[n][i]; });
        mean_gradient(g[IN], [&](int n, int j) { return delta[n][j]; });
    }

    void forward(const activation_t (*a)[IN]) {
        for (int n = 0; n < BATCH; n++) {
            accumulator_t sums[OUT];
            for (int j = 0; j < OUT; j++) sums[j] = cast<accumulator_t>(w[IN][j]);
            for (int i = 0; i < IN; i++)
                for (int j = 0; j < OUT; j++) accumulate(sums[j], w[i][j] * a[n][i]);
            for (int j = 0; j < OUT; j++) {
                const auto value = cast<activation_t>(sums[j]);
                if constexpr (L + 1 == LAYERS) z[n][j] = value;
                else z[n][j] = where_positive(value, value);
            }
        }
    }

    template <class Below> void hand_down(Below& below, const activation_t (*)[OUTPUTS]) {
        weight_t turned[OUT][IN];
        for (int i = 0; i < IN; i++)
            for (int j = 0; j < OUT; j++) turned[j][i] = w[i][j];
        for (int n = 0; n < BATCH; n++) {
            accumulator_t sums[IN];
            for (auto& sum : sums) sum = zero<accumulator_t>();
            for (int j = 0; j < OUT; j++)
                for (int i = 0; i < IN; i++) accumulate(sums[i], turned[j][i] * delta[n][j]);
            for (int i = 0; i < IN; i++) {
                const auto value = cast<gradient_t>(sums[i]);
                below.delta[n][i] = where_positive(below.z[n][i], value);
            }
        }
    }

    template <class Term> void mean_gradient(gradient_t (&mean)[OUT], Term term) {
        using sum_t = Sum<batch_sum_t, BATCH, decltype(term(0, 0))>;
        sum_t sums[OUT];
        for (auto& sum : sums) sum = zero<sum_t>();
        for (int n = 0; n < BATCH; n++)
            for (int j = 0; j < OUT; j++) accumulate(sums[j], term(n, j));
        for (int j = 0; j < OUT; j++) mean[j] = divide<gradient_t, BATCH>(sums[j]);
    }

    // In the order of theta.
    template <class Visit> void each(Visit visit) {
        for (int j = 0; j < OUT; j++)
            for (int i = 0; i < IN; i++) visit(*this, i, j);
        for (int j = 0; j < OUT; j++) visit(*this, IN, j);
        above.each(visit);
    }

    void update(rate_t minus_eta, rate_t alpha) {
        for (int i = 0; i <= IN; i++)
            for (int j = 0; j < OUT; j++) {
                auto step = cast<update_t>(minus_eta * g[i][j]);
                if (THROTTLE) last_w[i][j] = w[i][j], last_g[i][j] = g[i][j], step = scaled(alpha, step);
                w[i][j] = cast<weight_t>(w[i][j] + step);
            }
        above.update(minus_eta, alpha);
    }
};

// Above the last layer is the loss.
template <> struct Dense<LAYERS> {
    void learn(const activation_t (*)[OUTPUTS], const activation_t (*)[OUTPUTS]) {}
    template <class Visit> void each(Visit) {}
    void update(rate_t, rate_t) {}
    template <class Last> void hand_down(Last& last, const activation_t (*y)[OUTPUTS]) {
        for (int n = 0; n < BATCH; n++)
            for (int j = 0; j < OUTPUTS; j++) {
                const auto error = last.z[n][j] - y[n][j];
                last.delta[n][j] = divide<gradient_t, OUTPUTS>(error + error);
            }
    }
};

static Dense<0> network;
static std::vector<activation_t> inputs, targets;
#define EXPORT extern "C" __attribute__((visibility("default")))

// Data are cast once, outside the timed call. The first batch is repeated at the end, to go round.
EXPORT void load(const double* x, const double* y, long rows) {
    inputs.clear(), targets.clear();
    for (long k = 0; k < (rows + BATCH) * INPUTS; k++) inputs.push_back(from_real<activation_t>(x[k % (rows * INPUTS)]));
    for (long k = 0; k < (rows + BATCH) * OUTPUTS; k++) targets.push_back(from_real<activation_t>(y[k % (rows * OUTPUTS)]));
}

static double curvature() {
    double moved = 0, turned = 0;
    network.each([&](auto& layer, int i, int j) {
        const double step = real(layer.w[i][j] - layer.last_w[i][j]), turn = real(layer.g[i][j] - layer.last_g[i][j]);
        moved += step * step, turned += turn * turn;
    });
    return std::sqrt(turned) / (std::sqrt(moved) + 0.001);
}

EXPORT void train(double* theta, long steps) {
    double* next = theta;
    network.each([&](auto& layer, int i, int j) { layer.w[i][j] = from_real<weight_t>(*next++); });
    const double eta = real(from_real<rate_t>(LEARNING_RATE));
    const rate_t minus_eta = from_real<rate_t>(-eta);
    const long rows = inputs.size() / INPUTS - BATCH;
    rate_t alpha = from_real<rate_t>(1);
    double instability = 0;
    for (long step = 0, row = 0; step < steps; step++, row += BATCH, row -= row >= rows ? rows : 0) {
        network.learn((activation_t(*)[INPUTS]) & inputs[row * INPUTS], (activation_t(*)[OUTPUTS]) & targets[row * OUTPUTS]);
        if (THROTTLE && step) {
            instability += 0.1 * (curvature() - instability);
            alpha = from_real<rate_t>(std::max(1 / (1 + eta * instability), 0.01));
        }
        network.update(minus_eta, alpha);
    }
    network.each([&](auto& layer, int i, int j) { *theta++ = real(layer.w[i][j]); });
}
