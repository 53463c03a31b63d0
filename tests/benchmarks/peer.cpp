// The exported training step as a library for ctypes. Data are cast once, outside the timed call.
#include "training.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

static Learner learner;
static std::vector<input_t> inputs;
static std::vector<target_t> targets;
static Inputs x;
static Targets y;

EXPORT void load(const double* xs, const double* ys, long rows) {
    inputs.assign(xs, xs + rows * INPUTS);
    targets.assign(ys, ys + rows * OUTPUTS);
}

EXPORT void train(double* theta, long steps) {
    learner.controller = Controller();
    const double* start = theta;
    learner.network.each_parameters([&](auto& parameters) {
        for (auto& w : parameters.value) w = *start++;
    });
    const long rows = inputs.size() / INPUTS;
    for (long step = 0, row = 0; step < steps; step++) {
        for (int n = 0; n < BATCH; n++, row = row + 1 == rows ? 0 : row + 1) {
            std::copy_n(&inputs[row * INPUTS], INPUTS, x[n]);
            std::copy_n(&targets[row * OUTPUTS], OUTPUTS, y[n]);
        }
        learner.step(x, y);
    }
    learner.network.each_parameters([&](auto& parameters) {
        for (auto& w : parameters.value) *theta++ = real(w);
    });
}
