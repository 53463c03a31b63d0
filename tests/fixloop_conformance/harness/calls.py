"""Calls of `train` for tests to draw. Hypothesis draws every size, format and number."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from fixloop_conformance.harness import words
from fixloop_conformance.harness.choices import FRACTION_BITS, Choices
from fixloop_conformance.harness.coverage import share
from fixloop_conformance.harness.pasting import call_text
from fixloop_conformance.harness.trimming import trimmed
from fixloop_oracle.formats import parse_format

# Compiled code works on several values at once, so sizes fall on both sides of 8 and 16.
LANE_SIZES = (7, 8, 9, 15, 16, 17)
_MOST_PRODUCTS = 400  # parameters × batch × steps, beyond which a run gets fewer steps
_ROLE_OF = {"x": "input", "y": "target", "theta": "weight"}


class Call(dict):
    """The keywords of `train`. It prints as a call to paste."""

    def but(self, **changes) -> "Call":
        return Call(self, **changes)

    def __repr__(self) -> str:
        return call_text(self)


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
    choose = Choices(draw)
    *layers, batch = _sizes(choose, choose.one_of(sorted(depths)), lanes)
    bias, regime = choose.sometimes(50), choose.one_of(regimes)
    affordable = max(min(steps), _MOST_PRODUCTS // (sum(layer_sizes(layers, bias)) * batch))
    step_count = min(choose.one_of(steps), affordable)
    rows = batch if one_batch else min(choose.between(1, 2 * batch + 3), step_count * batch + 1)
    settings = {
        "layers": layers,
        "bias": bias,
        "batch": batch,
        "steps": step_count,
        "controller": draw(controllers),
        "loss": choose.one_of(["mse", "half_sse"]),
        "learning_rate": choose.one_of(learning_rates),
        "precision": words.precision(choose, regime, len(layers) - 1),
    }
    case = _suited_to(choose, regime, Call(**_data(choose, layers, bias, rows), **settings))
    case = case.but(**trimmed(choose, case, min(depths)))
    depth = len(case["layers"]) - 1
    return case.but(precision=words.without_unused_overrides(case["precision"], depth))


def _sizes(choose: Choices, depth: int, lanes: bool) -> list[int]:
    """The layers and then the batch: small sizes, of which up to two grow to a lane size."""
    sizes = [choose.between(1, 4) for _ in range(depth + 2)]
    for _ in range(choose.between(0, 2 * lanes)):
        sizes[choose.between(0, len(sizes) - 1)] = choose.one_of(LANE_SIZES)
    return sizes


def _data(choose: Choices, layers: list[int], bias: bool, rows: int) -> dict[str, np.ndarray]:
    sizes = layer_sizes(layers, bias)
    shapes = {"x": (rows, layers[0]), "y": (rows, layers[-1]), "theta": (sum(sizes),)}
    # Coarse grids give ties and exact zeros; the finest gives full-length mantissas.
    bits = choose.one_of([1, 3, 6, FRACTION_BITS, FRACTION_BITS])
    if choose.sometimes(15):
        # Equal terms of one sign reach the bound on a sum that a fast path may rely on.
        return {name: np.full(shape, choose.values((), bits)) for name, shape in shapes.items()}
    arrays = {name: choose.values(shape, bits) for name, shape in shapes.items()}
    # Weights shrink as a layer's inputs grow in number, so that its outputs stay near 1 in size.
    spreads = [1 if inputs == 1 else 0.5 if inputs <= 4 else 0.25 for inputs in layers[:-1]]
    return arrays | {"theta": arrays["theta"] * np.repeat(spreads, sizes)}


def _suited_to(choose: Choices, regime: str, case: Call) -> Call:
    if regime in words.DATA_EXPONENTS:
        return _rescaled(choose, case, words.DATA_EXPONENTS[regime])
    if regime == "brim":
        return _at_the_limits(case)
    return _off_by_a_hair(choose, case) if regime == "hairline" else case


def _rescaled(choose: Choices, case: Call, most: int) -> Call:
    exponents = [0, most, -most, choose.between(-most, most)]
    return case.but(**{k: case[k] * 2.0 ** choose.one_of(exponents) for k in _ROLE_OF})


def _at_the_limits(case: Call) -> Call:
    """Values of 1 or more in size move to a limit of their format, or to one LSB from it."""

    def moved(values, format):
        if format == "float":
            return values
        fixed = parse_format(format)
        limit = np.where(values > 0, fixed.codes[1], fixed.codes[0])
        offset = np.floor(2 * values) % 3 - 1
        return np.where(abs(values) < 1, values, (limit + offset) * float(fixed.lsb))

    return case.but(**{k: moved(case[k], case["precision"][role]) for k, role in _ROLE_OF.items()})


def _off_by_a_hair(choose: Choices, case: Call) -> Call:
    def moved(value):
        hairs = choose.one_of([0, 1, -1, 2, -2, 3, -3])
        return round(2 * value) / 2 + hairs * 2.0**-words.HAIR_BITS

    arrays = {name: np.vectorize(moved, otypes=[float])(case[name]) for name in _ROLE_OF}
    return case.but(**arrays, learning_rate=moved(0.5))
