"""A user's own datapath: the example, and what a mistake in one is told."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import fixloop

ROOT = Path(__file__).parents[2]
_LINES = (ROOT / "spec/fixloop_spec/vectors/firmware.jsonl").read_text("utf-8").splitlines()
ROSETTA = [run for run in map(json.loads, _LINES) if run["name"].startswith("rosetta")]
X = np.random.default_rng(0).normal(size=(8, 3))

SOUND = """\
import math
import numpy as np

def step(t, x, y):
    w = t.parameter("weight")
    a = t.cast("input", x)
    z = t.mac("accumulator", a, w.T)
    {line}
    t.output(z)
    t.assign(w, w - t.rate() * (z - y).T * a)
"""


def train(tmp_path, source, **settings):
    (tmp_path / "mine.py").write_text(source, "utf-8")
    call = {"layers": [3, 1], "bias": False, "steps": 2, "precision": "wide"} | settings
    return fixloop.train(X, X[:, 0], datapath=f"{tmp_path / 'mine.py'}:step", **call)


def test_there_are_rosetta_runs():
    assert len(ROSETTA) == 27


@pytest.mark.parametrize("golden", ROSETTA, ids=lambda run: run["name"])
def test_the_example_gives_the_bits_of_rosettas_firmware(golden, monkeypatch):
    monkeypatch.chdir(ROOT)
    call = {key: it for key, it in golden.items() if key not in ("name", "expected")}
    assert {"theta": fixloop.train(**call, log="basic").theta.tolist()} == golden["expected"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("z = z if z > 0 else 0", "use t.select"),
        ("z = max(z, 0)", "t.larger"),
        ("z = math.tanh(z)", "use the operations of t"),
        ("z = np.tanh(z)", "use the operations of t"),
        ("z = np.dot(a, w.T)", "use the operations of t"),
        ("z = a @ w.T", "use mac"),
        ("z = z ** 3", "only squares"),
        ("z = z >> 2", "t.shift"),
        ("z = z << 2", "t.shift"),
        ("z = a[0, 3]", "out of bounds"),
        ("z = t.mac('accumulator', a, w)", "1 × 3"),
        ("z = a + a[:, :2]", "1 × 2"),
        ("z = t.cast('acumulator', z)", "did you mean 'accumulator'"),
        ("z = t.cast('sum_t', z)", "follows="),
        ("z = t.cast(z, 'activation')", "the first argument is a role"),
        ("z = t.cast('ap_fixed<8>', z)", "ap_fixed<8>"),
        ("z = t.cast('activation', z, rounding='nearest')", "unknown rounding mode"),
        ("z = t.cast('activation', z, folows='input')", "did you mean 'follows'"),
        ("z = t.cast('activation', z, 'input')", "already a tensor called input"),
        ("z = t.cast('activation', z, 'my z')", "one word"),
        ("z = t.casts('activation', z)", "did you mean 'cast'"),
        ("z = t.rate * z", "rate() is a function"),
        ("z = z + t.parameter('bias')", "None"),
        ("t.parameter('weights')", "did you mean 'weight'"),
        ("t.assign(z, 0)", "only a parameter or a state"),
        ("t.assign(w, a.T)", "3 × 1"),
        ("w[0, 0] = 1", "t.assign"),
        ("t.output(a)", "but y is"),
        ("t.scale(w)", "must call t.output"),
        ("t.is_floating(z + 1)", "cast it to a role first"),
        ("z = undefined", "NameError"),
        ("z = (", "never closed"),
    ],
)
def test_a_mistake_gets_one_line_that_points_at_it(tmp_path, line, cause):
    with pytest.raises(fixloop.InputError) as error:
        train(tmp_path, SOUND.format(line=line))
    told = str(error.value)
    assert "mine.py, line 8: " in told
    assert cause in told
    assert "\n" not in told


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("t.output(z)", "pass", "must call t.output"),
        ("t.assign(w, w - t.rate() * (z - y).T * a)", "w -= t.rate() * a", "never assigns"),
        ("def step(t, x, y)", "def step(t, x)", "positional arguments"),
        ("def step(", "def steps(", "did you mean 'steps'"),
    ],
)
def test_something_left_out_is_named(tmp_path, old, new, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        train(tmp_path, SOUND.format(line="pass").replace(old, new))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"optimizer": "adam"}, "has no `optimizer`"),
        ({"frozen": [0]}, "has no `frozen`"),
        ({"output_activation": "tanh"}, "has no `output_activation`"),
        ({"weight_rounding": "residual"}, "has no `weight_rounding`"),
        ({"controller": "clip_norm"}, "takes no controller"),
        ({"bias": True}, "declares no bias"),
    ],
)
def test_a_setting_that_it_ignores_is_refused(tmp_path, settings, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        train(tmp_path, SOUND.format(line="pass"), **settings)


def test_a_new_weight_is_put_down_to_the_line_that_assigns_it(tmp_path):
    run = train(tmp_path, SOUND.format(line="t.assign(w, 0)"))
    origins = {it["name"]: it["origin"] for it in run.settings["datapath"]["program"]["tensors"]}
    assert (origins["input"], origins["weight"]) == ("mine.py:6", "mine.py:10")


def test_a_controller_says_which_name_it_lacks(tmp_path):
    source = SOUND.format(line="t.output(z); t.scale(w)")
    with pytest.raises(fixloop.InputError, match=r"line 8: .*weight_gradient"):
        train(tmp_path, source, controller="clip_norm")


def test_a_stored_program_serves_only_the_kind_of_format_that_it_asked_about(tmp_path):
    source = SOUND.format(line="z = t.activate(t, t.cast('activation', z))")
    run = train(tmp_path, source, output_activation="tanh")
    (tmp_path / "mine.py").unlink()
    assert fixloop.train(X, X[:, 0], **run.settings).theta.tolist() == run.theta.tolist()
    for change in ({"precision": "float"}, {"output_activation": "sigmoid"}):
        with pytest.raises(fixloop.InputError, match="its stored program is for"):
            fixloop.train(X, X[:, 0], **run.settings | change)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("marks",), {}, "marks: theta"),
        (("marks", "theta"), [0], "marks: theta"),
        (("marks", "output"), [], "marks: output"),
        (("nodes", 1, "name"), "x", "nodes: one input"),
        (("tensors", 0, "layer"), [], "tensors.0.layer"),
        (("words", 0, "layer"), 0.5, "words.0.layer"),
        (("standard_roles",), [], "standard_roles"),
        (("nodes", 2, "start"), "x", "node 2: start"),
    ],
)
def test_a_damaged_stored_program_is_refused_by_field(tmp_path, path, value, cause):
    settings = json.loads(json.dumps(train(tmp_path, SOUND.format(line="pass")).settings))
    reduce(getitem, path[:-1], settings["datapath"]["program"])[path[-1]] = value
    with pytest.raises(fixloop.InputError, match=f"program: {cause}"):
        fixloop.train(X, X[:, 0], **settings)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "defines no function"),
        ("\0", r"mine\.py:step: source code .*null bytes"),
        (SOUND.format(line="t.name('e', z); t.name('E', a)"), "e.0 and E.0 differ only in case"),
    ],
)
def test_other_faults_of_a_file_are_named(tmp_path, source, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        train(tmp_path, source)


def test_a_function_may_have_any_public_name(tmp_path):
    expected = train(tmp_path, SOUND.format(line=""))
    (tmp_path / "mine.py").write_text(SOUND.format(line="").replace("step", "LMS"), "utf-8")
    call = {"layers": [3, 1], "bias": False, "steps": 2, "precision": "wide"}
    found = fixloop.train(X, X[:, 0], datapath=f"{tmp_path / 'mine.py'}:LMS", **call)
    assert found.theta.tolist() == expected.theta.tolist()


def test_an_output_that_reads_the_target_cannot_predict(tmp_path):
    run = train(tmp_path, SOUND.format(line="z = t.cast('activation', z + t.cast('target', y))"))
    with pytest.raises(fixloop.InputError, match="its output depends on the target y"):
        run.predict(X)
