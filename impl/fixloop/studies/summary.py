"""A run's row of the summary, and summary.csv."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from fixloop.formats.precision import Precision
from fixloop.program.program import Program
from fixloop.studies.alignment import delay_doubt
from fixloop.studies.axes import label
from fixloop.studies.cell import Cell
from fixloop.studies.datapaths import has_gradient
from fixloop.studies.model_doubt import model_doubt
from fixloop.studies.plan import Plan
from fixloop.studies.results import Row
from fixloop.studies.trials import Trial
from fixloop.studies.verdicts import Evidence

_STREAM_ERRORS = (
    "stream_error",
    "worst_error",
    "end_error",
    "frozen_stream_error",
    "frozen_worst_error",
    "frozen_end_error",
)
COLUMNS = (
    "verdict",
    "final_error",
    *_STREAM_ERRORS,
    "final_accuracy",
    "frozen_end_accuracy",
    "accuracy_before",
    "worst_step",
    "blow_up_step",
    "recovery_steps",
    "worse_than_frozen",
    "held_out_error",
    "error_at_drift",
    "error_before",
    "mild_drift",
    "cast_rate",
    "rate_moved",
    "eta_lambda",
    "alpha_median",
    "cosine_median",
    "cosine_least",
    "held_alpha",
    "held_share",
    "overflows",
    "lost_updates",
    "batch_accumulator_binds",
    "steps_done",
    "stopped",
    "target_variance",
    "law",
    "arithmetic",
    "depth",
    "dropped_rows",
    "passes",
    "model_doubt",
    "evidence",
    "error",
)
"""The columns that follow the name, the axes and the seed. docs/verdicts.md describes them."""
_BLANK = dict.fromkeys(COLUMNS)
_TRUTH_TEXT = {truth: label(truth) for truth in (False, True)}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary_rows(cells: Sequence[Cell], plan: Plan, trials: Sequence[Trial]) -> Iterator[Row]:
    """For runs of one plan."""
    loop, file, curvature = plan.loop, plan.file, plan.curvature
    shared = _BLANK | {
        "law": loop.controller.name,
        "arithmetic": "float" if _is_float(loop.program, loop.precision) else "fixed",
        "depth": len(loop.layers) - 1,
        "dropped_rows": file.dropped if file else None,
        "passes": plan.steps * loop.batch / len(plan.data.stream) if file else None,
    }
    for cell, trial in zip(cells, trials, strict=True):
        row = _place(cell) | shared | _trial_columns(trial)
        row["eta_lambda"] = _finite(trial.loop.effective_rate * curvature)
        row["model_doubt"] = model_doubt(plan, row["verdict"] == "recovered") or delay_doubt(plan)
        yield row


def _trial_columns(trial: Trial) -> Row:
    seen, learner, constant = trial.evidence, trial.learner, trial.constant_scale
    return {
        "verdict": seen.verdict,
        **_error_columns(seen),
        **(_accuracy_columns(seen) if seen.classifies else {}),
        "worst_step": seen.worst_step,
        "blow_up_step": seen.blow_up_step,
        "recovery_steps": seen.recovery_steps,
        "worse_than_frozen": seen.worse_than_frozen,
        "mild_drift": seen.mild_drift,
        "cast_rate": seen.cast_rate,
        "rate_moved": seen.rate_moved,
        **trial.after_drift,
        "held_alpha": constant and constant.value,
        "held_share": constant and constant.share,
        "overflows": sum(map(sum, learner.overflows.values())),
        "lost_updates": learner.lost_updates if has_gradient(trial.loop.program) else None,
        "batch_accumulator_binds": seen.batch_accumulator_binds,
        "steps_done": seen.steps,
        "stopped": seen.stopped,
        "target_variance": seen.variance,
        "evidence": seen.sentence(),
    }


@lru_cache(maxsize=256)
def _is_float(program: Program, precision: Precision) -> bool:
    """A format that the datapath spells out counts only if the weights have it."""
    formats = program.formats(precision)
    weights = [tensor.node for tensor in program.tensors if tensor.name == "weight"]
    roles = [role for role in program.used_roles if program.roles.standard_role(role)]
    chosen = (precision[layer][role] for layer in range(len(precision)) for role in roles)
    return all(it.is_float for it in (*chosen, *(program.format_of(at, formats) for at in weights)))


def _error_columns(seen: Evidence) -> Row:
    """Each error as a share of the target's variance."""
    errors = {it: getattr(seen, it) for it in (*_STREAM_ERRORS, "error_at_drift", "error_before")}
    errors["final_error"] = seen.error
    if seen.held_out_error is not None and not seen.stopped:
        errors["held_out_error"] = seen.held_out_error
    return {name: _finite(error / seen.variance) for name, error in errors.items()}


def _accuracy_columns(seen: Evidence) -> Row:
    return {
        "final_accuracy": _finite(1 - seen.error),
        "frozen_end_accuracy": _finite(1 - seen.frozen_end_error),
        "accuracy_before": _finite(1 - seen.error_before),
    }


def failed_row(cell: Cell, cause: str) -> Row:
    """The row of a run that could not be made. It has no verdict."""
    return _place(cell) | _BLANK | {"error": cause}


def _place(cell: Cell) -> Row:
    return {"name": cell.name, **cell.axes, "seed": cell.seed}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def summary_csv(rows: Sequence[Row], known: Mapping[str, str] | None = None) -> str:
    """`known` holds some rows' lines from `summary_lines`."""
    known = known or {}
    lines = {**known, **summary_lines([row for row in rows if row["name"] not in known])}
    return "".join([*_as_lines([map(_cell_text, rows[0])]), *(lines[row["name"]] for row in rows)])


def summary_lines(rows: Sequence[Row]) -> dict[str, str]:
    """Each row's line of summary.csv, by the run's name."""
    columns = map(_column_text, zip(*map(dict.values, rows), strict=True))
    lines = _as_lines(zip(*columns, strict=True))
    return dict(zip((row["name"] for row in rows), lines, strict=True))


def _as_lines(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    text = io.StringIO()
    ends = list(accumulate(map(csv.writer(text).writerow, rows), initial=0))
    whole = text.getvalue()
    return (whole[start:end] for start, end in pairwise(ends))


def _column_text(values: Sequence[Any]) -> Iterable[Any]:
    kinds = set(map(type, values))
    if kinds <= {bool, type(None)}:
        return map(_TRUTH_TEXT.get, values)
    return values if kinds <= {int, float, type(None)} else map(_cell_text, values)


def _cell_text(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula; an apostrophe keeps it text."""
    if isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return label(value) if isinstance(value, bool) else value
