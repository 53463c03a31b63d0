"""Examples of a strategy as a list, for tests that compile many at once."""

from fixloop_conformance.harness import coverage, for_all, profiles


def examples_of(strategy, count, seed):
    """Drawn as the suite draws: evenly, and the same whatever else has been imported."""
    examples = []

    @for_all(strategy, examples=count)
    def collect(example):
        examples.append(example)

    with profiles.using(profiles.Profile(scale=1, seed=seed)), coverage.judged(coverage.Coverage()):
        collect()
    return examples
