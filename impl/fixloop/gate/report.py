"""The pages of the A/B, of a single run and of the settling study, with their plots beside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fixloop.gate import plots, tables
from fixloop.gate.arms import WARM_UP
from fixloop.gate.choice import ChosenGate
from fixloop.gate.settling import CASES, MARGIN, CaseResult
from fixloop.gate.trainer import History
from fixloop.reports.figures import embed, save
from fixloop.reports.pages import REPORT, write_page

_ARMS = (
    "The gate gives each tensor a scale on the learning rate. In the arm off it is always 1. "
    "entropy_only lowers it by the entropy of the weights' last moves, and two_channel also "
    "releases a stable tensor whose gradient is still large."
)
_COMPARISON = (
    f"{_ARMS} Every arm starts from one checkpoint, made by {WARM_UP} ungated steps, and sees the "
    "same windows of text. The rule comes from EigenScript, whose figures are for another model "
    "and text: compare their ratios, not their levels."
)
_SETTLING = (
    f"{_ARMS} The gate helps or hurts where the error of two_channel differs from that of off by "
    f"over {MARGIN - 1:.0%}, the same way on every seed. A blow-up counts as an infinite error. "
    f"A warm-up is {WARM_UP} ungated steps at the default rate. "
    "An arm is near the end once its loss is within twice the final error of off."
)


def write_comparison(folder: Path, arms: tables.Arms, settings: dict[str, Any]) -> None:
    gated = {arm: history for arm, history in arms.items() if arm != "off"}
    _write(
        folder,
        title="The learning-rate gate: three-way A/B",
        method=_COMPARISON,
        account=tables.of_comparison(arms, settings["steps"]),
        figures=_run_figures(folder, arms, gated),
        settings=settings,
    )


def write_training(
    folder: Path, run: History, settings: dict[str, Any], choice: ChosenGate
) -> None:
    arms: tables.Arms = {choice.settings.arm: run}
    _write(
        folder,
        title="The learning-rate gate: one training run",
        method=f"Steps are counted from this run's start, after {run.first_step} earlier ones.",
        account=tables.of_training(run, choice, settings["steps"]),
        figures=_run_figures(folder, arms, arms),
        settings=settings,
    )


def write_settling(folder: Path, outcomes: Sequence[CaseResult], settings: dict[str, Any]) -> None:
    figures = [
        _figure(
            folder / outcome.case,
            plots.settling_plot(outcome),
            f"{outcome.case}: the gate {outcome.effect}",
            f"{CASES[outcome.case].description}. Each seed is a line; a vertical one is a blow-up.",
        )
        for outcome in outcomes
    ]
    _write(
        folder,
        title="The learning-rate gate: where it helps and where it hurts",
        method=_SETTLING,
        account=tables.of_settling(outcomes),
        figures=figures,
        settings={**settings, "cases": ", ".join(settings["cases"])},
    )


def _run_figures(folder: Path, arms: tables.Arms, mapped: tables.Arms) -> list[tuple[str, ...]]:
    return [
        _figure(
            folder / "loss",
            plots.loss_plot(arms),
            "Loss and direction",
            "Held-out loss, and how far the tensors' differing scales turn each update.",
        ),
        _figure(
            folder / "verdicts",
            plots.verdict_plot(mapped),
            "Verdicts",
            "The verdict on each tensor, step by step, with its scale.",
        ),
    ]


def _figure(stem: Path, drawn: Figure, heading: str, caption: str) -> tuple[str, ...]:
    save(drawn, stem.with_suffix(".png"))
    return heading, embed(drawn, caption, "png"), caption


def _write(folder: Path, settings: dict[str, Any], **context: Any) -> None:
    rows = [(name, str(value)) for name, value in settings.items()]
    write_page(folder / REPORT, "fixloop.gate", settings=rows, **context)
