"""What an engineer should know before building a design, beyond its having passed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fixloop.sizing.bench import Bench, Case, Outcome
from fixloop.sizing.cases import Scope, setting_names
from fixloop.sizing.design import Design


def float_failure(scope: Scope) -> str:
    first = scope.hopeless[0]
    assert first.evidence  # float is never refused
    return (
        f"Even float fails, in {len(scope.hopeless)} of {len(scope.cases)} runs, so word lengths "
        f"are not the problem. Seed {first.case.cell.seed} ends {first.evidence.verdict}. "
        f"{first.evidence.sentence()} Change the controller, learning rate, steps or error target."
    )


def on_scope(scope: Scope) -> Iterator[str]:
    if scope.controllers > 1:
        yield (
            f"Of the study's {scope.controllers} controllers, this one does best in float. "
            "Choose another with --run or --set controller=NAME."
        )
    if scope.hopeless and not scope.float_fails:
        names = ", ".join(setting_names(outcome.case.cell for outcome in scope.hopeless))
        yield f"Even float fails in {names}. The design does not serve that: no word length would."


def fragile_seeds(seeds: Sequence[int]) -> str:
    return (
        f"Left out of the search: seed {', '.join(map(str, seeds))}. Float recovers there and the "
        "widest words do not, so the outcome hinges on the last bits of rounding."
    )


def on_design(bench: Bench, design: Design, cases: Sequence[Case]) -> Iterator[str]:
    yield from _mild_drift(bench.outcomes(None, cases))
    yield from _overflows(bench.outcomes(design, cases))
    yield from _held(bench.outcomes(design, cases))
    yield from _changed_rates(design, cases)
    yield from _scaled_data(cases[0])
    yield from _idle_seeds(bench.outcomes(None, cases))


def _mild_drift(in_float: list[Outcome]) -> Iterator[str]:
    if all(it.evidence and it.evidence.met_target_at_drift for it in in_float):
        yield (
            "The pre-trained weights meet the error target without any learning, so these formats "
            "need not be able to learn. Use a stronger drift or a lower target."
        )


def _overflows(outcomes: list[Outcome]) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for outcome in outcomes:
        totals.update({name: sum(counts) for name, counts in (outcome.overflows or {}).items()})
    if overflowing := +totals:
        yield (
            f"The design recovers although casts overflow in: {', '.join(overflowing)}. "
            "Keep its overflow mode."
        )


def _held(outcomes: list[Outcome]) -> Iterator[str]:
    if held := [outcome.held for outcome in outcomes if outcome.held]:
        yield f"In {len(held)} of {len(outcomes)} runs the controller never adapted: one {held[0]}."


def _changed_rates(design: Design, cases: Sequence[Case]) -> Iterator[str]:
    one_a_rate = {case.cell.recipe.learning_rate: case for case in cases}
    for case in one_a_rate.values():
        loop, _ = case.outline(design)
        if abs(loop.rate / loop.learning_rate - 1) > 0.01:
            yield f"The rate format turns η = {loop.learning_rate:g} into {loop.rate:g}."


def _scaled_data(case: Case) -> Iterator[str]:
    data = case.cell.recipe.data
    if data.file and data.scaling != "none":
        yield (
            f'The formats are for columns after data.scaling = "{data.scaling}", so firmware must '
            "scale them alike. `fixloop export` writes the offsets and divisors into config.h."
        )


def _idle_seeds(in_float: list[Outcome]) -> Iterator[str]:
    if in_float[0].case.cell.recipe.data.file:
        yield (
            "With data from a file, a seed changes only the starting weights and the order of "
            "pre-training. Fresh seeds are not fresh data: try the formats on another recording."
        )
    elif in_float[0].case.cell.recipe.data.seed is not None:
        yield "data.seed is set, so fresh seeds bring other starting weights but the same data."
