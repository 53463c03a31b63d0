"""Calls of `train` under each datapath of firmware.md, with its options and formats drawn."""

from hypothesis import strategies as st

from fixloop_conformance.harness import words
from fixloop_conformance.harness.calls import calls
from fixloop_conformance.harness.choices import Choices

# The standard role whose sizes suit each of a datapath's own.
SIZED_AS = {
    "default": {},
    "enabol": {
        "input_t": "input",
        "weight_t": "weight",
        "bias_t": "bias",
        "absent_bias_t": "bias",
        "accum_t": "accumulator",
        "result_t": "activation",
        "relu_t": "activation",
        "loss_t": "accumulator",
        "grad_in_t": "gradient",
        "gradient_accum_t": "batch_accumulator",
        "weight_grad_t": "gradient",
        "bias_grad_t": "gradient",
        "raw_update_t": "update",
        "update_t": "update",
        "learning_rate_t": "rate",
        "alpha_t": "rate",
    },
    "eclair": {
        "input_t": "input",
        "target": "target",
        "weight_t": "weight",
        "output_t": "activation",
    },
    "lms": {"scaled_error": "update"},
}
# The first value of each option is its default.
OPTIONS = {
    "default": {
        "sums": ["cast", "fused", "fused"],
        "reuse": [1, 2, 3],
        "subtract": [False, True],
        "delay": [0, 1, 2],
    },
    "enabol": {"hidden": ["relu_masked", "relu", "linear"]},
    "eclair": {"feedback_gain": [2, 1, 0.3]},
    "lms": {},
}
BATCHES = {"default": [1, 2, 3], "enabol": [1, 2, 4], "eclair": [1], "lms": [1]}
REGIMES = (*words.EVERY, "cramped", "cramped", "snug")
_METRIC = "controller_metric_t"
NO_CONTROLLER = st.just({"name": "none"})


@st.composite
def runs(draw, name, controllers=NO_CONTROLLER, regimes=REGIMES, named_percent=100):
    """A few steps. That share of the datapath's own roles is named, and the others follow."""
    choose = Choices(draw)
    regime, depths = choose.one_of(regimes), (1,) if name == "lms" else (1, 2, 2, 3)
    case = draw(
        calls(regimes=[regime], depths=depths, steps=(3, 5), controllers=controllers, lanes=False)
    )
    own = dict(SIZED_AS[name])
    if case["controller"]["name"] == "enabol_table":
        own[_METRIC] = "batch_accumulator"
    if name != "default":
        del case["loss"]
    if named_percent < 100:
        del case["precision"]["target"]
    _name_roles(choose, case, own, words.REGIMES[regime], named_percent)
    return case.but(
        datapath=_datapath(choose, name),
        batch=choose.one_of(BATCHES[name]),
        steps=max(1, sum(choose.keeps() for _ in range(case["steps"]))),
    )


def _datapath(choose: Choices, name: str) -> dict:
    drawn = {key: choose.one_of(values) for key, values in OPTIONS[name].items()}
    return {"name": name} | {key: it for key, it in drawn.items() if it != OPTIONS[name][key][0]}


def _name_roles(choose: Choices, case: dict, own: dict, kinds: list, percent: int) -> None:
    """Add the datapath's own roles to the call's precision. Some layers override one."""
    roles, last = case["precision"], len(case["layers"]) - 2
    for role, like in own.items():
        format = words.format_for(choose, kinds, like)
        if choose.sometimes(percent) & choose.keeps():
            roles[role] = format
        if like not in words.NETWORK_ROLES and role != _METRIC and choose.sometimes(20):
            layer = roles.setdefault("layers", {}).setdefault(str(choose.between(0, last)), {})
            layer[role] = words.format_for(choose, kinds, like)
