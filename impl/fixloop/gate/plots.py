"""Plots of the gate's losses and verdicts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fixloop.gate.settling import CaseResult
from fixloop.gate.trainer import History
from fixloop.learners.controllers.observer import ARMS, SCALES, VERDICTS
from fixloop.reports.figures import COLOURS, figure, log_scale, series

_VERDICT_COLOURS = ("#ffffff", COLOURS[0], "#cde9dd", COLOURS[1], "#000000", "#dddddd")
_MOST_POINTS = 800
_GREATEST_LOSS = 1e9


def loss_plot(arms: Mapping[str, History]) -> Figure:
    with figure(1, 2, size=(10, 3.4)) as (made, axes):
        loss, cosine = axes[0]
        for arm, history in arms.items():
            look = series(ARMS.index(arm))
            label = f"{arm} (blew up)" if history.stopped else arm
            loss.plot(*_curve(history.held_out), label=label, **look)
            cosines = _coarse([step.budget_cosine for step in history.steps], np.min)
            cosine.plot(*cosines, ".", color=look["color"], markersize=3)
        loss.set(title="Held-out loss", xlabel="step", ylabel="nats a byte")
        cosine.set(title="Cosine between the gated and the ungated update", xlabel="step")
        cosine.ticklabel_format(useOffset=False)
        loss.legend()
    return made


def verdict_plot(arms: Mapping[str, History]) -> Figure:
    """Every tensor's verdict at every step, or at evenly spaced steps of a long run."""
    with figure(1, len(arms), size=(10, 5.6), sharey=True) as (made, axes):
        for panel, (arm, history) in zip(axes[0], arms.items(), strict=True):
            _verdict_map(panel, history)
            panel.set(title=arm, xlabel="step")
        keys = [
            Patch(facecolor=colour, edgecolor="#888888", label=f"{verdict} ({scale:g})")
            for colour, verdict, scale in zip(_VERDICT_COLOURS, VERDICTS, SCALES, strict=True)
        ]
        made.legend(handles=keys, loc="outside lower center", ncols=len(keys), handlelength=1.5)
    return made


def _verdict_map(panel: Axes, history: History) -> None:
    steps, tensors = history.verdicts.shape
    if steps:
        panel.imshow(
            history.verdicts[:: 1 + steps // _MOST_POINTS].T,
            cmap=ListedColormap(_VERDICT_COLOURS),
            clim=(-0.5, len(VERDICTS) - 0.5),
            extent=(0, steps, tensors - 0.5, -0.5),
            aspect="auto",
            interpolation="nearest",
        )
    panel.set_yticks(range(tensors), history.tensors, fontsize=7)
    panel.tick_params(axis="y", length=0)
    panel.grid(visible=False)


def settling_plot(outcome: CaseResult) -> Figure:
    """Each seed is a line. A vertical line marks the step at which one blew up."""
    with figure(1, 2, size=(10, 3)) as (made, axes):
        loss, scale = axes[0]
        for index, (arm, trials) in enumerate(outcome.trials.items()):
            look = series(index) | {"linewidth": 0.9, "alpha": 0.8}
            for trial in trials:
                label = arm if trial is trials[0] else None
                loss.plot(*_curve(trial.curve), label=label, **look)
                scale.plot(*_coarse(trial.mean_scale, np.mean, 100), **look)
                if trial.blew_up_at is not None:
                    loss.axvline(trial.blew_up_at, color=look["color"], linewidth=0.6)
        log_scale(loss)
        loss.set(title="Held-out loss", xlabel="step")
        scale.set(title="Mean scale", xlabel="step", ylim=(0, 1.05))
        loss.legend()
    return made


def _curve(losses: dict[int, float]) -> tuple[list[int], list[float]]:
    """A blow-up is cut off before it flattens all else."""
    return list(losses), [loss if loss < _GREATEST_LOSS else np.nan for loss in losses.values()]


def _coarse(
    values: list[float], merge: Callable[[Any], Any], points: int = _MOST_POINTS
) -> tuple[range, list[float]]:
    """Steps and their values, merged block by block where there are more than `points`."""
    starts = range(0, len(values), 1 + len(values) // (points + 1))
    return starts, [merge(values[start : start + starts.step]) for start in starts]
