"""How often does each controller fail on random small networks whose input gain jumps?

    python examples/drift_grid.py          # the comparison, on seeds that nothing was tuned on
    python examples/drift_grid.py --tune   # constant rates and shift_throttle's limits

Each network starts as its own teacher. At step 100 its inputs are multiplied by a gain while the
targets stay, and it learns for 2,000 more steps. A run fails unless its error on fresh, noiseless
rows then ends under a tenth of the outputs' mean variance.
"""

import argparse
import logging
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import fixloop

TUNING_SEEDS, TEST_SEEDS = (0, 1), (101, 102)
SHAPES, TEACHERS = 14, 16  # for each seed, and for each shape
BATCHES = (1, 4, 32, 1, 8, 16, 2)
DRIFT_STEP, STEPS, HELD_OUT = 100, 2100, 500
WORDS = {
    "activation": (12, 5),
    "weight": (12, 3),
    "gradient": (12, 4),
    "update": (12, 2),
    "accumulator": (24, 12),
    "rate": (18, 4),
}
TWELVE_BITS = {role: f"ap_fixed<{w},{i},AP_RND,AP_SAT>" for role, (w, i) in WORDS.items()}
RESIDUAL_BITS = 8
CONSTANT_RATE = 0.05  # the best that --tune finds, on both grids


class Grid(NamedTuple):
    title: str
    greatest_gain: float
    precisions: tuple
    rounding: str
    gradient_bits: int  # of the narrowest of its precisions


GRIDS = (
    Grid("`wide` and 12 bits, stochastic", 7, ("wide", TWELVE_BITS), "stochastic", 12),
    Grid("`tight`, residual", 3, ("tight",), "residual", 10),
)
SHIFT = {"controller": "shift_throttle"}
STORING_A_GRADIENT = {
    "`dynamic_global_throttle`": {"controller": "dynamic_global_throttle"},
    "`enabol_table`": {"controller": {"name": "enabol_table", "reset": "never"}},
}


class Case(NamedTuple):
    settings: dict
    x: np.ndarray
    labels: np.ndarray
    clean: np.ndarray


def forward(x, theta, layers):
    for layer, (inputs, outputs) in enumerate(pairwise(layers)):
        weight, bias, theta = np.split(theta, [inputs * outputs, (inputs + 1) * outputs])
        x = (np.maximum(x, 0) if layer else x) @ weight.reshape(outputs, inputs).T + bias
    return x


def draw_teacher(random, layers):
    parts = [
        (random.normal(size=outputs * inputs) / inputs**0.5, 0.2 * random.normal(size=outputs))
        for inputs, outputs in pairwise(layers)
    ]
    return np.concatenate([part for layer in parts for part in layer])


def draw_case(random, grid, layers, batch, number):
    """Every second case has label noise of 20%, and the precisions take turns in pairs."""
    theta = draw_teacher(random, layers)
    gain, rate = random.uniform(1.5, grid.greatest_gain), random.uniform(0.05, 0.9)
    x = random.uniform(size=(STEPS * batch + HELD_OUT, layers[0]))
    clean = forward(x, theta, layers)
    x[DRIFT_STEP * batch :] *= gain
    labels = clean + 0.2 * (number % 2) * clean.std(0) * random.normal(size=clean.shape)
    settings = {
        "layers": layers,
        "batch": batch,
        "theta": theta,
        "learning_rate": rate,
        "precision": grid.precisions[number // 2 % len(grid.precisions)],
        "weight_rounding": grid.rounding,
    }
    return Case(settings, x, labels, clean)


def cases(grid, seed):
    """Shapes of one layer and of two take turns."""
    random = np.random.default_rng(seed)
    for shape in range(SHAPES):
        layers = random.integers(2, 11, 2 + shape % 2).tolist()
        for number in range(TEACHERS):
            yield draw_case(random, grid, layers, BATCHES[shape % len(BATCHES)], number)


def fails(case, changes):
    stream, settings = (case.x[:-HELD_OUT], case.labels[:-HELD_OUT]), case.settings | changes
    run = fixloop.train(*stream, **settings, steps=STEPS, log="basic", log_every=STEPS)
    clean = case.clean[-HELD_OUT:]
    error = np.mean((forward(case.x[-HELD_OUT:], run.theta, settings["layers"]) - clean) ** 2)
    return not error < 0.1 * clean.var(0).mean()


def figures(failed):
    """From a row for each shape. Its teachers are alike, so the standard error is over shapes."""
    by_depth = failed[0::2], failed[1::2]
    error = np.sqrt(sum(it.mean(1).var(ddof=1) / len(it) for it in by_depth)) / 2
    parts = failed[:, 0::2], failed[:, 1::2], *by_depth
    return [f"{100 * failed.mean():.1f} ± {100 * error:.1f}%", *(f"{p.mean():.1%}" for p in parts)]


def extra_bits(grid, name, changes):
    has_residual = changes.get("weight_rounding", grid.rounding) == "residual"
    return RESIDUAL_BITS * has_residual + grid.gradient_bits * (name in STORING_A_GRADIENT)


def print_table(grid, seeds, rivals):
    drawn = (case for seed in seeds for case in cases(grid, seed))
    failed = np.array([[fails(case, changes) for changes in rivals.values()] for case in drawn])
    print(f"\n{grid.title}: {len(failed)} runs each\n")
    print("| controller | extra bits | fails | clean | noisy | one layer | two layers |")
    print("|---" * 7 + "|")
    for (name, changes), column in zip(rivals.items(), failed.T, strict=True):
        cells = [name, extra_bits(grid, name, changes), *figures(column.reshape(-1, TEACHERS))]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def constant(rate):
    return {f"`none`, η = {rate}": {"controller": "none", "learning_rate": rate}}


def compared(grid):
    rivals = {
        "`shift_throttle`": SHIFT,
        "`streaming_throttle`": {"controller": "streaming_throttle"},
        **constant(CONSTANT_RATE),
        **STORING_A_GRADIENT,
        "`none`": {"controller": "none"},
        "`shift_throttle`, plain rounding": SHIFT | {"weight_rounding": "plain"},
    }
    if grid.precisions == ("tight",):
        finer = {"preset": "tight", "gradient": "ap_fixed<14,4,AP_RND,AP_SAT>"}
        rivals["`shift_throttle`, 14-bit `gradient`"] = SHIFT | {"precision": finer}
    return rivals


def tuned(grid):
    rivals = {}
    for rate in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2):
        rivals |= constant(rate)
    for chi, polyak in ((1.8, 0.8), (1.8, 0.4), (1.8, 1.6), (0.9, 0.8), (0.9, 1.6)):
        law = {"name": "shift_throttle", "chi": chi, "polyak": polyak}
        rivals[f"`shift_throttle`, chi {chi}, polyak {polyak}"] = {"controller": law}
    return rivals


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tune", action="store_true", help="use the tuning seeds and candidates")
    seeds, rivals = (TUNING_SEEDS, tuned) if parser.parse_args().tune else (TEST_SEEDS, compared)
    logging.disable(logging.WARNING)  # many of these runs are meant to overflow
    for grid in GRIDS:
        print_table(grid, seeds, rivals(grid))


if __name__ == "__main__":
    main()
