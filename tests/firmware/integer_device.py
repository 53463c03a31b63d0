"""A two-layer learner in plain integers, written from the clauses, in which a fault can be planted.

It shares no code with the search. A value is a whole number of 2^-POINT.
"""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

POINT = 128


@dataclass(frozen=True)
class Fault:
    site: str  # such as "accumulator.0 products"
    way: str

    def __str__(self):
        return f"{self.site}: {self.way}"


ROUNDINGS = {  # whether a value goes up from `floor`, where `half` is the sign of its rest − ½
    "truncates": lambda floor, half: False,
    "truncates toward zero": lambda floor, half: floor < 0,
    "rounds ties to even": lambda floor, half: half > 0 or (half == 0 and floor % 2),
    "rounds ties away from zero": lambda floor, half: half > 0 or (half == 0 and floor >= 0),
    "rounds ties toward zero": lambda floor, half: half > 0 or (half == 0 and floor < 0),
}
OVERFLOWS = ("wraps above", "wraps below", "overflows to zero", "lets a carry wrap", "is symmetric")
WAYS = (*ROUNDINGS, *OVERFLOWS)
LATE = "saturates only at the end"


def cast(value, format, way=None, divisor=1):
    """With AP_RND and AP_SAT, unless `way` says otherwise."""
    shift, top = POINT - format.width + format.integer, 1 << format.width - 1
    floor, rest = divmod(value, divisor << shift)
    half = 2 * rest - (divisor << shift)
    code = floor + (
        bool(rest) and bool(ROUNDINGS[way](floor, half) if way in ROUNDINGS else half >= 0)
    )
    wraps = {
        "wraps above": code >= top,
        "wraps below": code < -top,
        "lets a carry wrap": floor < top <= code,
    }
    if wraps.get(way):
        code = (code + top) % (2 * top) - top
    if way == "overflows to zero" and not -top <= code < top:
        code = 0
    if way != LATE:
        code = min(max(code, -top + (way == "is symmetric")), top - 1)
    return code << shift


class IntegerDevice:
    """The default datapath with `half_sse` and no controller. It traces only θ."""

    def __init__(self, loop, fault=None):
        self._loop, self._fault = loop, fault
        self._formats = [loop.precision[layer] for layer in (0, 1)]
        self.sites = Counter()

    def run(self, inputs, targets, weights):
        theta = [
            ([self._values(row, n, "weight") for row in w], self._values(b, n, "bias"))
            for n, (w, b) in enumerate(self._loop.unpack(weights))
        ]
        trace = {f"{name}.{n}": [] for n in (0, 1) for name in ("weight", "bias")}
        for xs, ys in zip(inputs, targets, strict=True):
            xs, ys = (
                [self._values(x, 0, "input") for x in xs],
                [self._values(y, 1, "target") for y in ys],
            )
            theta = self._step(theta, xs, ys)
            for n, (w, b) in enumerate(theta):
                trace[f"weight.{n}"].append(
                    [it >> self._shift(n, "weight") for row in w for it in row]
                )
                trace[f"bias.{n}"].append([it >> self._shift(n, "bias") for it in b])
        return trace

    def _step(self, theta, xs, ys):
        hidden = [[max(it, 0) for it in self._dense(0, x, *theta[0])] for x in xs]
        outer = [
            [
                self._cast("delta.1", 1, "gradient", a - b)
                for a, b in zip(self._dense(1, h, *theta[1]), y, strict=True)
            ]
            for h, y in zip(hidden, ys, strict=True)
        ]
        inner = [self._back(delta, h, theta[1][0]) for delta, h in zip(outer, hidden, strict=True)]
        return [self._learn(0, *theta[0], xs, inner), self._learn(1, *theta[1], hidden, outer)]

    def _dense(self, n, x, w, b):
        sums = (
            self._mac(f"accumulator.{n}", n, "accumulator", x, *it) for it in zip(w, b, strict=True)
        )
        return [self._cast(f"activation.{n}", n, "activation", it) for it in sums]

    def _back(self, delta, hidden, w):
        columns = zip(*w, strict=True)
        sums = (self._mac("backward_sum.1", 1, "accumulator", delta, it) for it in columns)
        deltas = (self._cast("delta.0", 0, "gradient", it) for it in sums)
        return [it if h > 0 else 0 for it, h in zip(deltas, hidden, strict=True)]

    def _learn(self, n, w, b, inputs, deltas):
        inputs, deltas = list(zip(*inputs, strict=True)), list(zip(*deltas, strict=True))
        ones = [1 << POINT] * self._loop.batch
        return (
            [
                [self._moved(n, "weight", it, delta, a) for it, a in zip(row, inputs, strict=True)]
                for row, delta in zip(w, deltas, strict=True)
            ],
            [self._moved(n, "bias", it, delta, ones) for it, delta in zip(b, deltas, strict=True)],
        )

    def _moved(self, n, name, old, delta, a):
        total = self._mac(f"{name}_sum.{n}", n, "batch_accumulator", delta, a)
        gradient = self._cast(f"{name}_gradient.{n}", n, "gradient", total, self._loop.batch)
        raw = self._cast(
            f"raw_{name}_update.{n}", n, "update", int(-Fraction(self._loop.rate) * gradient)
        )
        return self._cast(
            f"{name}.{n}", n, name, old + self._cast(f"{name}_update.{n}", n, "update", raw)
        )

    def _mac(self, site, n, role, left, right, start=0):
        total = cast(start, self._formats[n][role])
        for a, b in zip(left, right, strict=True):
            product = self._cast(f"{site} products", n, role, a * b >> POINT)
            total = self._cast(f"{site} sums", n, role, total + product)
        return cast(total, self._formats[n][role]) if self._way(f"{site} sums") == LATE else total

    def _cast(self, site, n, role, value, divisor=1):
        self.sites[site] += 1
        return cast(value, self._formats[n][role], self._way(site), divisor)

    def _way(self, site):
        return self._fault.way if self._fault and self._fault.site == site else None

    def _shift(self, n, role):
        return POINT - self._formats[n][role].width + self._formats[n][role].integer

    def _values(self, codes, n, role):
        return [int(it) << self._shift(n, role) for it in codes]
