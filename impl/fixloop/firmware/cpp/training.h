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
template <class T> double lsb(const T&) { return std::ldexp(1, T::iwidth - T::width); }
template <class T> double real(const T& v) { return code(v) * lsb(v); }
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

constexpr int INPUTS = Layer<0>::INPUTS, OUTPUTS = Layer<LAYERS - 1>::OUTPUTS;
using Inputs = input_t[BATCH][INPUTS];
using Targets = target_t[BATCH][OUTPUTS];

template <class T, class Formats, int N> struct Parameters {
    using gradient_t = typename Formats::gradient_t;
    using update_t = typename Formats::update_t;
    T value[N];
    gradient_t gradient[N];
    update_t raw_update[N], update[N];

    void propose(const learning_rate_t& eta) {  // DATAPATH-6
        for (int k = 0; k < N; k++) raw_update[k] = cast<update_t>(-(eta * gradient[k]));
    }

    void commit(const rate_t& alpha) {
        for (int k = 0; k < N; k++) {
            update[k] = cast<update_t>(alpha * raw_update[k]);  // DATAPATH-7
            value[k] = cast<T>(value[k] + update[k]);           // DATAPATH-8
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

    // In the order of theta.
    template <class Visit> void each_parameters(Visit visit) {
        each_layer([&](auto& layer) {
            visit(layer.weight);
            if (BIAS) visit(layer.bias);
        });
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
            for (int j = 0; j < OUTPUTS; j++) {
                const auto error = last.activation[n][j] - y[n][j];
                last.delta[n][j] = LOSS == MSE ? divide<gradient_t, OUTPUTS>(error + error)
                                               : cast<gradient_t>(error);
            }
    }
};

// ---- The controller, in double ----

using Network = Dense<0>;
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

template <class T, int N> double energy(const T (&batch)[BATCH][N]) {
    double sum = 0;
    for (auto& sample : batch)
        for (const T& v : sample) sum += times(real(v), real(v));
    return sum;
}

// DATAPATH-5
inline double loss(Network& network, const Targets& y) {
    double sse = 0;
    network.each_layer([&](auto& layer) {
        for (int n = 0; layer.INDEX == LAYERS - 1 && n < BATCH; n++)
            for (int j = 0; j < OUTPUTS; j++) {
                const double error = real(layer.activation[n][j]) - real(y[n][j]);
                sse += times(error, error);
            }
    });
    return sse / (double(BATCH) * (LOSS == MSE ? OUTPUTS : 2));
}

// L of STREAMING-1.
inline double curvature_estimate(Network& network, const Inputs& x) {
    double input_energy = energy(x), delta_energy = 0, sum = 0;
    network.each_layer([&](auto& layer) {
        delta_energy = energy(layer.delta);
        sum += times(input_energy / BATCH + BIAS, delta_energy);
        input_energy = energy(layer.rectified);
    });
    return delta_energy ? (LOSS == MSE ? 2.0 / OUTPUTS : 1) * sum / delta_energy : 0;
}

// `useful` of MARGIN-2, or infinity if the raw update is all zero.
inline double useful_alpha(Network& network) {
    double useful = INFINITY;
    network.each_parameters([&](auto& parameters) {
        for (auto& raw : parameters.raw_update) {
            const double quantum = std::max(lsb(parameters.value[0]), lsb(raw));
            if (code(raw)) useful = std::min(useful, quantum / std::abs(real(raw)));
        }
    });
    return FLOAT_RATE ? useful : std::ceil(useful / lsb(rate_t())) * lsb(rate_t());
}

struct Controller {
    Vector theta, gradient, previous_theta, previous_gradient;
    double curvature = 0, instability = 0, reach = 0;

    void observe(Network& network) {
        previous_theta.swap(theta), theta.clear();
        previous_gradient.swap(gradient), gradient.clear();
        network.each_parameters([&](auto& parameters) {
            for (auto& w : parameters.value) theta.push_back(real(w));
            for (auto& g : parameters.gradient) gradient.push_back(real(g));
        });
        if (previous_theta.empty()) return;
        const double moved = distance(theta, previous_theta);
        curvature = distance(gradient, previous_gradient) / (moved + EPSILON);  // CURVATURE-1
        instability += times(EMA, curvature - instability);                     // CURVATURE-2
    }

    // THROTTLE-1
    double throttle() const {
        return std::min(std::max(1 / (1 + times(BETA, instability)), ALPHA_MIN), 1.0);
    }

    // STREAMING-1 and STREAMING-2
    double streaming(Network& network, const Inputs& x, const Targets& y, double eta) {
        const double stiffness = eta * curvature_estimate(network, x);
        const double descent = eta * dot(gradient, gradient);
        double limit = stiffness ? std::min(1.0, CHI / stiffness) : 1;
        if (descent) limit = std::min(limit, POLYAK * loss(network, y) / descent);
        size_t moved = 0;
        for (size_t k = 0; k < previous_theta.size(); k++) moved += theta[k] != previous_theta[k];
        if (!previous_theta.empty())
            reach = 4 * moved <= theta.size() ? std::min(reach + 1.0 / 32, 1.0)
                                              : std::max(reach - 1.0 / 16, 0.0);
        const double useful = reach > 0 ? useful_alpha(network) : INFINITY;
        return useful < INFINITY ? std::min(std::max(limit, reach * useful), 1.0) : limit;
    }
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
    Network network;
    Controller controller;
    const learning_rate_t eta = LEARNING_RATE;
    double alpha = 1;  // before its cast

    void step(const Inputs& x, const Targets& y) {
        network.propagate(x, y);
        network.each_parameters([&](auto& parameters) { parameters.propose(eta); });
        controller.observe(network);
        if (LAW == THROTTLE) alpha = controller.throttle();
        if (LAW == STREAMING) alpha = controller.streaming(network, x, y, real(eta));
        const rate_t scale = to_rate(alpha);
        network.each_parameters([&](auto& parameters) { parameters.commit(scale); });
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
        network.each_parameters([&](auto& parameters) { parameters.rescale(scale); });
    }
};
