// Test bench: trains on inputs.txt and targets.txt from weights.txt, for as long as counts.txt says,
// and writes trace/trace.txt.
//
//   g++ -I AP_TYPES *.cpp -o sim && ./sim && fixloop verify .
//
// AP_TYPES is the folder that holds ap_fixed.h.
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "monitors.h"

using Integers = std::vector<long long>;

static Weights weights;
static State before;
static Monitors monitors;
static Inputs x;
static Targets y;
static Outputs prediction;
static FILE* trace;

static void fail(const char* path, const char* cause) {
    std::fprintf(stderr, "%s: %s\n", path, cause);
    std::exit(2);
}

// ---- Reading ----

struct File {
    const char* path;
    FILE* file;

    explicit File(const char* path) : path(path), file(std::fopen(path, "r")) {
        if (!file) fail(path, "cannot be read; run the bench in the exported folder");
    }

    long long next() {
        long long number;
        if (std::fscanf(file, "%lld", &number) != 1) fail(path, "has too few codes");
        return number;
    }

    long long count() {
        long long number;
        if (std::fscanf(file, "%lld", &number) != 1 || number < 1)
            fail(path, "expected STEPS EVERY, and then ROWS STEPS for each phase, all from 1 up");
        return number;
    }

    Integers rows(long long count, int columns) {
        Integers codes;
        for (long long row = 0; row < count; row++)
            for (int k = 0; k < columns; k++) codes.push_back(next());
        return codes;
    }
};

template <class Code, class T> void assign(T& value, long long code) {
    value = cast<T>(from_code<Code>(ap_int<64>(code)));
}

template <class Code, class T, int N> void assign(T (&row)[N], const Integers& table, long long index) {
    for (int k = 0; k < N; k++) assign<Code>(row[k], table[index * N + k]);
}

template <class Code, class T> void read(T& value, File& file) { assign<Code>(value, file.next()); }
template <class Code, class T, int N> void read(T (&values)[N], File& file) {
    for (T& value : values) read<Code>(value, file);
}

static void load_weights() {
    File file("weights.txt");
    each_parameter(weights, [&](auto& values, auto code) { read<decltype(code)>(values, file); });
    learner(true, weights, x, y, prediction);
    monitors.start();
}

// ---- Tracing ----

static void print(double value) { std::fprintf(trace, " %.17g", value); }
static void print(float value) { print(double(value)); }
template <class T> void print(const T& value) { std::fprintf(trace, " %lld", (long long)value.V.to_int64()); }
template <class T, int N> void print(const T (&values)[N]) {
    for (const T& value : values) print(value);
}

static void open_trace() {
#ifdef _WIN32
    mkdir("trace");
#else
    mkdir("trace", 0777);
#endif
    trace = std::fopen("trace/trace.txt", "w");
    if (!trace) fail("trace/trace.txt", "cannot be written");
}

static void trace_header(long long steps, long long every) {
    std::fprintf(trace, "fixloop-trace 1\nexport %s\nvalues codes\n", EXPORT);
    std::fprintf(trace, "steps 0 %lld %lld\ntensors", steps - 1, every);
    each_tensor(learner_step, monitors, [](const char* name, const auto&) {
        std::fprintf(trace, " %s", name);
    });
    std::fprintf(trace, "\n");
}

static void trace_step(long long step) {
    each_tensor(learner_step, monitors, [&](const char* name, const auto& values) {
        std::fprintf(trace, "%lld %s", step, name);
        print(values);
        std::fprintf(trace, "\n");
    });
}

// ---- Training ----

// The run goes on past a void step, so that the trace is whole and `verify` can say what went wrong.
static void take_step(long long step) {
    before = learner_state;
    const bool learnt = learner(false, weights, x, y, prediction);
    monitors.compute(before, learner_step, x, y);
    static bool told = false;
    if (learnt && monitors.valid) monitors.commit();
    else if (!told) told = std::fprintf(stderr, "Step %lld is void: a value is not finite\n", step);
}

int main() {
    open_trace();  // first, so that a failed run leaves no earlier trace to pass in its place
    File counts("counts.txt"), inputs("inputs.txt"), targets("targets.txt");
    const long long steps = counts.count(), every = counts.count();
    trace_header(steps, every);
    load_weights();
    for (long long step = 0; step < steps;) {
        const long long rows = counts.count(), length = counts.count();
        if (length > steps - step) fail("counts.txt", "its phases have more steps than it declares");
        const Integers xs = inputs.rows(rows, INPUTS), ys = targets.rows(rows, OUTPUTS);
        for (long long end = step + length, row = 0; step < end; step++) {
            for (int n = 0; n < BATCH; n++, row = (row + 1) % rows) {
                assign<InputCode>(x[n], xs, row);
                assign<TargetCode>(y[n], ys, row);
            }
            take_step(step);
            if (step % every == 0) trace_step(step);
        }
    }
    std::fprintf(trace, "end\n");
    if (std::ferror(trace) || std::fclose(trace)) fail("trace/trace.txt", "cannot be written");
    std::printf("Ran %lld steps and wrote trace/trace.txt\n", steps);
}
