"""The gate's results in tables and sentences, for the terminal and the page alike."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from fixloop.controllers.observer import SCALES, VERDICTS
from fixloop.gate.choice import Choice
from fixloop.gate.settling import CASES, Outcome, Trial
from fixloop.gate.store import held
from fixloop.gate.trainer import History

Arms = Mapping[str, History]

# From the brief, whose model and text are not ours: compare the ratios, not the levels.
BRIEF_LOSS = {
    "off": {100: 1.205151, 200: 1.012344, 300: 0.542757},
    "entropy_only": {100: 1.554582, 200: 1.405466, 300: 0.728710},
    "two_channel": {100: 1.237571, 200: 0.975602, 300: 0.553253},
}
BRIEF_SHARE = {
    "entropy_only": {"stable": "100.0%", "oscillating": "0.0%"},
    "two_channel": {"released": "99.6%", "oscillating": "0.4%"},
}
_MOST_ROWS = 12


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[list[str]]


class Digest(NamedTuple):
    tables: list[Table]
    findings: list[str]
    flags: list[str]


def of_comparison(arms: Arms, steps: int) -> Digest:
    shown = [_verdict_table(arms, BRIEF_SHARE), _loss_table(arms, steps, BRIEF_LOSS)]
    return Digest(shown, _gains(arms), _flags(arms))


def of_training(history: History, choice: Choice, steps: int) -> Digest:
    arms: Arms = {choice.settings.arm: history}
    chosen = [f"{key} is {value} ({choice.chosen_by[key]})." for key, value in choice.settings]
    return Digest([_verdict_table(arms, {}), _loss_table(arms, steps, {})], chosen, _flags(arms))


def of_settling(outcomes: Sequence[Outcome]) -> Digest:
    findings = [f"{CASES[o.case].description}: the gate {o.effect}." for o in outcomes]
    return Digest([_settling_table(outcomes)], findings, _settling_flags(outcomes))


def summary(history: History, steps: int) -> dict[str, Any]:
    """The shares, and the held-out loss at every hundredth step and the last; NaN if blown up."""
    marks = [*range(100, steps, 100), steps]
    return {
        "share": history.share,
        "loss": {str(mark): history.held_out.get(mark, math.nan) for mark in marks},
    }


def _verdict_table(arms: Arms, brief: dict[str, dict[str, str]]) -> Table:
    shares = [history.share for history in arms.values()]
    rows = [
        [verdict, f"{scale:g}"]
        + [f"{share[verdict]:.2%}" for share in shares]
        + [share.get(verdict, "–") for share in brief.values()]
        for verdict, scale in zip(VERDICTS, SCALES, strict=True)
        if verdict != "cold"
    ]
    header = ["verdict", "scale", *arms, *(f"brief: {arm}" for arm in brief)]
    return Table("Verdicts, as shares of all tensors and steps", header, rows)


def _loss_table(arms: Arms, steps: int, brief: dict[str, dict[int, float]]) -> Table:
    losses = [summary(history, steps)["loss"] for history in arms.values()]
    marks = list(losses[0])
    rows = [
        [mark]
        + [_loss(loss[mark]) for loss in losses]
        + [_loss(loss[int(mark)]) if int(mark) in loss else "–" for loss in brief.values()]
        for mark in (marks if len(marks) <= _MOST_ROWS else _thinned(marks))
    ]
    return Table("Held-out loss", ["step", *arms, *(f"brief: {arm}" for arm in brief)], rows)


def _thinned(marks: list[str]) -> list[str]:
    """The brief's three steps, then some of the rest, evenly back from the last."""
    return marks[:3] + marks[: 2 : -(len(marks) // (_MOST_ROWS - 4))][::-1]


def _loss(value: float) -> str:
    return f"{value:#.4g}" if math.isfinite(value) else "blew up"


def _flags(arms: Arms) -> list[str]:
    return [f"{arm} {flag}." for arm, history in arms.items() if (flag := held(history))] + [
        f"{arm} blew up after {len(history.steps)} steps: its loss or gradient is not finite."
        for arm, history in arms.items()
        if history.stopped
    ]


def _gains(arms: Arms) -> list[str]:
    """How `two_channel` compares with the other arms, at the brief's last step or else ours."""
    own = arms["two_channel"].held_out
    step = min(300, max(max(history.held_out) for history in arms.values()))
    sentences = []
    for arm in ("entropy_only", "off"):
        ratio = own.get(step, math.nan) / (arms[arm].held_out.get(step) or math.nan)
        if step and math.isfinite(ratio):
            brief = BRIEF_LOSS["two_channel"][300] / BRIEF_LOSS[arm][300]
            sentences.append(
                f"At step {step} the loss of two_channel is {_apart(ratio)} that of {arm} "
                f"(the brief, at step 300: {_apart(brief)})."
            )
    return sentences


def _apart(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'below' if ratio < 1 else 'above'}"


def _settling_table(outcomes: Sequence[Outcome]) -> Table:
    rows = [
        [outcome.case, outcome.effect]
        + [_error(trials) for trials in outcome.trials.values()]
        + [_ratio(outcome), _first_stable(outcome.trials["two_channel"])]
        for outcome in outcomes
    ]
    header = ["case", "the gate", *outcomes[0].trials, "two_channel / off", "first stable at step"]
    return Table("Error over the last quarter of each run: median of the seeds", header, rows)


def _settling_flags(outcomes: Sequence[Outcome]) -> list[str]:
    return [
        f"{outcome.case}: on {len(found)} of {len(trials)} seeds {arm} held one scale; "
        f"on the first of them it {found[0]}."
        for outcome in outcomes
        for arm, trials in outcome.trials.items()
        if (found := [trial.held for trial in trials if trial.held])
    ]


def _error(trials: list[Trial]) -> str:
    errors = [trial.error for trial in trials if trial.blew_up_at is None]
    lost = len(trials) - len(errors)
    parts = [
        f"{median(errors):.3g}" if errors else "",
        f"{lost} of {len(trials)} blew up" * (lost > 0),
    ]
    return "; ".join(filter(None, parts))


def _ratio(outcome: Outcome) -> str:
    trials = zip(
        outcome.ratios(), outcome.trials["off"], outcome.trials["two_channel"], strict=True
    )
    ratios = [ratio for ratio, *pair in trials if all(t.blew_up_at is None for t in pair)]
    return _span(ratios, ".2f") or "–"


def _first_stable(trials: list[Trial]) -> str:
    steps = [trial.first_stable for trial in trials if trial.first_stable is not None]
    some = f" on {len(steps)} of {len(trials)}" if len(steps) < len(trials) else ""
    return _span(steps, "d") + some if steps else "never"


def _span(values: Sequence[float], style: str) -> str:
    ends = (min(values), max(values)) if values else ()
    return " to ".join(dict.fromkeys(format(end, style) for end in ends))
