"""Runs with made-up logs, for tests of storing and drawing that need no engine."""

import numpy as np

from fixloop.results.run import Run
from fixloop.storage import fields

STEP_FIELDS = fields.table("ablation").sections["steps"]
COUNTERS = ("input", "bias", "scaled_error")
SETTINGS = {
    "layers": [4, 8, 2],
    "bias": True,
    "loss": "mse",
    "learning_rate": 0.05,
    "batch": 1,
    "precision": {},
    "controller": {"name": "none"},
}


def made_up_log(rows, layers=2, levels=("full", "hessian"), seed=0):
    random = np.random.default_rng(seed)
    log = {}
    for name, field in STEP_FIELDS.items():
        if field.level in (None, *levels):
            shape = (rows, layers) if field.list else rows
            for each in dict.fromkeys(name.replace("NAME", counter) for counter in COUNTERS):
                whole = field.type == "integer"
                log[each] = random.integers(0, 2, shape) if whole else random.random(shape)
    return log | {"step": np.arange(rows)}


def made_up_run(rows=5, layers=2, levels=("full", "hessian"), **changes):
    given = {
        "theta": np.array([0.1, -0.25, 3.0]),
        "log": made_up_log(rows, layers, levels),
        "settings": SETTINGS,
        "steps": rows,
        "stopped": False,
        "overflows": {counter: [0] * layers for counter in COUNTERS},
        "lost_updates": 0,
    }
    return Run(**given | changes)
