"""Reading a study: its runs and their names, and what is refused."""

import re
from pathlib import Path

import pytest

from fixloop.errors import InputError
from fixloop.studies.axes import Range
from fixloop.studies.loading import load_study
from fixloop.studies.recipe import SECTIONS, Recipe
from fixloop.studies.study import DEFAULT_RUN
from fixloop.studies.study_file import Heading
from fixloop.studies.summary import COLUMNS

ROOT = Path(__file__).parents[2]
BASE = "layers = [4, 2]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        path = tmp_path / "my study.toml"
        path.write_bytes(text.encode(encoding))
        return load_study(path, **options)

    return load


def test_the_built_in_study_is_the_whole_matrix():
    names = set(load_study().names)
    controllers = [
        "none",
        "dynamic_global_throttle",
        "loose_kappa_plus_throttle",
        "global_static_kappa_scale",
        "legacy_row_col_projection",
        "streaming_throttle",
    ]
    variants = [f"{size}-{law}" for size in ("wide", "tight") for law in controllers]
    assert names == {
        f"{experiment}-{variant}-{feed}-seed{seed}"
        for experiment in ("exp001", "exp002")
        for variant in [*variants, "float-none", "float-dynamic_global_throttle"]
        for feed in ("full", "streaming")
        for seed in (1, 2, 3)
    }
    assert set(load_study("exp002").names) == {it for it in names if it.startswith("exp002")}
    assert load_study().cell().name == DEFAULT_RUN


def test_a_file_saved_on_windows_is_the_same_study(load):
    text = f"{BASE}# größer\n[drift]\ngain = 2\n"
    assert load(text.replace("\n", "\r\n"), "utf-8-sig").as_dict() == load(text).as_dict()
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(text, "utf-16")


def test_axes_of_every_form(load):
    study = load(f"""{BASE}
        controller = "dynamic_global_throttle"
        precision = "wide"
        drift = [{{ step = 1 }}, {{ step = 2, kind = "spike" }}]
        [sweep]
        learning_rate = {{ log = [0.01, 1], count = 3 }}
        drift.1.gain = {{ linear = [2, 3], count = 3 }}
        "controller.beta" = [0.5]
        [sweep.bits.few]
        precision.weight = "ap_fixed<8,3>"
    """)
    assert [(axis.name, [it.value for it in axis.choices]) for axis in study.axes] == [
        ("learning_rate", [0.01, 0.1, 1]),
        ("drift.1.gain", [2, 2.5, 3]),
        ("controller.beta", [0.5]),
        ("bits", ["few"]),
    ]
    recipe = study.cell("learning_rate0.1-gain2.5-beta0.5-few-seed1").recipe
    assert (recipe.learning_rate, [it.gain for it in recipe.drift]) == (0.1, [1, 2.5])
    assert recipe.controller == {"name": "dynamic_global_throttle", "beta": 0.5}
    assert recipe.precision == {"preset": "wide", "weight": "ap_fixed<8,3>"}


def test_a_swept_setting_reaches_a_swept_controller_in_either_order():
    sweep = {"controller.ema": [0.5], "controller": ["dynamic_global_throttle"]}
    for order in (sweep, dict(reversed(sweep.items()))):
        controller = load_study({"layers": [1, 1], "sweep": order}).cell().recipe.controller
        assert controller == {"name": "dynamic_global_throttle", "ema": 0.5}


def test_a_change_beats_the_file_its_axes_and_its_named_cases():
    changes = {"steps": 150, "precision": "tight", "controller.ema": 0.5, "seeds": [9]}
    cells = list(load_study("builtin", changes).cells())
    assert len(cells) == 2 * 6 * 2
    for cell in cells:
        plan = cell.plan()
        assert (plan.steps, cell.recipe.precision, plan.seed) == (150, "tight", 9)
        assert plan.loop.controller.ema == 0.5


def test_a_changed_section_ends_the_axes_that_it_overrides():
    sweep = {"drift.gain": [1, 2], "drift.offset": [0, 1]}
    study = load_study({"layers": [1, 1], "sweep": sweep})
    assert load_study(study, {"drift": {"gain": 5}}).names == ["offset0-seed1", "offset1-seed1"]
    assert load_study(study, {"drift": []}).names == ["study-seed1"]


def test_names_are_safe_and_distinct_whatever_the_labels():
    labels = ["../../x", "a b", "A/b", "", "CON", "<script>", "名前" * 30, "-rf", "y" * 500]
    sweep = {axis: {label: {} for label in labels} for axis in "abcd"}
    names = load_study({"layers": [1, 1], "sweep": sweep}).names
    assert len({name.lower() for name in names}) == len(labels) ** 4
    assert all(re.fullmatch(r"[^\W_][\w.+-]*", name) for name in names)
    assert max(len(name.encode()) for name in names) < 200


def test_a_data_file_is_found_beside_the_study_or_where_the_option_says(load, tmp_path):
    (tmp_path / "other").mkdir()
    for path, rows in ((tmp_path / "rows.csv", 30), (tmp_path / "other" / "rows.csv", 40)):
        path.write_text("a,b\n" + "".join(f"{n},{n % 7}\n" for n in range(rows)))
    text = """layers = [1, 1]
        pretraining.rows = 10
        data = { file = "rows.csv", inputs = "a", targets = "b" }"""
    assert len(load(text).cell().file.samples) == 30
    assert len(load(text, data=tmp_path / "other" / "rows.csv").cell().file.samples) == 40


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "layers: Field required"),
        ("layers = [4, 2", "not valid TOML"),
        (f"{BASE}version = 2", "reads only 1"),
        (f"{BASE}lerning_rate = 1", "did you mean 'learning_rate'"),
        (f"{BASE}Seeds = 2", "did you mean 'seeds'"),
        (f"{BASE}[drift]\ngian = 2", "did you mean 'gain'"),
        (f"{BASE}[drift]\nlearning_rate = 2", "move it above the first"),
        (f"{BASE}[sweep]\ndrift.gian = [1]", "did you mean 'gain'"),
        (f"{BASE}[sweep]\ngain = [1]", "did you mean 'drift.gain'"),
        (f"{BASE}[sweep]\nbatch = 3", "expected a list"),
        (f"{BASE}[sweep]\nbatch = [2, 2]", "holds 2 twice"),
        (f"{BASE}[sweep]\nbatch = [1]\nfeed.a.batch = 2", "batch and feed both set batch"),
        (f"{BASE}[sweep]\nseeds = [1, 2]", "at the top"),
        (f"{BASE}[sweep]\ncontroller = ['none', 'clip_nrom']", "did you mean 'clip_norm'"),
        (f"{BASE}[sweep]\nlearning_rate = {{ log = [0, 1], count = 3 }}", "greater than 0"),
        (f"{BASE}drift = [{{}}, {{}}]\n[sweep]\ndrift.gain = [1]", "as in drift.0"),
        (f"{BASE}skip = [{{ batch = 3 }}]\n[sweep]\nbatch = [1, 2]", "unknown batch 3"),
        (f"{BASE}skip = [{{ batch = 1 }}]\n[sweep]\nbatch = [1]", "leaves no run"),
        (f"{BASE}seeds = 0", r"write \[0\]"),
        (f"{BASE}seeds = [1, 1]", "twice"),
        (f"{BASE}batch = 'all'", 'whole number or "full"'),
        (f"{BASE}learning_rate = nan", "finite"),
        (f"{BASE}precision = 'ap_fixed<8>'", "precision"),
        (f"{BASE}theta = [1, 2]", "need 10 values"),
        (f"{BASE}steps = 10\ndrift.step = 10", "only 10 steps"),
        (f"{BASE}drift.gain = [1, 2]", "2 values for 4 inputs"),
        (f"{BASE}drift.length = 5", "means nothing to a drift of kind 'step'"),
        (f"{BASE}drift = {{ kind = 'dead_input', inputs = [4] }}", "from 0 to 3"),
        (f"{BASE}data.teacher = [[1, 2]]", "maps 2 inputs to 1 outputs"),
        (f"{BASE}data.missing = -1", "without a `file`"),
        (f"{BASE}data = {{ file = 'no.csv', inputs = 'a', targets = 'b' }}", "--data FILE"),
        ("layers = [4, 600, 2]\nlog.hessian_every = 1", "hessian_every = 0"),
    ],
)
def test_a_bad_study_is_refused_in_one_line(load, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(text)
    assert "my study.toml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_an_unknown_run_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'exp001-wide-none-full-seed1'"):
        load_study().select("exp001-wide-none-ful-seed1")
    with pytest.raises(InputError, match="matches 3 runs"):
        load_study().cell("exp001-wide-none-full-*")


def test_the_manual_has_a_row_for_every_key_and_column_and_no_other():
    page = (ROOT / "docs" / "studies.md").read_text("utf-8").partition("## Keys")[2]
    page += (ROOT / "docs" / "verdicts.md").read_text("utf-8")
    documented = set(re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE))
    inner = {f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields}
    keys = {*Heading.model_fields, *Range.model_fields, *Recipe.model_fields.keys() - SECTIONS}
    assert documented == keys | inner | {*COLUMNS, "name", "seed"}


@pytest.mark.parametrize("name", ["Prüfstand", "Pru\u0308fstand", "Prüfstand\u202e/"])
def test_a_name_keeps_its_letters(name):
    assert load_study({"name": name, "layers": [1, 1]}).names == ["Prüfstand-seed1"]


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ('precision = "wide"\r\n[precision]\r\n', "'[precision]'; that key is already set above"),
        ("steps = 1 000\nbatch = 2", "'steps = 1 000'"),
        ('name = "open', """'name = "open'"""),
        ('controller = ["none", "clip_norm"]', "a list of values belongs under [sweep]"),
        ('precision = ["wide", "tight"]', "a list of values belongs under [sweep]"),
    ],
)
def test_a_slip_in_the_file_is_quoted_or_explained(load, text, ending):
    with pytest.raises(InputError, match=f"{re.escape(ending)}$"):
        load(BASE + text)


def test_a_fault_names_its_run_only_if_some_run_is_free_of_it(load, tmp_path):
    (tmp_path / "good.csv").write_text("a,b\n" + "".join(f"{n},{n % 7}\n" for n in range(50)))
    data = '{ file = "no.csv", inputs = ["a"], targets = ["b"] }'
    text = f"layers = [1, 1]\npretraining.rows = 9\ndata = {data}\n"
    with pytest.raises(InputError, match=r"no\.csv") as everywhere:
        load(f'{text}sweep.controller = ["none", "clip_norm"]')
    assert "seed1" not in str(everywhere.value)
    with pytest.raises(InputError, match=r"\(in no\.csv-seed1\)"):
        load(f'{text}sweep.data.file = ["good.csv", "no.csv"]')


def test_a_role_that_only_some_runs_have_is_theirs_alone():
    word = "ap_ufixed<12,8,AP_TRN,AP_SAT>"
    sweep = {"controller": ["none", "shift_throttle"]}
    precision = {
        "preset": "wide",
        "delta_ratio": word,
        "layers": {"0": {"weight": "ap_fixed<9,3>"}},
    }
    study = {"layers": [2, 1], "precision": precision, "sweep": sweep}
    plain, throttled = (cell.plan().loop.precision[0] for cell in load_study(study).cells())
    assert (str(throttled["delta_ratio"]), plain["weight"].width) == (word, 9)
    assert load_study(study, {"controller": "none"}).cell().plan().loop.precision[0] == plain
    with pytest.raises(InputError, match="unknown role 'delta_ration'"):
        load_study(study, {"precision.delta_ration": word})
