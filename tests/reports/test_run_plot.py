import numpy as np
import pytest

import fixloop
from fixloop.reports.study.curves import binned_means, envelope
from fixloop.reports.study.families import FAMILIES
from storage.made_up import STEP_FIELDS, made_up_run


def test_every_logged_field_belongs_to_a_family():
    assert sorted(name for family in FAMILIES for name in family.fields) == sorted(
        set(STEP_FIELDS) - {"step"}
    )


def test_every_panel_is_labelled_and_marks_each_drift():
    drawn = made_up_run(30, layers=3, drift_steps=(10, 20)).plot()
    assert len(drawn.axes) == len(FAMILIES) + 2 * 2  # activations and gradients: one a layer
    for axes in drawn.axes:
        assert axes.get_title("left")
        assert axes.get_xlabel() == "step"
        assert [line.get_xdata()[0] for line in axes.lines if line.get_gid() == "drift"] == [10, 20]


def test_a_curve_shows_the_logged_values():
    run = made_up_run(30, levels=())
    loss = run.plot().axes[0].lines[0]
    assert loss.get_label() == "loss"
    np.testing.assert_array_equal(loss.get_ydata(), run.log["loss"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rate", "target"), [(1e12, 1.0), (0.1, 0.0)], ids=["explodes", "all zero"]
)
def test_a_wild_run_is_drawn_and_its_name_stays_text(tmp_path, rate, target):
    run = fixloop.train(
        [[1.0]], [[target]], layers=[1, 1], theta=[0, 0], learning_rate=rate, log="basic"
    )
    run.name = r"$\frac{a$ <b>"
    run.plot(tmp_path / "run.svg")
    assert r"$\frac{a$ &lt;b&gt;" in (tmp_path / "run.svg").read_text()


def test_what_cannot_be_drawn_or_saved_is_refused(tmp_path):
    with pytest.raises(fixloop.InputError, match="no logged steps"):
        made_up_run(log={}).plot()
    with pytest.raises(fixloop.InputError, match=r"must end in \.png"):
        made_up_run(levels=()).plot(tmp_path / "run.doc")


def test_thinning_keeps_a_one_step_spike():
    values = np.ones(100_000)
    values[54_321] = 9
    steps, thinned = envelope(np.arange(len(values)), values, bins=100)
    assert (len(thinned), thinned.max(), steps[thinned.argmax()]) == (200, 9, 54_000)


def test_no_mean_mixes_the_two_sides_of_a_drift():
    values = np.array([1, 1, np.nan, 5, 5, 5, np.nan, np.nan])
    steps, means = binned_means(np.arange(8), values, width=6, breaks=[3])
    np.testing.assert_array_equal([steps, means], [[1, 4, 6.5], [1, 5, np.nan]])
