"""Calls of `train` for tests to draw.

Hypothesis draws, and so shrinks, the shape of a run. Formats and data come from one drawn seed:
the oracle is too slow to shrink hundreds of numbers one by one.
"""

from itertools import pairwise
from random import Random

import numpy as np
from hypothesis import strategies as st

from fixloop_conformance.harness import words
from fixloop_conformance.harness.coverage import share

# Compiled code works on several values at once, so sizes fall on both sides of 8 and 16.
LANE_SIZES = (7, 8, 9, 15, 16, 17)
_MOST_PRODUCTS = 700  # parameters × batch × steps, beyond which a run gets fewer steps


class Call(dict):
    """The keywords of `train`. It prints as a call to paste."""

    def but(self, **changes) -> "Call":
        return Call(self, **changes)

    def __repr__(self) -> str:
        plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in self.items()}
        return f"fixloop.train({', '.join(f'{key}={value!r}' for key, value in plain.items())})"


def call(x, y, *, layers, theta, **changes) -> Call:
    """A constructed call. Unless told otherwise it is one float step on all rows."""
    return Call(
        x=np.array(x, dtype=float),
        y=np.array(y, dtype=float),
        layers=layers,
        theta=np.array(theta, dtype=float),
        bias=False,
        loss="half_sse",
        learning_rate=0.5,
        batch=len(x),
        steps=1,
        precision=dict.fromkeys(words.ROLES, "float"),
        controller={"name": "none"},
    ).but(**changes)


def layer_sizes(layers: list[int], bias: bool) -> list[int]:
    """The number of parameters in each layer."""
    return [(inputs + bias) * outputs for inputs, outputs in pairwise(layers)]


def share_lanes(sizes: list[int], what: str) -> None:
    """Fail the test unless sizes on both sides of 8 were drawn."""
    share(f"{what} below 8", sum(size < 8 for size in sizes), len(sizes), at_least=0.2)
    share(f"{what} of 8 or more", sum(size >= 8 for size in sizes), len(sizes), at_least=0.02)


@st.composite
def calls(
    draw,
    *,
    regimes=words.FIXED,
    depths=(1, 2, 3),
    steps=(1,),
    controllers=st.just({"name": "none"}),  # noqa: B008
    learning_rates=(0.25, 0.01, 0.05, 0.1, 0.5, 1.0),
    lanes=True,
    one_batch=False,
):
    layers, batch = draw(_shapes(depths, lanes))
    bias, overrides = draw(st.booleans()), draw(st.sampled_from([False, False, True]))
    affordable = max(min(steps), _MOST_PRODUCTS // (sum(layer_sizes(layers, bias)) * batch))
    drawn = {
        "layers": layers,
        "bias": bias,
        "batch": batch,
        "steps": min(draw(st.sampled_from(steps)), affordable),
        "controller": draw(controllers),
    }
    # Hypothesis often changes one choice of its last example. Seeding with all of them makes
    # each such example a new one.
    rng = Random(repr((draw(st.integers(0, 2**32 - 1)), drawn, overrides)))
    regime = rng.choice(regimes)
    case = Call(
        **_data(rng, layers, bias, batch if one_batch else rng.randint(1, 2 * batch + 3)),
        **drawn,
        loss=rng.choice(["mse", "half_sse"]),
        learning_rate=rng.choice(learning_rates),
        precision=words.precision(rng, regime, len(layers) - 1, overrides),
    )
    if regime in words.DATA_EXPONENTS:
        return _rescaled(rng, case, words.DATA_EXPONENTS[regime])
    return _off_by_a_hair(rng, case) if regime == "hairline" else case


@st.composite
def _shapes(draw, depths, lanes):
    """Small sizes, of which up to two (the batch is one of them) grow to a lane size."""
    sizes = [draw(st.integers(1, 4)) for _ in range(draw(st.sampled_from(depths)) + 2)]
    for _ in range(draw(st.integers(0, 2 * lanes))):
        sizes[draw(st.integers(0, len(sizes) - 1))] = draw(st.sampled_from(LANE_SIZES))
    return sizes[:-1], sizes[-1]


def _off_by_a_hair(rng: Random, case: Call) -> Call:
    def moved(value):
        return round(2 * value) / 2 + rng.randint(-3, 3) * 2.0**-words.HAIR_BITS

    arrays = {name: np.vectorize(moved)(case[name]) for name in ("x", "y", "theta")}
    return case.but(**arrays, learning_rate=moved(0.5))


def _rescaled(rng: Random, case: Call, most: int) -> Call:
    exponents = [0, most, -most, rng.randint(-most, most)]
    return case.but(**{k: case[k] * 2.0 ** rng.choice(exponents) for k in ("x", "y", "theta")})


def _data(rng: Random, layers: list[int], bias: bool, rows: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(rng.getrandbits(32))
    sizes = layer_sizes(layers, bias)
    spread = np.repeat(np.sqrt(2 / np.array(layers[:-1])), sizes)
    arrays = {
        "x": generator.normal(0.3, 1, (rows, layers[0])),
        "y": generator.normal(0, 1, (rows, layers[-1])),
        "theta": generator.normal(0.1, 0.7, sum(sizes)) * spread,
    }
    if rng.random() < 0.15:
        # Equal terms of one sign reach the bound on a sum that a fast path may rely on.
        arrays = {name: np.full_like(v, rng.uniform(-2, 2)) for name, v in arrays.items()}
    # Coarse grids give ties and exact zeros; no grid gives full-length mantissas.
    grid = rng.choice([None, None, 2, 8, 64])
    return {name: np.round(v * grid) / grid + 0.0 if grid else v for name, v in arrays.items()}
