"""Where the gate's results go, and the record of one stretch of training."""

from pathlib import Path
from typing import Any

import numpy as np

from fixloop.gate.choice import ChosenGate
from fixloop.gate.trainer import History
from fixloop.learners.controllers.observer import VERDICTS
from fixloop.storage.digests import digest
from fixloop.storage.files import to_json
from fixloop.storage.writing import write_record
from fixloop.studies.constant_scale import constant_scale


def folder_for(out: Path | str | None, job: str, settings: dict[str, Any]) -> Path:
    """`out`, or else a folder that belongs to these settings, so that no two jobs collide."""
    if out is not None:
        return Path(out)
    tag = digest(to_json(settings))[:8]
    return Path("results", "gate", f"{job}-seed{settings['seed']}-{tag}")


def constant_scale_flag(history: History) -> str | None:
    """The flag for a gate that only ever gave one throttled scale."""
    flag = constant_scale(history.scales)
    return str(flag) if flag else None


def write_run(folder: Path, history: History, settings: dict[str, Any], choice: ChosenGate) -> None:
    run = {
        "settings": settings,
        "gate": choice.settings.model_dump(),
        "chosen_by": choice.chosen_by,
        "environment": choice.environment,
        "tensors": history.tensors,
        "first_step": history.first_step,
        "stopped": history.stopped,
        "share": history.share,
        "loss": history.held_out,
        "held": constant_scale_flag(history),
    }
    write_record(folder, "gate", run, _log(history) if history.steps else None)


def _log(history: History) -> dict[str, Any]:
    steps = history.steps
    return {
        "step": np.array([step.step for step in steps]),
        "loss": np.array([step.loss for step in steps]),
        "budget_cosine": np.array([step.budget_cosine for step in steps]),
        "verdict": np.array(VERDICTS, object)[history.verdicts],
        "scale": history.scales,
        "drift": np.array([step.drift for step in steps]),
    }
