"""The training runs that fixloop and its peers are timed on, each with its target ratios."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.formats.precision import Precision

ROWS = 2000
WORK = 4e6  # parameters × samples in a run: under a second of C simulation

_WIDE = {role: str(fmt) for role, fmt in Precision.resolve("wide", 1)[0].items()}
PRECISIONS = {
    "wide": "wide",
    "wrap": {role: fmt.replace(",AP_RND,AP_SAT", "") for role, fmt in _WIDE.items()},
    "saturating": "tight",
    "words32": {
        "preset": "wide",
        **dict.fromkeys(("input", "target", "activation"), "ap_fixed<32,8,AP_RND,AP_SAT>"),
        **dict.fromkeys(("weight", "bias", "gradient", "update"), "ap_fixed<32,8,AP_RND,AP_SAT>"),
        **dict.fromkeys(("accumulator", "batch_accumulator"), "ap_fixed<48,20,AP_RND,AP_SAT>"),
    },
}


@dataclass(frozen=True)
class Case:
    formats: str
    layers: tuple
    batch: int

    def __str__(self):
        return f"{self.formats}-{'x'.join(map(str, self.layers))}-b{self.batch}"

    @property
    def settings(self):
        return {
            "layers": list(self.layers),
            "bias": True,
            "loss": "mse",
            "learning_rate": 0.5 if self.formats == "saturating" else 0.02,
            "batch": self.batch,
            "precision": PRECISIONS[self.formats],
            "controller": "dynamic_global_throttle",
        }

    @property
    def loop(self):
        return Loop.build(**self.settings)

    @property
    def steps(self):
        return int(np.clip(WORK / (self.loop.parameter_count * self.batch), 3, 50_000))

    def data(self):
        """Inputs, targets from a ReLU teacher, and starting weights."""
        rng = np.random.default_rng(0)
        gain = 8 if self.formats == "saturating" else 1
        x = rng.uniform(-gain, gain, (ROWS, self.layers[0]))
        y, theta = x, []
        for index, (inputs, outputs) in enumerate(pairwise(self.layers)):
            teacher = rng.normal(0, inputs**-0.5, (outputs, inputs))
            y = (np.maximum(y, 0) if index else y) @ teacher.T
            theta += [rng.normal(0, gain * inputs**-0.5, outputs * inputs), np.zeros(outputs)]
        return x, y, np.concatenate(theta)

    def target(self, log):
        """How many times faster than the faster peer fixloop is meant to be."""
        if self.formats != "wide" or len(self.layers) == 2:
            return 2
        if log == "full":
            return 5
        return 20 if self.batch >= 16 else 8


CASES = [
    Case(formats, layers, batch)
    for formats, layers, batches in [
        ("wide", (4, 8, 2), (1, 16, 32, 1000)),
        ("wide", (7, 13, 5), (3, 17)),
        ("wide", (16, 64, 2), (1, 32)),
        ("wide", (9, 31, 17, 3), (100,)),
        ("wide", (64, 128, 16), (1, 16, 1000)),
        ("wide", (4, 2), (1, 1000)),
        ("wrap", (4, 8, 2), (1,)),
        ("wrap", (16, 64, 2), (32,)),
        ("saturating", (4, 8, 2), (1,)),
        ("saturating", (16, 64, 2), (32,)),
        ("words32", (4, 8, 2), (1,)),
        ("words32", (16, 64, 2), (32,)),
    ]
    for batch in batches
]
