// One step of online learning on ap_fixed, clause by clause from the fixloop spec.
//
// This is a C simulation model. The controller computes in double, and nothing here has been
// synthesised. Shapes, formats and settings come from config.h. Needs C++14.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <type_traits>
#include <vector>

#include "config.h"

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2
#error "The controller needs binary64 arithmetic: no -ffast-math, and no x87."
#endif

// ---- Fixed point: every operation takes its exact result and casts it once ----

template <class T> long long code(const T& v) { return v.V.to_int64(); }
template <class T> double real(const T& v) { return code(v) * std::ldexp(1, T::iwidth - T::width); }
template <class T> T zero() { T v; v.V = 0; return v; }

// The headers fail an assertion on rounding a word that lies wholly below the new LSB. Pad it.
template <class To, int W, int I, bool S, ap_q_mode Q, ap_o_mode O, int N>
To cast(const ap_fixed_base<W, I, S, Q, O, N>& v) {
    constexpr int pad = std::max(To::iwidth - To::width - I, 0);
    return To(std::conditional_t<pad == 0, decltype(v), ap_fixed_base<W + pad, I + pad, S>>(v));
}

constexpr int bits(int n) { return n ? 1 + bits(n / 2) : 0; }

// Q(v / N). Division on ap_fixed truncates; with bits(N) guard bits below half an LSB, the
// quotient still falls on the same side of every tie as the exact one.
template <class To, int N, class T> To divide(const T& v) {
    constexpr int fraction = std::max(T::width - T::iwidth, To::width - To::iwidth + 1) + bits(N);
    const ap_fixed<T::iwidth + 1 + fraction, T::iwidth + 1> dividend = v;
    return N == 1 ? cast<To>(v) : cast<To>(dividend / ap_fixed<bits(N) + 1, bits(N) + 1>(N));
}

// DATAPATH-3: the product is cast, and then the sum.
template <class Sum, class T> void accumulate(Sum& sum, const T& product) {
    sum += cast<Sum>(product);
}

// A float rate is held in a word with room for any double from 2^-60 to 1. Below that, a scaled
// value is so far under its LSB that only its sign counts.
inline rate_t to_rate(double scale) {
    return FLOAT_RATE && scale > 0 ? std::max(scale, std::ldexp(1, -60)) : scale;
}

inline rate_t to_rate_down(double scale) {
    if (FLOAT_RATE) return to_rate(scale);
    return ap_fixed<rate_t::width + 1, rate_t::iwidth + 1, AP_TRN>(scale);
}

// ---- The datapath ----

using Inputs = input_t[BATCH][Layer<0>::INPUTS];
using Targets = target_t[BATCH][Layer<LAYERS - 1>::OUTPUTS];

template <class T, class Formats, int N> struct Parameters {
    using gradient_t = typename Formats::gradient_t;
    using update_t = typename Formats::update_t;
    T value[N];
    gradient_t gradient[N];
    update_t raw_update[N], update[N];

    void commit(const learning_rate_t& eta, const rate_t& alpha) {
        for (int k = 0; k < N; k++) {
            raw_update[k] = cast<update_t>(-(eta * gradient[k]));  // DATAPATH-6
            update[k] = cast<update_t>(alpha * raw_update[k]);     // DATAPATH-7
            value[k] = cast<T>(value[k] + update[k]);              // DATAPATH-8
        }
    }

    void rescale(const rate_t& scale) {
        for (T& w : value) w = cast<T>(scale * w);
    }
};

// Layer L, and through `above` all the layers after it.
template <int L> struct Dense {
    static constexpr int INDEX = L, IN = Layer<L>::INPUTS, OUT = Layer<L>::OUTPUTS;
    using accumulator_t = typename Layer<L>::accumulator_t;
    using batch_accumulator_t = typename Layer<L>::batch_accumulator_t;
    using activation_t = typename Layer<L>::activation_t;
    using gradient_t = typename Layer<L>::gradient_t;

    Parameters<typename Layer<L>::weight_t, Layer<L>, OUT * IN> weight;  // row by row
    Parameters<typename Layer<L>::bias_t, Layer<L>, OUT> bias;
    accumulator_t accumulator[BATCH][OUT];
    activation_t activation[BATCH][OUT], rectified[BATCH][OUT];
    gradient_t delta[BATCH][OUT];
    Dense<L + 1> above;

    template <class A> void propagate(const A (&a)[BATCH][IN], const Targets& y) {
        forward(a);
        above.propagate(rectified, y);
        above.hand_down(*this, y);
        average_gradients(a);
    }

    // DATAPATH-4
    template <class A> void forward(const A (&a)[BATCH][IN]) {
        for (int n = 0; n < BATCH; n++)
            for (int j = 0; j < OUT; j++) {
                auto sum = BIAS ? cast<accumulator_t>(bias.value[j]) : zero<accumulator_t>();
                for (int i = 0; i < IN; i++) accumulate(sum, weight.value[j * IN + i] * a[n][i]);
                accumulator[n][j] = sum;
                activation[n][j] = cast<activation_t>(sum);
                rectified[n][j] = active(n, j) ? activation[n][j] : zero<activation_t>();
            }
    }

    bool active(int n, int j) const { return code(activation[n][j]) > 0; }

    // BACKPASS-2
    template <class Below> void hand_down(Below& below, const Targets&) const {
        for (int n = 0; n < BATCH; n++)
            for (int i = 0; i < IN; i++) {
                auto sum = zero<accumulator_t>();
                if (below.active(n, i))
                    for (int j = 0; j < OUT; j++)
                        accumulate(sum, weight.value[j * IN + i] * delta[n][j]);
                below.delta[n][i] = cast<typename Below::gradient_t>(sum);
            }
    }

    // BACKPASS-4
    template <class A> void average_gradients(const A (&a)[BATCH][IN]) {
        for (int j = 0; j < OUT; j++) {
            for (int i = 0; i < IN; i++) {
                auto sum = zero<batch_accumulator_t>();
                for (int n = 0; n < BATCH; n++) accumulate(sum, delta[n][j] * a[n][i]);
                weight.gradient[j * IN + i] = divide<gradient_t, BATCH>(sum);
            }
            auto sum = zero<batch_accumulator_t>();
            for (int n = 0; BIAS && n < BATCH; n++) accumulate(sum, delta[n][j]);
            bias.gradient[j] = divide<gradient_t, BATCH>(sum);
        }
    }

    template <class Visit> void each_layer(Visit visit) {
        visit(*this);
        above.each_layer(visit);
    }
};

// Above the last layer is the loss.
template <> struct Dense<LAYERS> {
    template <class A> void propagate(const A&, const Targets&) {}
    template <class Visit> void each_layer(Visit) {}

    // BACKPASS-1
    template <class Last> void hand_down(Last& last, const Targets& y) const {
        using gradient_t = typename Last::gradient_t;
        for (int n = 0; n < BATCH; n++)
            for (int j = 0; j < Last::OUT; j++) {
                const auto error = last.activation[n][j] - y[n][j];
                last.delta[n][j] = LOSS == MSE ? divide<gradient_t, Last::OUT>(error + error)
                                               : cast<gradient_t>(error);
            }
    }
};

// ---- The controller, in double ----

using Vector = std::vector<double>;

// A stored product cannot be fused into the next addition, whatever the compiler's flags.
inline double times(double a, double b) {
    volatile double product = a * b;
    return product;
}

inline double dot(const Vector& u, const Vector& v) {
    double sum = 0;
    for (size_t k = 0; k < u.size(); k++) sum += times(u[k], v[k]);
    return sum;
}

inline double distance(const Vector& u, const Vector& v) {
    double sum = 0;
    for (size_t k = 0; k < u.size(); k++) sum += times(u[k] - v[k], u[k] - v[k]);
    return std::sqrt(sum);
}

struct Controller {
    Vector theta, gradient, previous_theta, previous_gradient;
    double curvature = 0, instability = 0, alpha = 1;

    void step() {
        if (!previous_theta.empty()) {
            const double moved = distance(theta, previous_theta);
            curvature = distance(gradient, previous_gradient) / (moved + EPSILON);  // CURVATURE-1
            instability += times(EMA, curvature - instability);                     // CURVATURE-2
        }
        if (LAW == THROTTLE) alpha = clamp(1 / (1 + times(BETA, instability)));  // THROTTLE-1
        previous_theta.swap(theta);
        previous_gradient.swap(gradient);
        theta.clear();
        gradient.clear();
    }

    static double clamp(double scale) { return std::min(std::max(scale, ALPHA_MIN), 1.0); }
};

// RAIL-1: one Jacobi rotation, unless the two vectors are orthogonal already.
inline bool rotate(Vector& p, Vector& q) {
    const double a = dot(p, p), b = dot(q, q), c = dot(p, q);
    if (std::abs(c) <= std::ldexp(std::max(a, b), -53)) return false;
    const double zeta = (b - a) / (2 * c);
    const double t = (zeta < 0 ? -1 : 1) / (std::abs(zeta) + std::sqrt(1 + times(zeta, zeta)));
    const double cos = 1 / std::sqrt(1 + times(t, t)), sin = times(cos, t);
    for (size_t k = 0; k < p.size(); k++) {
        const double rotated = times(cos, p[k]) - times(sin, q[k]);
        q[k] = times(sin, p[k]) + times(cos, q[k]);
        p[k] = rotated;
    }
    return true;
}

template <int L> double spectral_norm(const Dense<L>& layer) {
    const int in = layer.IN, out = layer.OUT;
    std::vector<Vector> vectors(std::min(in, out));
    for (int k = 0; k < out * in; k++)
        vectors[out <= in ? k / in : k % in].push_back(real(layer.weight.value[k]));
    bool rotated = true;
    for (int sweep = 0; rotated && sweep < 30; sweep++) {
        rotated = false;
        for (size_t p = 0; p < vectors.size(); p++)
            for (size_t q = p + 1; q < vectors.size(); q++)
                rotated |= rotate(vectors[p], vectors[q]);
    }
    double largest = 0;
    for (const Vector& v : vectors) largest = std::max(largest, dot(v, v));
    return std::sqrt(largest);
}

template <int L> double row_l1_norm(const Dense<L>& layer) {
    double largest = 0;
    for (int j = 0; j < layer.OUT; j++) {
        double sum = 0;
        for (int i = 0; i < layer.IN; i++)
            sum += std::abs(real(layer.weight.value[j * layer.IN + i]));
        largest = std::max(largest, sum);
    }
    return largest;
}

// ---- The step ----

struct Learner {
    Dense<0> network;
    Controller controller;
    const learning_rate_t eta = LEARNING_RATE;

    void step(const Inputs& x, const Targets& y) {
        network.propagate(x, y);
        each_parameters([&](auto& parameters) {
            for (auto& w : parameters.value) controller.theta.push_back(real(w));
            for (auto& g : parameters.gradient) controller.gradient.push_back(real(g));
        });
        controller.step();
        const rate_t alpha = to_rate(controller.alpha);
        each_parameters([&](auto& parameters) { parameters.commit(eta, alpha); });
        if (RAIL != NO_RAIL) limit_gain();
    }

    // RAIL-2
    void limit_gain() {
        double gain = 1;
        network.each_layer([&](auto& layer) {
            gain *= RAIL == SPECTRAL ? spectral_norm(layer) : row_l1_norm(layer);
        });
        if (gain <= K_MAX) return;
        const rate_t scale = to_rate_down(std::pow(K_MAX / gain, 1.0 / LAYERS));
        each_parameters([&](auto& parameters) { parameters.rescale(scale); });
    }

    // In the order of theta.
    template <class Visit> void each_parameters(Visit visit) {
        network.each_layer([&](auto& layer) {
            visit(layer.weight);
            if (BIAS) visit(layer.bias);
        });
    }
};
