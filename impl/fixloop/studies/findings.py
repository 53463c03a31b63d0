"""What a study's runs show, in sentences and small tables. Every word follows from the rows."""

from collections.abc import Iterable, Iterator, Sequence

from fixloop.studies.axes import label
from fixloop.studies.constant_scale import ConstantScale
from fixloop.studies.grouping import grouped, swept
from fixloop.studies.results import Finding, Row, StudyRecord
from fixloop.studies.run_group import RunGroup, classifies
from fixloop.studies.verdicts import BLOW_UP_FACTOR, BLOW_UP_VARIANCES

_ERRORS = "Errors are medians of the final error, as shares of the target's variance."
_ACCURACIES = "Accuracies are medians of the final accuracy."
_TABLE_ROWS = 16


def findings(results: StudyRecord) -> list[Finding]:
    judged = [row for row in results.rows if row["verdict"]]
    compared = controller_axes(results, judged) or _shortest(results)
    return [it for it in (_overall(judged, compared), _cautions(results.rows)) if it]


def controller_axes(results: StudyRecord, rows: Sequence[Row]) -> list[str]:
    """The axes over the controller's keys, or failing those a named axis that picks the law."""
    axes = swept(results)
    if keyed := [axis for axis in axes if axis.split(".")[0] == "controller"]:
        return keyed
    several = len({row["law"] for row in rows}) > 1
    pairs = {axis: {(row[axis], row["law"]) for row in rows} for axis in axes}
    return [axis for axis in axes if several and len(pairs[axis]) == len(dict(pairs[axis]))][:1]


def _shortest(results: StudyRecord) -> list[str]:
    return sorted(swept(results), key=lambda axis: len(results.axes[axis]))[:1]


def _overall(rows: Sequence[Row], axes: Sequence[str]) -> Finding | None:
    if len(rows) < 2:
        return Finding("How did the run end?", _account(rows[0])) if rows else None
    answer = f"{sum(map(is_recovered, rows)):,} of {len(rows):,} runs recovered."
    # Float references would flatter the controllers that have them.
    fixed = [row for row in rows if row["arithmetic"] == "fixed"]
    only_fixed = 0 < len(fixed) < len(rows) and any(row["law"] != "none" for row in rows)
    groups = grouped(fixed if only_fixed else rows, axes)
    if len(groups) > _TABLE_ROWS:
        counts = RunGroup(rows).counts
        return Finding("How did the runs end?", answer, list(counts), [list(counts.values())])
    if only_fixed:
        answer += "\nThe table leaves out the float runs."
    by_class = all(map(classifies, rows))
    answer += "\n" + (_ACCURACIES if by_class else _ERRORS)
    verdicts = list(RunGroup([row for own in groups.values() for row in own]).counts)
    header = (
        ", ".join(axes) or "runs",
        *verdicts,
        "accuracy" if by_class else "error",
        "frozen model",
        "cosine",
    )
    table = [
        [", ".join(map(label, key)) or "all", *_cells(own, verdicts)] for key, own in groups.items()
    ]
    return Finding("How did the runs end?", answer, header, table)


def _cells(rows: Sequence[Row], verdicts: Sequence[str]) -> list[object]:
    counts, unlearnt = RunGroup(rows).counts, RunGroup(rows).median_of("frozen_end_error")
    errors = error_text(rows), "inf" if unlearnt is None else f"{unlearnt:.2g}"
    if all(map(classifies, rows)):
        errors = error_text(rows), f"{RunGroup(rows).median_of('frozen_end_accuracy'):.1%}"
    return [*(counts.get(it, 0) for it in verdicts), *errors, cosine_text(rows)]


def _account(row: Row) -> str:
    return f"{row['name']}: {row['verdict']}. {row['evidence']}"


def _cautions(rows: Sequence[Row]) -> Finding | None:
    table = [
        [what, f"{len(chosen):,} of {len(rows):,}", chosen[0]["name"]]
        for what, chosen in (*_stream_cautions(rows), *_setting_cautions(rows))
        if chosen
    ]
    lines = [*_model_doubts(rows), *(["Some runs need a second look."] if table else [])]
    if dropped := max(row["dropped_rows"] or 0 for row in rows):
        lines.append(f"Rows of the data file dropped for a missing value: {dropped:,}.")
    header = ("what happened", "runs", "the first") if table else ()
    return Finding("What needs care?", "\n".join(lines), header, table) if lines else None


def _model_doubts(rows: Sequence[Row]) -> list[str]:
    """The first doubt, with its run's name unless all runs share it."""
    doubted = [row for row in rows if row.get("model_doubt")]
    if not doubted:
        return []
    is_shared = len({row.get("model_doubt") for row in rows}) == 1
    return [doubted[0]["model_doubt"] + ("." if is_shared else f" (in {doubted[0]['name']}).")]


def _stream_cautions(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    if failed := [row for row in rows if not row["verdict"]]:
        yield f"could not be made: {failed[0]['error']}", failed
    yield "blew up on the way", [row for row in rows if row["blow_up_step"] is not None]
    yield (
        f"recovered only after a shock, with an error above {BLOW_UP_VARIANCES} "
        "and twice the frozen model's worst",
        [row for row in rows if is_recovered(row) and _overshot(row)],
    )
    late = [row for row in rows if is_recovered(row) and _missed_for_long(row)]
    yield "met the goal in the end, but missed it for over a quarter of the file", late
    worse = [row for row in rows if row["worse_than_frozen"] and row["verdict"] != "diverged"]
    yield "ended worse than never learning", worse
    mild = [row for row in rows if row["mild_drift"] and is_recovered(row)]
    yield "met the goal, but had little or no drift to recover from", mild


def _setting_cautions(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    if moved := [row for row in rows if row["rate_moved"]]:
        rate = f"{moved[0]['cast_rate']:g}"
        yield f"had learning_rate moved by over 5% by its format (the first to {rate})", moved
    again = [row for row in rows if (row["passes"] or 0) > 1]
    yield "met rows of the file again, which flatters the error", again
    if constant := [row for row in rows if row["held_alpha"] is not None]:
        flag = ConstantScale(constant[0]["held_alpha"], constant[0]["held_share"])
        yield f"kept α at one value: the first {flag}", constant
    clipped = [row for row in rows if row["batch_accumulator_binds"]]
    yield "had gradients clipped by the batch accumulator", clipped


def _missed_for_long(row: Row) -> bool:
    return bool(row["passes"]) and 4 * (row["recovery_steps"] or 0) > row["steps_done"]


def _overshot(row: Row) -> bool:
    frozen = row["frozen_worst_error"]
    if frozen is None or classifies(row):
        return False
    return (row["worst_error"] or 0) > max(BLOW_UP_VARIANCES, BLOW_UP_FACTOR * frozen)


def is_recovered(row: Row) -> bool:
    return bool(row["verdict"] == "recovered")


def verdict_counts(rows: Iterable[Row]) -> str:
    return RunGroup([*rows]).counts_text


def error_text(rows: Sequence[Row]) -> str:
    group = RunGroup(rows)
    return f"{group.error:.2g}" if group.accuracy is None else f"{group.accuracy:.1%}"


def median_cosine(rows: Sequence[Row]) -> float | None:
    return RunGroup(rows).median_of("cosine_median")


def cosine_text(rows: Sequence[Row]) -> str:
    cosine = median_cosine(rows)
    return "none" if cosine is None else f"{cosine:.3f}"
