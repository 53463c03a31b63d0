"""The gate's results in tables and sentences, for the terminal and the page alike."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from fixloop.gate.choice import ChosenGate
from fixloop.gate.settling import CASES, CaseResult, Trial
from fixloop.gate.store import constant_scale_flag
from fixloop.gate.trainer import History
from fixloop.learners.controllers.observer import ARMS, SCALES, VERDICTS
from fixloop.reports.tables import Table

Arms = Mapping[str, History]
Published = dict[str, dict[str, float]]  # by arm, then by step or verdict

# From EigenScript, whose model and text are not ours: compare the ratios, not the levels.
PUBLISHED_LOSS = {
    "off": {"100": 1.205151, "200": 1.012344, "300": 0.542757},
    "entropy_only": {"100": 1.554582, "200": 1.405466, "300": 0.728710},
    "two_channel": {"100": 1.237571, "200": 0.975602, "300": 0.553253},
}
PUBLISHED_SHARE = {
    "entropy_only": {"stable": 1.0, "oscillating": 0.0},
    "two_channel": {"released": 0.996, "oscillating": 0.004},
}
_MOST_ROWS = 12


class Account(NamedTuple):
    """All that the terminal and the page tell of a job."""

    tables: list[Table]
    findings: list[str]
    flags: list[str]


def of_comparison(arms: Arms, steps: int) -> Account:
    shown = [_verdict_table(arms, PUBLISHED_SHARE), _loss_table(arms, steps, PUBLISHED_LOSS)]
    return Account(shown, _gains(arms), _flags(arms))


def of_training(history: History, choice: ChosenGate, steps: int) -> Account:
    arms: Arms = {choice.settings.arm: history}
    chosen = [f"{key} is {value} ({choice.chosen_by[key]})." for key, value in choice.settings]
    return Account([_verdict_table(arms, {}), _loss_table(arms, steps, {})], chosen, _flags(arms))


def of_settling(outcomes: Sequence[CaseResult]) -> Account:
    findings = [f"{CASES[o.case].description}: in the end the gate {o.effect}." for o in outcomes]
    return Account(
        [_error_table(outcomes), _effect_table(outcomes)], findings, _settling_flags(outcomes)
    )


def summary(history: History, steps: int) -> dict[str, Any]:
    """The shares, and the held-out loss at every hundredth step and the last; NaN if blown up."""
    return {
        "share": history.share,
        "loss": {str(mark): history.held_out.get(mark, math.nan) for mark in _marks(steps)},
    }


def _verdict_table(arms: Arms, published: Published) -> Table:
    shares = {arm: history.share for arm, history in arms.items()}
    rows = [
        [verdict, f"{scale:g}"]
        + [_beside(f"{shares[arm][verdict]:.2%}", published, arm, verdict, ".1%") for arm in arms]
        for verdict, scale in zip(VERDICTS, SCALES, strict=True)
        if verdict != "cold"
    ]
    return Table(_title("Share of each verdict", published), ["verdict", "scale", *arms], rows)


def _loss_table(arms: Arms, steps: int, published: Published) -> Table:
    losses = {arm: summary(history, steps)["loss"] for arm, history in arms.items()}
    marks = _marks(steps)
    rows = [
        [mark] + [_beside(_loss(losses[arm][mark]), published, arm, mark, ".3f") for arm in arms]
        for mark in map(str, marks if len(marks) <= _MOST_ROWS else _thinned(marks))
    ]
    return Table(_title("Held-out loss", published), ["step", *arms], rows)


def _title(title: str, published: Published) -> str:
    return f"{title} (EigenScript's in brackets)" if published else title


def _beside(ours: str, published: Published, arm: str, key: str, style: str) -> str:
    theirs = published.get(arm, {}).get(key)
    return ours if theirs is None else f"{ours} ({theirs:{style}})"


def _marks(steps: int) -> list[int]:
    return [*range(100, steps, 100), steps]


def _thinned(marks: list[int]) -> list[int]:
    """EigenScript's three steps, then some of the rest, evenly back from the last."""
    stride = len(marks) // (_MOST_ROWS - 4)
    from_the_last = marks[3:][::-stride]
    return marks[:3] + sorted(from_the_last)


def _loss(value: float) -> str:
    return f"{value:#.4g}" if math.isfinite(value) else "blew up"


def _flags(arms: Arms) -> list[str]:
    constant = [f"{arm} {flag}." for arm, run in arms.items() if (flag := constant_scale_flag(run))]
    return constant + [
        f"{arm} blew up after {len(run.steps)} steps: its loss or gradient is not finite."
        for arm, run in arms.items()
        if run.stopped
    ]


def _gains(arms: Arms) -> list[str]:
    """How `two_channel` compares with the other arms, at EigenScript's last step or else ours."""
    own = arms["two_channel"].held_out
    step = min(300, max(max(history.held_out) for history in arms.values()))
    sentences = []
    for arm in ("entropy_only", "off"):
        ratio = own.get(step, math.nan) / (arms[arm].held_out.get(step) or math.nan)
        if step and math.isfinite(ratio):
            published = PUBLISHED_LOSS["two_channel"]["300"] / PUBLISHED_LOSS[arm]["300"]
            sentences.append(
                f"At step {step} the loss of two_channel is {_apart(ratio)} that of {arm} "
                f"(EigenScript, at step 300: {_apart(published)})."
            )
    return sentences


def _apart(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'below' if ratio < 1 else 'above'}"


def _error_table(outcomes: Sequence[CaseResult]) -> Table:
    rows = [[outcome.case, *map(_error, outcome.trials.values())] for outcome in outcomes]
    return Table("Error in the last quarter: median of the seeds", ["case", *ARMS], rows)


def _effect_table(outcomes: Sequence[CaseResult]) -> Table:
    rows = [
        [
            outcome.case,
            _ratio(outcome),
            _steps([trial.first_stable for trial in outcome.trials["two_channel"]]),
            *(_steps(outcome.steps_to_near_off(arm)) for arm in ("two_channel", "off")),
        ]
        for outcome in outcomes
    ]
    header = [
        "case",
        "error / that of off",
        "first stable step",
        "near the end at step",
        "off, likewise",
    ]
    return Table("two_channel against off", header, rows)


def _settling_flags(outcomes: Sequence[CaseResult]) -> list[str]:
    return [
        f"{outcome.case}: on {len(found)} of {len(trials)} seeds {arm} held one scale; "
        f"on the first of them it {found[0]}."
        for outcome in outcomes
        for arm, trials in outcome.trials.items()
        if (found := [it.constant_scale_flag for it in trials if it.constant_scale_flag])
    ]


def _error(trials: list[Trial]) -> str:
    errors = [trial.error for trial in trials if trial.blew_up_at is None]
    lost = len(trials) - len(errors)
    parts = [f"{median(errors):.3g}"] if errors else []
    if lost:
        parts.append(f"{lost} of {len(trials)} blew up")
    return "; ".join(parts)


def _ratio(outcome: CaseResult) -> str:
    trials = zip(
        outcome.ratios(), outcome.trials["off"], outcome.trials["two_channel"], strict=True
    )
    ratios = [ratio for ratio, *pair in trials if all(t.blew_up_at is None for t in pair)]
    return _span(ratios, ".2f") or "–"


def _steps(by_seed: list[int | None]) -> str:
    steps = [step for step in by_seed if step is not None]
    some = f" on {len(steps)} of {len(by_seed)}" if len(steps) < len(by_seed) else ""
    return _span(steps, "d") + some if steps else "–"


def _span(values: Sequence[float], style: str) -> str:
    ends = (min(values), max(values)) if values else ()
    return " to ".join(dict.fromkeys(format(end, style) for end in ends))
