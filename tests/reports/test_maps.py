from itertools import product
from statistics import NormalDist

import pytest

from fixloop.errors import InputError
from fixloop.reports.study.stability import limit_segments, mapped_pairs, stability_map
from fixloop.reports.study.verdict_styles import VERDICT_STYLES
from fixloop.results.study import Results
from fixloop.studies.run_group import FAILED, RunGroup, Share
from fixloop.studies.verdicts import VERDICTS


def grid(**axes):
    rows = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    for row in rows:
        row["eta_lambda"] = row.get("rate", 0) * row.get("gain", 0)
        row["verdict"] = "diverged" if row["eta_lambda"] > 2 else "recovered"
    return Results("grid", {}, axes, rows)


@pytest.mark.parametrize(("hits", "total"), [(81, 263), (0, 20), (1, 3), (3, 3)])
def test_wilsons_interval_ends_where_the_score_test_rejects(hits, total):
    low, high = Share(hits, total).interval
    assert 0 <= low < high <= 1
    for end in (low, high):
        variance = end * (1 - end) / total
        assert (hits / total - end) ** 2 == pytest.approx(
            NormalDist().inv_cdf(0.975) ** 2 * variance
        )


def test_a_tie_goes_to_the_worse_verdict_and_a_stopped_run_has_infinite_error():
    run_group = RunGroup([{"verdict": "recovered", "final_error": 0.01}, {"verdict": "diverged"}])
    assert (run_group.verdict, run_group.error, run_group.recovered) == (
        "diverged",
        float("inf"),
        Share(1, 2),
    )


def test_no_verdict_is_told_by_colour_alone():
    assert list(VERDICT_STYLES) == [*VERDICTS, FAILED]
    assert (
        len({it.marker for it in VERDICT_STYLES.values()})
        == len({it.glyph for it in VERDICT_STYLES.values()})
        == 9
    )


@pytest.mark.parametrize(
    ("axes", "pairs"),
    [
        ({"rate": [1, 2]}, []),
        ({"rate": [1, 2], "gain": [1]}, []),
        ({"a": "xy", "b": "xyz"}, [("b", "a")]),
        ({"controller": "xyz", "rate": [1, 2]}, [("rate", "controller")]),
        ({"controller": "xyz", "rate": [1, 2], "gain": [1, 2]}, [("rate", "gain")]),
        ({"a": [1, 2], "b": [1, 2], "c": [1, 2]}, [("a", "b"), ("a", "c"), ("b", "c")]),
        ({"a": "xy", "b": "xy", "c": "xy"}, []),
        ({"a": "abcdefgh", "b": "abcdefgh", "c": "abcdefgh"}, [("a", "b")]),
    ],
)
def test_which_axes_are_mapped(axes, pairs):
    assert mapped_pairs(grid(**{axis: list(values) for axis, values in axes.items()})) == pairs


def test_cells_are_in_rising_order_and_the_limit_runs_between_them():
    (panel,) = stability_map(grid(rate=[1, 0.1, 0.5], gain=[1, 3]), "rate", "gain").panels
    assert panel.columns == [0.1, 0.5, 1]
    assert [at for at, run_group in panel.cells.items() if run_group.verdict == "diverged"] == [
        (1, 2)
    ]
    assert limit_segments(panel) == [[(1.5, 0.5), (1.5, 1.5)], [(1.5, 0.5), (2.5, 0.5)]]


@pytest.mark.parametrize(("gains", "has_line"), [([1, 3], True), ([1, 2], False)])
def test_the_legend_names_the_line_only_where_it_applies(gains, has_line):
    (drawn,) = grid(rate=[0.5, 1], gain=gains).plot_map("rate", "gain")
    assert ("ηλ = 2" in [text.get_text() for text in drawn.legends[0].texts]) == has_line
    assert (drawn.axes[0].get_xlabel(), drawn.axes[0].get_ylabel()) == ("rate", "gain")


def test_too_many_panels_are_pooled():
    found = stability_map(
        grid(rate=[1, 2], gain=[1, 2], a=["x", "y"], b=list(range(9))), "rate", "gain"
    )
    assert (found.pooled, len(found.panels), len(found.panels[0].cells[0, 0].rows)) == (["b"], 2, 9)


def test_an_unknown_axis_is_refused():
    with pytest.raises(InputError, match="did you mean 'gain'"):
        grid(rate=[1, 2], gain=[1, 2]).plot_map("rate", "gian")
