from pathlib import Path

import fixloop

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits.toml"


def test_the_classifier_ends_within_two_points_of_float():
    results = fixloop.sweep(EXAMPLE, changes={"keep": "summaries"}, workers=1)
    floating, fixed = results.rows
    assert (floating["precision"], fixed["precision"]) == ("float", "wide")
    assert fixed["frozen_end_accuracy"] < 0.5, "the drift must hurt a model that does not learn"
    assert fixed["final_accuracy"] > 0.9
    assert abs(fixed["final_accuracy"] - floating["final_accuracy"]) <= 0.02
