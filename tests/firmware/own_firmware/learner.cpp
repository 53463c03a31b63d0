// A 3-3-2 learner in plain integers, which traces only its weight matrices.
// `sim WORD FAULT` plants one fault in one word.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <unistd.h>

typedef int64_t code;
enum Rounding { FLOOR, UP, AWAY, EVEN };
struct Word { const char* name; int width, fraction; Rounding rounding; };

const Word WEIGHT0{"weight0", 14, 11, EVEN}, WEIGHT1{"weight1", 14, 11, EVEN};
const Word BIAS0{"bias0", 13, 10, UP}, BIAS1{"bias1", 13, 10, UP};
const Word PRODUCT{"product", 15, 11, AWAY}, SUM{"sum", 15, 11, AWAY}, HIDDEN{"hidden", 10, 7, UP};
const Word DOT{"dot", 16, 12, FLOOR}, OUT{"out", 12, 9, EVEN};
const Word MISS{"miss", 12, 9, UP}, FLIP{"flip", 12, 9, UP}, STEP{"step", 11, 11, AWAY};
const Word CHANGE{"change", 12, 11, UP}, BACK{"back", 16, 14, UP}, DELTA{"delta", 11, 10, EVEN};
const code RATE = 3;  // in sixteenths

std::string faulty_word, fault;
bool planted(const char* word, const char* kind) { return faulty_word == word && fault == kind; }

code rounded(const Word& word, code value, int dropped) {
  if (dropped <= 0) return value * (code(1) << -dropped);
  code floor = value >> dropped, half = code(1) << (dropped - 1), rest = value & (2 * half - 1);
  if (word.rounding == FLOOR) return floor;
  if (rest != half) return floor + (rest > half);
  bool up = word.rounding == UP || (word.rounding == AWAY ? value > 0 : floor & 1);
  return floor + (up != planted(word.name, value < 0 ? "negative_ties" : "positive_ties"));
}

code cast(const Word& word, code value, int fraction, bool last_term = true) {
  auto has = [&](const char* kind) { return planted(word.name, kind); };
  int dropped = fraction - word.fraction;
  code result = rounded(word, value, dropped);
  code top = code(1) << (word.width - 1 + has("bit_more") - has("bit_fewer"));
  code wrapped = ((result + top) & (2 * top - 1)) - top, bottom = has("symmetric") - top;
  if (has("late_saturation") && !last_term) return result;
  if (has("wrap") || (has("wrap_below") && result < 0)) return wrapped;
  if (has("carry_wraps") && result == top && (value >> dropped) < top) return wrapped;
  return result >= top ? top - 1 : result < bottom ? bottom : result;
}

code w0[3][3], b0[3], w1[2][3], b1[2];

void learn(const code x[3], const code y[2]) {
  code z[3], h[3], step[2];
  for (int j = 0; j < 3; j++) {
    code sum = b0[j] * 2;
    for (int i = 0; i < 3; i++) sum = cast(SUM, sum + cast(PRODUCT, w0[j][i] * x[i], 20), 11, i == 2);
    z[j] = cast(HIDDEN, sum, 11);
    h[j] = z[j] > 0 ? z[j] : 0;
  }
  for (int k = 0; k < 2; k++) {
    code dot = 0;
    for (int j = 0; j < 3; j++) dot = cast(DOT, dot * 64 + w1[k][j] * h[j], 18, j == 2);
    code miss = cast(MISS, cast(OUT, dot + b1[k] * 4, 12) - y[k], 9);
    step[k] = cast(STEP, RATE * cast(FLIP, -miss, 9), 13);
    for (int j = 0; j < 3; j++) w1[k][j] = cast(WEIGHT1, w1[k][j] + cast(CHANGE, step[k] * h[j], 18), 11);
    b1[k] = cast(BIAS1, b1[k] * 2 + step[k], 11);
  }
  for (int j = 0; j < 3; j++) {
    code back = 0;
    for (int k = 0; k < 2; k++) back = cast(BACK, back * 256 + step[k] * w1[k][j], 22, k == 1);
    bool active = planted("mask", "or_equal") ? z[j] >= 0 : z[j] > 0;
    code delta = cast(DELTA, active ? back : 0, 14);
    for (int i = 0; i < 3; i++) w0[j][i] = cast(WEIGHT0, w0[j][i] * 256 + delta * x[i], 19);
    b0[j] = cast(BIAS0, b0[j] + delta, 10);
  }
}

template <int N> void load(std::istream& file, code (&row)[N]) { for (code& it : row) file >> it; }

template <int N> void show(std::ostream& trace, int step, const char* name, code (&matrix)[N][3]) {
  trace << step << " " << name;
  for (auto& row : matrix) for (code it : row) trace << " " << it;
  trace << "\n";
}

int main(int count, char** arguments) {
  if (count == 3) faulty_word = arguments[1], fault = arguments[2];
  if (planted("bench", "silent")) return 0;
  if (planted("bench", "hang")) pause();
  std::ifstream inputs("inputs.txt"), targets("targets.txt"), weights("weights.txt");
  std::ofstream trace("trace/trace.txt");
  int steps;
  std::ifstream("counts.txt") >> steps;
  for (auto& row : w0) load(weights, row);
  load(weights, b0);
  for (auto& row : w1) load(weights, row);
  load(weights, b1);
  trace << "fixloop-trace 1\nsteps 0 " << steps - 1 << "\ntensors weight.0 weight.1\n";
  for (int step = 0; step < steps; step++) {
    code x[3], y[2];
    load(inputs, x);
    load(targets, y);
    if (planted("bench", "crash") && x[1] == -2048) abort();
    learn(x, y);
    show(trace, step, "weight.0", w0);
    show(trace, step, "weight.1", w1);
  }
  trace << "end\n";
}
