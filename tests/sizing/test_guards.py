import pytest

from fixloop.engine.loop import Loop
from fixloop.sizing.design import Design, End
from fixloop.sizing.guards import guard_bits, guarded
from fixloop.sizing.roles import purposes

LOOP = Loop.build(layers=[2, 1])
FLOORS = {End("target", "fraction"): 8, End("input", "fraction"): 2}


@pytest.mark.parametrize(
    ("overflow", "bits", "expected"),
    [
        ("AP_SAT", 0, {"input": (0, 0), "target": (0, 0), "update": (0, 0), "rate": (0, 0)}),
        ("AP_SAT", 1, {"input": (1, 1), "target": (1, 0), "update": (0, 1), "rate": (0, 0)}),
        ("AP_SAT", 3, {"weight": (3, 3), "target": (3, 2), "update": (2, 3), "rate": (0, 2)}),
        ("AP_WRAP", 1, {"weight": (1, 1), "gradient": (1, 1), "update": (1, 1)}),
    ],
)
def test_where_the_guard_bits_go(overflow, bits, expected):
    narrowest = Design.wide(LOOP, "AP_RND", overflow)
    found = guard_bits(narrowest, guarded(narrowest, purposes(LOOP), FLOORS, bits))
    assert {role: tuple(found[role].values()) for role in expected} == expected
