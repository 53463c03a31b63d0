// Test bench: trains on inputs.txt and targets.txt from weights.txt, and writes trace/trace.txt.
//
//   g++ -I AP_TYPES *.cpp -o sim && ./sim && fixloop verify .
//
// AP_TYPES is the folder that holds ap_fixed.h.
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "training.h"

static Learner learner;
static Inputs x;
static Targets y;
static FILE* trace;
static long TRACE_EVERY;

static void fail(const char* path, const char* cause) {
    std::fprintf(stderr, "%s: %s\n", path, cause);
    std::exit(2);
}

// Each file holds integer codes. A code times the LSB it was exported with is the exact value.
struct Codes {
    const char* path;
    FILE* file;

    explicit Codes(const char* path) : path(path), file(std::fopen(path, "r")) {
        if (!file) fail(path, "cannot be read; run the bench in the exported folder");
    }

    Vector take(size_t count, double lsb) {
        Vector values;
        for (long long code; values.size() < count; values.push_back(code * lsb))
            if (std::fscanf(file, "%lld", &code) != 1) fail(path, "has too few codes");
        return values;
    }
};

template <class T, int N> void assign(T (&row)[N], const Vector& table, size_t index = 0) {
    for (int k = 0; k < N; k++) row[k] = table[index * N + k];
}

static void load_weights() {
    Codes codes("weights.txt");
    const double* unit = THETA_LSB;
    learner.network.each_parameters([&](auto& parameters) {
        const size_t count = std::extent<decltype(parameters.value)>::value;
        assign(parameters.value, codes.take(count, *unit++));
    });
}

template <class Visit> void each_tensor(Visit visit) {
    visit("input", x);
    visit("target", y);
    learner.network.each_layer([&](auto& layer) {
        const std::string index = "." + std::to_string(layer.INDEX);
        visit("accumulator" + index, layer.accumulator);
        visit("activation" + index, layer.activation);
        visit("delta" + index, layer.delta);
        const auto visit_parameters = [&](const std::string& name, const auto& parameters) {
            visit(name + "_gradient" + index, parameters.gradient);
            visit("raw_" + name + "_update" + index, parameters.raw_update);
            visit(name + "_update" + index, parameters.update);
            visit(name + index, parameters.value);
        };
        visit_parameters("weight", layer.weight);
        if (BIAS) visit_parameters("bias", layer.bias);
    });
    visit("loss", loss(learner.network, y));
    visit("curvature", learner.controller.curvature);
    visit("instability", learner.controller.instability);
    if (FLOAT_RATE) visit("alpha", learner.alpha);
    else visit("alpha", to_rate(learner.alpha));
}

static void print(double value) { std::fprintf(trace, " %.17g", value); }
template <class T> void print(const T& value) { std::fprintf(trace, " %lld", code(value)); }
template <class T, int N> void print(const T (&values)[N]) {
    for (const T& value : values) print(value);
}

static void begin_trace() {
#ifdef _WIN32
    mkdir("trace");
#else
    mkdir("trace", 0777);
#endif
    trace = std::fopen("trace/trace.txt", "w");
    if (!trace) fail("trace/trace.txt", "cannot be written");
    std::fprintf(trace, "fixloop-trace 1\nexport %s\nvalues codes\n", EXPORT);
    std::fprintf(trace, "steps 0 %ld %ld\ntensors", STEPS - 1, TRACE_EVERY);
    each_tensor([](const std::string& name, const auto&) {
        std::fprintf(trace, " %s", name.c_str());
    });
    std::fprintf(trace, "\n");
}

static void trace_step(long step) {
    each_tensor([&](const std::string& name, const auto& values) {
        std::fprintf(trace, "%ld %s", step, name.c_str());
        print(values);
        std::fprintf(trace, "\n");
    });
}

int main() {
    TRACE_EVERY = Codes("counts.txt").take(2, 1)[1];
    begin_trace();  // first, so that a failed run leaves no earlier trace to pass in its place
    load_weights();
    Codes inputs("inputs.txt"), targets("targets.txt");
    long step = 0;
    for (const Phase& phase : PHASES) {
        const Vector xs = inputs.take(phase.rows * INPUTS, INPUT_LSB);
        const Vector ys = targets.take(phase.rows * OUTPUTS, TARGET_LSB);
        for (long done = 0, row = 0; done < phase.steps; done++, step++) {
            for (int n = 0; n < BATCH; n++, row = (row + 1) % phase.rows) {
                assign(x[n], xs, row);
                assign(y[n], ys, row);
            }
            learner.step(x, y);
            if (step % TRACE_EVERY == 0) trace_step(step);
        }
    }
    std::fprintf(trace, "end\n");
    if (std::ferror(trace) || std::fclose(trace)) fail("trace/trace.txt", "cannot be written");
    std::printf("Ran %ld steps and wrote trace/trace.txt\n", step);
}
