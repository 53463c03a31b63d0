from itertools import product

from fixloop.diffing import sampling
from fixloop.studies.loading import load_study


def test_stretches_hold_the_count_asked_for_and_the_step_of_the_drift():
    for steps, count in product(range(1, 25), range(1, 28)):
        for onset in range(steps):
            taken = [step for part in sampling.stretches(steps, onset, count) for step in part]
            assert taken == sorted(set(taken) & set(range(steps)))
            assert len(taken) == min(count, steps)
            assert onset in taken


def test_the_built_in_sample_takes_every_value_of_every_axis():
    study = load_study()
    samples = sampling.within_budget(study)
    for axis, values in study.axis_values().items():
        assert {sample.cell.axes[axis] for sample in samples} == set(values)
    assert {sample.cell.seed for sample in samples} == set(study.heading.seeds)
    assert min(sample.steps for sample in samples) >= sampling.LEAST_STEPS
    assert any(sample.hessian_step for sample in samples)


def test_a_small_study_is_taken_whole(small_study):
    samples = sampling.within_budget(small_study(seeds=3))
    assert [sample.stretches for sample in samples] == [(range(12),)] * 3


def test_a_long_run_is_sampled_in_proportion_to_the_budget(small_study):
    study = small_study(steps=100_000)
    (half,), (whole,) = (sampling.within_budget(study, budget) for budget in (5e6, 1e7))
    assert 1.9 * half.steps < whole.steps < 100_000
