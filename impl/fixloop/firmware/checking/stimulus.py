"""Cases as columns of codes: drawing them at random, and varying them."""

from itertools import accumulate, pairwise, starmap

import numpy as np

from fixloop.engine.work import size_of
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.model import Model
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number
from fixloop.learners.classification import CROSS_ENTROPY

_MOST_BATCHES = 4  # a longer case repeats them


class Stimulus:
    """A column holds the *groups*: each tensor of θ, then all inputs, then all targets."""

    def __init__(self, model: Model, steps: int, batches: int = _MOST_BATCHES) -> None:
        self.steps, self._model, self._batches = steps, model, min(steps, batches)
        nodes = [*model.theta, *model.inputs.values()]
        sizes = [size_of(model.program, at) for at in nodes]
        sizes[-2:] = (size * self._batches for size in sizes[-2:])
        rows = starmap(slice, pairwise([0, *accumulate(sizes)]))
        self._groups = dict(zip(nodes, rows, strict=True))
        self._formats = [*map(model.format_of, model.theta), *model.ports.values()]
        self._group_of = np.repeat(np.arange(len(sizes)), sizes)
        facts = np.array([(it.lsb, *it.codes) for it in self._formats])[self._group_of]
        self._lsb, self._lowest, self._highest = facts.T[..., None]
        self.size = sum(sizes)

    def case(self, codes: Floats) -> Case:
        values, batch = codes * self._lsb[:, 0] + 0.0, self._model.design.loop.batch
        *theta, x, y = (values[it] for it in self._groups.values())
        x, y = (it.reshape(self._batches, batch, -1) for it in (x, y))
        return Case(np.concatenate(theta), x, y).lasting(self.steps)

    def codes(self, case: Case) -> Floats:
        codes: Floats = case.lasting(self._batches).values / self._lsb[:, 0]
        return codes

    def given(self, codes: Floats, step: int) -> dict[int, Floats]:
        """The values of x and y in that step, and in step 0 those of θ, by node."""
        nodes, found = self._model.program.nodes, {}
        for at, rows in self._groups.items():
            if step == 0 or at not in self._model.theta:
                values = (codes[rows] * self._lsb[rows]).reshape(
                    -1, *nodes[at].shape, codes.shape[1]
                )
                found[at] = values[step % len(values)]
        return found

    def rows_of(self, node: int, step: int) -> np.ndarray:
        """Where a column has each element of a tensor of θ, or of that step's x or y."""
        group, shape = self._groups[node], self._model.program.nodes[node].shape
        rows = np.arange(group.start, group.stop).reshape(-1, *shape)
        return np.asarray(rows[step % len(rows)])

    def legal(self, codes: Floats) -> Floats:
        legal: Floats = np.rint(codes).clip(self._lowest, self._highest)
        if self._model.design.loop.loss == CROSS_ENTROPY:
            targets = self._groups[self._model.inputs["y"]]
            legal[targets] = self._one_hot(legal[targets])
        return legal

    def _one_hot(self, targets: Floats) -> Floats:
        classes, format = self._model.design.loop.layers[-1], self._formats[-1]
        one = cast_number(1, format)[0] / format.lsb  # negative if it wraps
        greatest = (targets * one).reshape(len(targets) // classes, classes, -1).argmax(axis=1)
        hot = greatest[:, None] == np.arange(classes)[:, None]
        codes: Floats = hot.reshape(targets.shape) * one
        return codes

    def drawn(self, lanes: int, rng: np.random.Generator) -> Floats:
        groups = zip(self._groups.values(), self._formats, strict=True)
        parts = [_drawn((it.stop - it.start, lanes), format, rng) for it, format in groups]
        return self._with_equal_rows(self.legal(np.vstack(parts)), rng.random(lanes) < 0.2, rng)

    def nudged(self, codes: Floats, rng: np.random.Generator) -> Floats:
        """With one code of each column moved, by an amount of any size."""
        lanes, nudged = np.arange(codes.shape[1]), codes.copy()
        rows = self._some_rows(codes, rng)
        reach = np.log2(self._highest[rows, 0] + 1) * rng.random(len(lanes)) ** 1.5
        reach = np.where(rng.random(len(lanes)) < 0.5, np.floor(reach), reach)
        nudged[rows, lanes] += rng.choice([-1, 1], len(lanes)) * 2**reach
        return self.legal(nudged)

    def varied(self, codes: Floats, rng: np.random.Generator) -> Floats:
        """With one code, a few, or a group redrawn, scaled, negated, jittered or made zero."""
        lanes: int = codes.shape[1]
        group = self._group_of[:, None] == rng.integers(len(self._formats), size=lanes)
        chosen = rng.random(codes.shape) < rng.choice([0, 0.05, 0.3, 1], lanes)
        chosen &= group | (rng.random(lanes) < 0.2)
        chosen[self._some_rows(codes, rng), np.arange(lanes)] |= ~chosen.any(axis=0)
        factors = rng.choice([0, 0, -1, -1, 2, 2, 0.5, 0.5, 4, 0.25, 3, 16, 1 / 16], lanes)
        noise = (rng.random(codes.shape) - 0.5) * 2.0 ** rng.integers(1, 9, lanes)
        way = rng.random(lanes)
        other = np.where(way < 0.4, codes * factors, codes + noise)
        other[:, way > 0.6] = self.drawn(int((way > 0.6).sum()), rng)
        varied = self.legal(np.where(chosen, other, codes))
        return self._with_equal_rows(varied, rng.random(lanes) < 0.03, rng)

    def _some_rows(self, codes: Floats, rng: np.random.Generator) -> np.ndarray:
        """A row for each column. Small groups, and codes other than zero, get more turns."""
        lanes = np.arange(codes.shape[1])
        starts, stops = np.array([(it.start, it.stop) for it in self._groups.values()]).T
        groups = rng.integers(len(starts), size=(2, len(lanes)))
        first, second = rng.integers(starts[groups], stops[groups])
        return np.asarray(np.where(codes[first, lanes] != 0, first, second))

    def _with_equal_rows(
        self, codes: Floats, lanes: np.ndarray, rng: np.random.Generator
    ) -> Floats:
        """Equal samples give the largest sums, and a mean that is exact."""
        samples = self._batches * self._model.design.loop.batch
        sample = rng.integers(samples)
        for rows in list(self._groups.values())[-2:]:
            one = codes[rows][:, lanes].reshape(samples, (rows.stop - rows.start) // samples, -1)
            codes[rows, lanes] = np.tile(one[sample], (samples, 1))
        return codes


def _drawn(shape: tuple[int, int], format: Format, rng: np.random.Generator) -> Floats:
    """Each lane has its own size, spread, count of significant bits, signs and share of zeros."""
    lanes, bits = shape[1], format.width - format.signed
    near_one = np.clip(format.width - format.integer + rng.normal(0, 1.5, lanes), 0, bits)
    tops = [rng.uniform(0, bits + 1, lanes), near_one, np.full(lanes, bits + 0.5)]
    top = np.choose(rng.choice([0, 0, 1, 1, 2], lanes), tops)
    exponents = top - rng.random(shape) * rng.choice([1, 2, 4, bits], lanes)
    unit = np.exp2(np.floor(exponents) - rng.choice([0, 1, 3, bits, bits], lanes))
    sizes = np.floor(np.exp2(exponents) / unit) * unit
    chance = rng.random(shape)
    present = rng.choice([1, 1, 1, 0.6, 0.25, 0.1, 0], lanes)
    negative = present * rng.choice([0.5, 0.5, 0.5, 0, 1], lanes) * format.signed
    drawn: Floats = sizes * ((chance < present) - 2.0 * (chance < negative))
    return drawn
