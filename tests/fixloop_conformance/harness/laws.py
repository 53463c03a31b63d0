"""Controller settings for tests to draw. The oracle's table says which laws and settings exist."""

from hypothesis import strategies as st

from fixloop_conformance.harness.calls import call
from fixloop_conformance.harness.reference import learner_of
from fixloop_oracle.controllers import laws

GATE = "observer_gate"  # an experiment, which a core implementation need not have
NAMES = tuple(name for name in laws() if name != GATE)
WITH_A_RAIL = tuple(name for name, law in laws().items() if law.rail)
THROTTLE = "dynamic_global_throttle"

# Values that make a setting matter within a few steps. Others are drawn around their default.
_SAMPLES = {
    "ema": [0.5, 0.3, 1.0],
    "epsilon": [1e-8, 0.25],
    "beta": [1.0, 0.0, 0.3, 40.0],
    "alpha_min": [0.0, 0.3, 1.0],
    "k_max": [0.5, 0.1, 2.0],
    "gain_norm": ["spectral"],
    "kappa": [0.7, 0.2, 2.0],
    "max_norm": [0.1, 3.0],
    "max_value": [0.1, 0.7],
    "chi": [0.02, 0.3, 1.0],
    "order": [1, 2],
    "arm": ["off", "entropy_only"],
    "sensor": ["moved"],
    "reset": ["never"],
}
_OWN_SAMPLES = {"enabol_table": {"order": [1]}}


def defaults(name: str) -> dict:
    tiny = call([[1]], [[1]], layers=[1, 1], theta=[1], controller={"name": name})
    return {key: value for key, value in learner_of(tiny).controller.items() if key != "name"}


def controllers(*names: str, **given):
    """Any of these laws, with each setting left to its default or drawn. `given` ones are set."""
    return st.one_of([_controller(name, given) for name in names])


def _controller(name: str, given: dict):
    always = {"name": st.just(name)} | {key: st.sampled_from(v) for key, v in given.items()}
    samples = _SAMPLES | _OWN_SAMPLES.get(name, {})
    optional = {
        key: st.sampled_from(samples.get(key) or _near(default))
        for key, default in defaults(name).items()
        if key not in given
    }
    return st.fixed_dictionaries(always, optional=optional)


def _near(default) -> list:
    if isinstance(default, bool):
        return [not default]
    return [default / 2, default / 10] if isinstance(default, float) else [default]
