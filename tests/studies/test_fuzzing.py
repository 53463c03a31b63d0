"""Whatever a study or a table holds, the answer is a result or an InputError."""

import datetime
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.errors import InputError
from fixloop.readers.tables import read_table
from fixloop.storage.files import to_json
from fixloop.studies.loading import load_study
from fixloop.studies.recipe import SECTIONS, Recipe
from fixloop.studies.runner import run_cell
from fixloop.studies.study_file import Heading

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)

INNER = [key for section in SECTIONS.values() for key in section.model_fields]
PATHS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
KEYS = [*Heading.model_fields, *Recipe.model_fields, *PATHS, "controller.beta", "drift.0", "a", ""]
WORDS = ["full", "teacher", "ramp", "spike", "dead_input", "follow", "wide", "none", "", "\0", "~x"]
NUMBERS = [0, 1, 2, 3, -1, 0.5, 1e-320, 1e300, 10**30, float("inf"), float("nan"), True]
values = st.recursive(
    st.sampled_from([*WORDS, *NUMBERS, datetime.date(2020, 1, 1)]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*KEYS, *INNER, "count", "linear"]), inner, max_size=2)
    ),
    max_leaves=4,
)
keys = st.sampled_from([*KEYS, *(f"sweep.{key}" for key in KEYS)])
SMALL = {"layers": [2, 1], "steps": 5, "data": {"rows": 8}, "pretraining": {"steps": 3}}


@seeded
@given(st.dictionaries(keys, values, min_size=1, max_size=2))
def test_any_settings(changes):
    with suppress(InputError):
        study = load_study(SMALL, changes)
        assert to_json(study.as_dict())
        assert run_cell(study.cell()).verdict


PIECES = ["a", "b", "1", "25", ".", ",", ";", "\t", "\n", "\r", '"', "-", "e9", " ", "\0", "é"]


@seeded
@given(st.sampled_from(["", "a,b\n", "a;b\n"]), st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_table(tmp_path_factory, header, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes((header + "".join(pieces)).encode())
    for names in (["a", "b"], [0, 1]):
        with suppress(InputError):
            first, second = read_table(path, names).columns.values()
            assert len(first) == len(second) > 0
