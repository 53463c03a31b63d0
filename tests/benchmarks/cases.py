"""The training runs that fixloop and its peers are timed on, each with its target ratio."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.formats.precision import Precision

ROWS = 2000
THROTTLE = "dynamic_global_throttle"

_WIDE = {role: str(fmt) for role, fmt in Precision.resolve("wide", 1)[0].items()}
PRECISIONS = {
    "wide": "wide",
    "wrap": {role: fmt.replace(",AP_RND,AP_SAT", "") for role, fmt in _WIDE.items()},
    "even": {role: fmt.replace("AP_RND", "AP_RND_CONV") for role, fmt in _WIDE.items()},
    "saturating": "tight",
    "wrapping": {
        role: str(fmt).replace(",AP_RND,AP_SAT", "")
        for role, fmt in Precision.resolve("tight", 1)[0].items()
    },
    "words32": {
        "preset": "wide",
        **dict.fromkeys(("input", "target", "activation"), "ap_fixed<32,8,AP_RND,AP_SAT>"),
        **dict.fromkeys(("weight", "bias", "gradient", "update"), "ap_fixed<32,8,AP_RND,AP_SAT>"),
        **dict.fromkeys(("accumulator", "batch_accumulator"), "ap_fixed<48,20,AP_RND,AP_SAT>"),
    },
    "float": "float",
    "single": "ap_fixed<16,6>",
}


@dataclass(frozen=True)
class Case:
    formats: str
    layers: tuple
    batch: int
    controller: str = THROTTLE
    more: tuple = ()
    """Further keywords of `train`, as pairs."""

    def __str__(self):
        controller = {THROTTLE: "throttle"}.get(self.controller, self.controller)
        more = [value for _, value in self.more]
        return "-".join(
            [self.formats, "x".join(map(str, self.layers)), f"b{self.batch}", controller, *more]
        )

    @property
    def diverges(self):
        return self.formats in ("saturating", "wrapping")

    @property
    def peers(self):
        """`ap_fixed` and APyTypes are far from the fastest, so a few cases are enough for them."""
        if (
            self.formats in ("float", "single")
            or self.more
            or self.controller not in (THROTTLE, "none")
        ):
            return ()
        few = (
            self.formats == "wide"
            and self.controller == THROTTLE
            and self.layers in (SMALL, MEDIUM)
        )
        return ("plain", "ac_fixed", "ap_fixed", "apytypes") if few else ("plain", "ac_fixed")

    @property
    def steps(self):
        """About a twentieth of a second's worth."""
        weights = sum(inputs * outputs for inputs, outputs in pairwise(self.layers))
        return int(np.clip(6e8 / (weights + 50) / (self.batch + 3), 50, 1_000_000))

    @property
    def settings(self):
        return {
            "layers": list(self.layers),
            "learning_rate": 0.5 if self.diverges else 0.02,
            "batch": self.batch,
            "precision": PRECISIONS[self.formats],
            "controller": self.controller,
            **dict(self.more),
        }

    @property
    def loop(self):
        return Loop.build(**self.settings)

    def data(self):
        """Inputs, targets from a ReLU teacher, and starting weights."""
        rng = np.random.default_rng(0)
        gain = 8 if self.diverges else 1
        x = rng.uniform(-gain, gain, (ROWS, self.layers[0]))
        y, theta = x, []
        for index, (inputs, outputs) in enumerate(pairwise(self.layers)):
            teacher = rng.normal(0, inputs**-0.5, (outputs, inputs))
            y = (np.maximum(y, 0) if index else y) @ teacher.T
            theta += [rng.normal(0, gain * inputs**-0.5, outputs * inputs), np.zeros(outputs)]
        return x, y.argmax(axis=1) if dict(self.more).get("loss") else y, np.concatenate(theta)

    @property
    def goal(self):
        """How many times faster than the fastest peer fixloop is meant to be."""
        return 4 if self.batch >= 16 else 2


SMALL, MEDIUM, LARGE = (4, 8, 2), (16, 64, 2), (64, 128, 16)
WIDE_CASES = [
    Case("wide", layers, batch, controller)
    for layers, batches, controllers in [
        ((1, 2), (50,), ["none"]),
        ((1, 3), (256,), ["none"]),
        ((2, 2), (24,), ["none"]),
        ((2, 33), (16,), ["none"]),
        ((2, 64), (32,), ["none"]),
        ((8, 2), (17,), ["none"]),
        ((2, 1, 2), (1,), ["none"]),
        ((4, 1, 1), (1,), ["none"]),
        ((2, 3, 1), (1,), ["none", THROTTLE]),
        ((6, 4, 2), (1,), ["none"]),
        ((4, 2), (1, 1000), [THROTTLE]),
        (SMALL, (1, 32), ["none", THROTTLE]),
        (SMALL, (16, 1000), [THROTTLE]),
        ((7, 13, 5), (1, 3, 17), ["none", THROTTLE]),
        (MEDIUM, (1, 32), ["none", THROTTLE]),
        ((9, 31, 17, 3), (1, 100), ["none", THROTTLE]),
        (LARGE, (1, 16), ["none", THROTTLE]),
        (LARGE, (1000,), [THROTTLE]),
    ]
    for batch in batches
    for controller in controllers
]
OTHER_FORMATS = [
    Case(formats, layers, batch)
    for formats in PRECISIONS
    if formats != "wide"
    for layers, batch in [(SMALL, 1), (MEDIUM, 32)]
]
OTHER_LEARNERS = [
    *(Case("wide", MEDIUM, batch, "streaming_throttle") for batch in (1, 32)),
    *(Case("wide", MEDIUM, batch, "none", (("datapath", "enabol"),)) for batch in (1, 32)),
    Case("wide", MEDIUM, 32, "enabol_table", (("datapath", "enabol"),)),
    Case("wide", MEDIUM, 1, "none", (("datapath", "eclair"),)),
    Case("wide", (64, 1), 1, "none", (("datapath", "lms"),)),
    *(
        Case("wide", MEDIUM, batch, "none", (setting,))
        for setting in [
            ("activation", "tanh"),
            ("loss", "cross_entropy"),
            ("optimizer", "momentum"),
            ("optimizer", "adam"),
            ("weight_rounding", "stochastic"),
            ("weight_rounding", "residual"),
        ]
        for batch in (1, 32)
    ),
]
CASES = WIDE_CASES + OTHER_FORMATS + OTHER_LEARNERS
