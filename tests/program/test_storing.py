"""A program as JSON: it comes back whole, and a damaged one never reaches machine code."""

import json
import math
from functools import reduce
from operator import getitem

import pytest

from fixloop.errors import InputError
from fixloop.program import storing
from fixloop.program.storing import program_as_dict, program_from_dict
from fixloop.program.tracing import Draft, Tracer


def traced():
    """Nodes 0 to 2 are states, and the last is 6. There are two layers and three words."""
    t = Tracer(Draft(), layer=1)
    t.draft.about["layers"] = [3, 2, 1]
    t.role("first", "ap_fixed<8,4>")
    t.role("second", "first", doubled=True)
    register, _, _ = t.state("second", (2, 3)), t.state("second"), t.state("float32", (2, 3))
    t.assign(register, t.cast("weight", register * [0.1, 1, -math.inf], rounding="AP_TRN"))
    t.draft.mark("output", [register])
    return t.draft.finish()


def stored():
    return json.loads(json.dumps(program_as_dict(traced()), allow_nan=False))


def test_it_comes_back_whole():
    program, again = traced(), program_from_dict(stored())
    assert vars(again) == vars(program) | {"states": again.states}


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        *((("version",), it, f"has version {it}, but this fixloop reads 1") for it in (0, 2)),
        (("nodes", 0, "shape"), [16_666_667, 3], "node 0: has over 50,000,000 elements"),
        (("nodes", 4, "operands"), [0, 4], "node 4: multiply takes 2 earlier nodes"),
        *((("nodes", 0, "next"), it, "refers to a node") for it in (-1, 7)),
        (("tensors", 0, "node"), 7, "refers to a node"),
        (("counted", 0, "node"), 7, "refers to a node"),
        (("marks", "output"), [7], "refers to a node"),
        *((("nodes", 5, "word"), it, "refers to a word") for it in (-1, 3)),
        *((("nodes", 0, "next"), it, "node 0: its next value has another") for it in (1, 2)),
        *((("words", 0, "layer"), it, f"has no role 'second' in layer {it}") for it in (-1, 2)),
        (("words", 0, "role"), "third", "has no role 'third'"),
        (("words", 1, "role"), "ap_fixed<8>", "ap_fixed<8>"),
        (("words", 0, "rounding"), "up", "has the rounding mode 'up'"),
        (("roles", 0, "follows"), "second", "second"),
        *((("tensors", 0, "name"), it, "is not a name") for it in ("a b", "ä")),
        (("counted", 0, "counter"), "other", "a counter that it does not have"),
        *((("counted", 0, "layer"), it, "a counter that it does not have") for it in (-1, 2)),
        (("about",), {}, r"is damaged \(KeyError"),
        (("nodes",), 3, r"is damaged \(TypeError"),
        (("nodes", 0), [], r"is damaged \(AttributeError"),
        (("nodes", 0, "shape"), [1], r"is damaged \(ValueError"),
    ],
)
def test_damage_is_named(path, value, cause):
    damaged = stored()
    reduce(getitem, path[:-1], damaged)[path[-1]] = value
    with pytest.raises(InputError, match=f"^program: .*{cause}"):
        program_from_dict(damaged)


@pytest.mark.parametrize(("limit", "size"), [("MAX_NODES", 7), ("MAX_VALUES", 6)])
def test_a_program_may_reach_a_limit_but_not_pass_it(monkeypatch, limit, size):
    monkeypatch.setattr(storing, limit, size)
    program_from_dict(stored())
    monkeypatch.setattr(storing, limit, size - 1)
    with pytest.raises(InputError, match=f"has over {size - 1} "):
        program_from_dict(stored())
