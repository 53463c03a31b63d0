"""Small designs of many kinds, for the tests of `check` that need no device."""

import pytest

from firmware.jobs import make_job
from fixloop.firmware.checking.bins import bins_of
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.checking.view import View
from fixloop.firmware.trace import places

SMALL = {"layers": [2, 2, 2], "batch": 2, "precision": "tight", "controller": "none"}
LMS = {"layers": [2, 1], "batch": 1}
ECLAIR = {"weight": "ap_fixed<12,4,AP_RND_CONV,AP_SAT>", "target": "ap_fixed<12,5>"}
DESIGNS = {
    "throttle": {"controller": "dynamic_global_throttle", "batch": 3},
    "enabol": {"datapath": "enabol", "controller": "enabol_table"},
    "normalised": LMS | {"datapath": {"name": "lms", "normalised": True, "delay": 2}},
    "eclair": {"datapath": "eclair", "batch": 1, "precision": ECLAIR},
    "wrapping": {"precision": "ap_fixed<10,4>"},
    "symmetric": {"precision": "ap_fixed<9,3,AP_RND_CONV,AP_SAT_SYM>"},
    "zeroing": {"precision": "ap_fixed<9,3,AP_TRN_ZERO,AP_SAT_ZERO>"},
    "long": {"precision": "ap_fixed<48,12,AP_RND,AP_SAT>"},
    "fused": {"datapath": {"name": "default", "sums": "fused", "reuse": 2}},
    "adam": {"optimizer": "adam", "precision": "wide"},
    "classifier": {"loss": "cross_entropy", "activation": "tanh"},
    "stochastic": {"weight_rounding": "stochastic"},
    "shifting": {"controller": "shift_throttle", "precision": "wide"},
}


def designs(*always):
    """Parametrises a test by every design. All but these run only at night."""
    marked = [
        pytest.param(settings, id=name, marks=[pytest.mark.nightly] * (name not in always))
        for name, settings in DESIGNS.items()
    ]
    return pytest.mark.parametrize("settings", marked)


each_design = designs("throttle", "enabol", "normalised")


def trials_of(settings, traced=None):
    return trials_for(make_job(**SMALL | settings), traced)


def trials_for(job, traced=None):
    shown = (it for it in places(job.loop) if traced is None or it.name in traced)
    model = Model(job.cast(), View(tuple(shown), tuple(range(101))))
    return Trials(model, bins_of(model))
