"""Every numeric option: its default, the ends of its range, and the first values beyond them."""

import math

import pytest

from fixloop.errors import InputError
from fixloop.learners.activations import parse_activation
from fixloop.learners.controllers.registry import parse_controller
from fixloop.learners.datapaths.registry import parse_datapath
from fixloop.learners.optimizers import parse_optimizer
from fixloop.learners.rounding import parse_rounding
from fixloop.learners.schedules import parse_schedule

ABOVE_ZERO, BELOW_ONE = math.ulp(0), math.nextafter(1, 0)
POSITIVE, SHARE = (ABOVE_ZERO, None), (0.0, 1.0)
# For each way of reading: a name, its option, the default, and the least and the greatest value.
OPTIONS = {
    parse_controller: [
        ("none", "ema", 0.1, ABOVE_ZERO, 1.0),
        ("none", "epsilon", 0.001, *POSITIVE),
        ("dynamic_global_throttle", "beta", None, 0.0, None),
        ("dynamic_global_throttle", "alpha_min", 0.01, *SHARE),
        ("global_static_kappa_scale", "k_max", None, *POSITIVE),
        ("clip_norm", "max_norm", 1, *POSITIVE),
        ("clip_value", "max_value", 1, *POSITIVE),
        ("margin_throttle", "ema", 0.05, ABOVE_ZERO, 1.0),
        ("margin_throttle", "chi", 1.5, *POSITIVE),
        ("margin_throttle", "order", 0, 0, 2),
        ("streaming_throttle", "chi", 1.8, *POSITIVE),
        ("streaming_throttle", "polyak", 0.8, *POSITIVE),
        ("shift_throttle", "chi", 1.8, 1 / 64, 64.0),
        ("shift_throttle", "polyak", 0.8, 1 / 64, 64.0),
        ("observer_gate", "drift_eps", 0.001, *POSITIVE),
        ("enabol_table", "order", 0, 0, 1),
        ("enabol_table", "chi", 1.5, *POSITIVE),
        ("enabol_table", "epsilon", 1e-12, *POSITIVE),
        ("enabol_table", "alpha_min", 0, *SHARE),
        ("enabol_table", "alpha_max", 1, *SHARE),
        ("enabol_table", "k_alpha", 0.1, *SHARE),
    ],
    parse_datapath: [
        ("default", "delay", 0, 0, 64),
        ("default", "reuse", 1, 1, None),
        ("lms", "delay", 0, 0, 64),
        ("lms", "leak", 0, *SHARE),
        ("lms", "epsilon", 0.001, *POSITIVE),
    ],
    parse_activation: [("leaky_relu", "slope", 0.01, *SHARE)],
    parse_rounding: [("stochastic", "bits", 8, 1, 24)],
    parse_optimizer: [
        ("sgd", "weight_decay", 0, *SHARE),
        ("momentum", "beta", 0.9, 0.0, BELOW_ONE),
        ("adam", "beta1", 0.9, 0.0, BELOW_ONE),
        ("adam", "beta2", 0.999, 0.0, BELOW_ONE),
        ("adam", "epsilon", 1e-8, *POSITIVE),
    ],
    parse_schedule: [
        ("step", "steps", 5, 1, 2**32 - 1),
        ("step", "floor", 0, *SHARE),
        ("step", "factor", 0.5, ABOVE_ZERO, 1.0),
    ],
}


def beyond(end, side):
    return end + side if isinstance(end, int) else math.nextafter(end, side * math.inf)


@pytest.mark.parametrize(
    ("parse", "name", "key", "default", "least", "greatest"),
    [pytest.param(parse, *it, id=f"{it[0]}.{it[1]}") for parse in OPTIONS for it in OPTIONS[parse]],
)
def test_an_option(parse, name, key, default, least, greatest):
    def read(**options):
        found = parse({"name": name, **({"steps": 5} if name == "step" else {}), **options})
        return found.options[key] if parse is parse_datapath else getattr(found, key)

    assert read() == default
    for end, side in [(least, -1), (greatest, 1)][: 1 if greatest is None else 2]:
        assert read(**{key: end}) == end
        with pytest.raises(InputError, match=key):
            read(**{key: beyond(end, side)})


def test_a_table_has_a_power_of_two_of_entries_from_16_to_65536():
    assert parse_activation("tanh").table_size == 1024
    for size in (16, 32, 65536):
        assert parse_activation({"name": "tanh", "table_size": size}).table_size == size
    for size in (8, 17, 18, 48, 131072):
        with pytest.raises(InputError, match="table_size"):
            parse_activation({"name": "tanh", "table_size": size})
