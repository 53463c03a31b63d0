"""What a study's runs show, in sentences and small tables. Every word follows from the rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fixloop.studies.axes import label
from fixloop.studies.constant_scale import ConstantScale
from fixloop.studies.grouping import grouped, swept, value_name
from fixloop.studies.results import Finding, Row, StudyRecord
from fixloop.studies.run_group import RunGroup, classifies
from fixloop.studies.verdicts import BLOW_UP_FACTOR, BLOW_UP_VARIANCES, TAIL_STEPS

THROTTLE = "dynamic_global_throttle"
ONE_LAYER = "Does the global throttle keep fixed-point learning stable in one dense layer?"
MORE_LAYERS = "With a ReLU, does the throttle keep learning stable without turning the update?"
_ERRORS = "Errors are medians of the final error, as shares of the target's variance"
_ACCURACIES = "Accuracies are medians of the final accuracy"
_TABLE_ROWS = 16
_NAMED = 4
_STRAIGHT = 0.99  # a median cosine above this is "not turned"


class Pair(NamedTuple):
    """Two runs that differ only in their controller."""

    setting: str
    baseline: Row
    throttled: Row
    peers: Sequence[Row]
    """The same run under every controller of the study."""


def findings(results: StudyRecord) -> list[Finding]:
    judged = [row for row in results.rows if row["verdict"]]
    compared = _controller_axes(results, judged)
    others = [axis for axis in swept(results) if axis not in compared]
    found = [
        _primary(ONE_LAYER, [row for row in judged if row["depth"] == 1], others),
        _primary(MORE_LAYERS, [row for row in judged if row["depth"] > 1], others),
        _overall(judged, compared or _shortest(results)),
        _cautions(results.rows),
    ]
    return [finding for finding in found if finding]


def _controller_axes(results: StudyRecord, rows: Sequence[Row]) -> list[str]:
    """The axes over the controller's keys, or failing those a named axis that picks the law."""
    axes = swept(results)
    if keyed := [axis for axis in axes if axis.split(".")[0] == "controller"]:
        return keyed
    several = len({row["law"] for row in rows}) > 1
    pairs = {axis: {(row[axis], row["law"]) for row in rows} for axis in axes}
    return [axis for axis in axes if several and len(pairs[axis]) == len(dict(pairs[axis]))][:1]


def _shortest(results: StudyRecord) -> list[str]:
    return sorted(swept(results), key=lambda axis: len(results.axes[axis]))[:1]


# The brief's primary questions


def _primary(question: str, rows: Sequence[Row], axes: Sequence[str]) -> Finding | None:
    pairs = _pairs(rows, [axis for axis in axes if len({row[axis] for row in rows}) > 1])
    fixed = [pair for pair in pairs if pair.baseline["arithmetic"] == "fixed"]
    floats = [pair for pair in pairs if pair.baseline["arithmetic"] == "float"]
    if not fixed:
        return None
    sentences = [_help(fixed), _no_help(fixed), _harm(fixed), _rival(fixed)]
    sentences.append(_in_float(floats, fixed))
    if question == MORE_LAYERS:
        sentences.append(_geometry(fixed, floats))
    if sum(row["law"] == THROTTLE for row in fixed[0].peers) > 1:
        sentences.append("This is the first of the study's settings of the throttle.")
    answer = " ".join(filter(None, sentences))
    settings = _by_setting(pairs)
    if len(settings) > _TABLE_ROWS:
        return Finding(question, answer)
    figure = "accuracy" if all(map(classifies, rows)) else "error"
    header = ("setting", "no controller", figure, "throttle", figure, "cosine")
    return Finding(question, answer, header, [_line(*item) for item in settings.items()])


def _pairs(rows: Sequence[Row], axes: Sequence[str]) -> list[Pair]:
    pairs = []
    for key, group in grouped(rows, [*axes, "seed"]).items():
        words = [value_name([axis], (it,)) for axis, it in zip(axes, key[:-1], strict=True)]
        baseline, throttled = _first_under("none", group), _first_under(THROTTLE, group)
        if baseline and throttled:
            pairs.append(Pair(" ".join(words) or "all", baseline, throttled, group))
    return pairs


def _first_under(law: str, rows: Iterable[Row]) -> Row | None:
    return next((row for row in rows if row["law"] == law), None)


def _by_setting(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    settings: dict[str, list[Pair]] = {}
    for pair in pairs:
        settings.setdefault(pair.setting, []).append(pair)
    return settings


def _line(setting: str, pairs: Sequence[Pair]) -> list[str]:
    baselines, throttled = [pair.baseline for pair in pairs], [pair.throttled for pair in pairs]
    cells = [
        text for rows in (baselines, throttled) for text in (_verdict_counts(rows), _error(rows))
    ]
    return [setting, *cells, _cosine_text(throttled)]


def _help(pairs: Sequence[Pair]) -> str:
    failed = [pair for pair in pairs if not _recovered(pair.baseline)]
    rescued = sum(_recovered(pair.throttled) for pair in failed)
    if not failed:
        return f"Not put to the test: all {len(pairs)} fixed-point runs recover without it."
    word = "Yes" if all(_recovered(pair.throttled) for pair in pairs) else "Partly"
    return (
        f"{word if rescued else 'No'}. Without a controller {len(failed)} of {len(pairs)} "
        f"fixed-point runs fail, and the throttle recovers in {rescued} of those."
    )


def _no_help(pairs: Sequence[Pair]) -> str:
    both = [it for it in pairs if not (_recovered(it.baseline) or _recovered(it.throttled))]
    return f"It does not help in {_places(both)}." if both else ""


def _harm(pairs: Sequence[Pair]) -> str:
    harmed = [it for it in pairs if _recovered(it.baseline) and not _recovered(it.throttled)]
    return f"It fails where no controller was needed in {_places(harmed)}." if harmed else ""


def _rival(pairs: Sequence[Pair]) -> str:
    failed = [pair for pair in pairs if not _recovered(pair.throttled)]
    laws = Counter(
        law
        for pair in failed
        for law in dict.fromkeys(row["law"] for row in pair.peers if _recovered(row))
        if law not in ("none", THROTTLE)
    )
    if not laws:
        return ""
    ((law, count),) = laws.most_common(1)
    return f"Of the {len(failed)} runs in which it fails, {law} recovers in {count}."


def _places(pairs: Sequence[Pair]) -> str:
    settings = _by_setting(pairs)
    if len(settings) > _NAMED:
        return f"{len(pairs)} runs ({_verdict_counts(pair.throttled for pair in pairs)})"
    return ", ".join(
        f"{name} ({_verdict_counts(pair.throttled for pair in own)})"
        for name, own in settings.items()
    )


def _in_float(floats: Sequence[Pair], fixed: Sequence[Pair]) -> str:
    """Float has the curvature but no quantisation, which tells the two apart."""
    if not floats:
        return ""
    failing = sum(not _recovered(pair.baseline) for pair in floats)
    recovering = sum(_recovered(pair.throttled) for pair in floats)
    text = f"In float, {failing} of {len(floats)} fail without a controller"
    if any(pair.baseline["verdict"] in ("unstable", "diverged") for pair in floats):
        text += ", so curvature alone is enough"
    else:
        text += ", though none blows up" if failing else ", so curvature alone does no harm"
    text += f"; {recovering} recover with the throttle"
    if all(_recovered(pair.throttled) for pair in fixed):
        return f"{text}."
    if recovering == len(floats):
        return f"{text}, so its failures above come from quantisation."
    return f"{text}, so not all of its failures come from quantisation."


def _geometry(fixed: Sequence[Pair], floats: Sequence[Pair]) -> str:
    settings = _by_setting([*fixed, *floats])
    cosines = {name: _cosine([it.throttled for it in own]) for name, own in settings.items()}
    known = {name: cosine for name, cosine in cosines.items() if cosine is not None}
    turned = sorted((name for name in known if known[name] < _STRAIGHT), key=known.__getitem__)
    if not known:
        return "No throttled update has a cosine after the drift: θ stood still or has no gradient."
    text = (
        f"In the {TAIL_STEPS} steps after the drift, the median cosine between its update and −G "
        f"is above {_STRAIGHT} in {len(known) - len(turned)} of {len(known)} settings"
    )
    worst = ", ".join(f"{name} ({known[name]:.3f})" for name in turned[:_NAMED])
    return f"{text}; rounding and saturation turn it in {worst}." if turned else f"{text}."


# Any study


def _overall(rows: Sequence[Row], axes: Sequence[str]) -> Finding | None:
    if len(rows) < 2:
        return Finding("How did the run end?", _account(rows[0])) if rows else None
    answer = f"Of {len(rows):,} runs, {_verdict_counts(rows)}."
    # Float references would flatter the controllers that have them.
    fixed = [row for row in rows if row["arithmetic"] == "fixed"]
    only_fixed = 0 < len(fixed) < len(rows) and any(row["law"] != "none" for row in rows)
    groups = grouped(fixed if only_fixed else rows, axes)
    if len(groups) > _TABLE_ROWS:
        return Finding("How did the runs end?", answer)
    if only_fixed:
        answer += " The table leaves out the float runs."
    by_class = all(map(classifies, rows))
    answer += " " + (_ACCURACIES if by_class else _ERRORS)
    answer += '; "unlearnt" is that of a model that never learns.'
    verdicts = list(RunGroup([row for own in groups.values() for row in own]).counts)
    header = (
        ", ".join(axes) or "runs",
        *verdicts,
        "accuracy" if by_class else "error",
        "unlearnt",
        "cosine",
    )
    table = [
        [", ".join(map(label, key)) or "all", *_cells(own, verdicts)] for key, own in groups.items()
    ]
    return Finding("How did the runs end?", answer, header, table)


def _cells(rows: Sequence[Row], verdicts: Sequence[str]) -> list[object]:
    counts, unlearnt = RunGroup(rows).counts, RunGroup(rows).median_of("frozen_end_error")
    errors = _error(rows), "inf" if unlearnt is None else f"{unlearnt:.2g}"
    if all(map(classifies, rows)):
        errors = _error(rows), f"{RunGroup(rows).median_of('frozen_end_accuracy'):.1%}"
    return [*(counts.get(it, 0) for it in verdicts), *errors, _cosine_text(rows)]


def _account(row: Row) -> str:
    return f"{row['name']}: {row['verdict']}. {row['evidence']}"


def _cautions(rows: Sequence[Row]) -> Finding | None:
    sentences = []
    if failed := [row for row in rows if not row["verdict"]]:
        sentences.append(f"{_some(failed, rows)} could not be made: {failed[0]['error']}.")
    sentences += _stream_cautions(rows)
    if mild := [row for row in rows if row["mild_drift"] and _recovered(row)]:
        sentences.append(
            f"{_some(mild, rows)} met the goal, but had little or no drift to recover from."
        )
    if constant := [row for row in rows if row["held_alpha"] is not None]:
        flag = ConstantScale(constant[0]["held_alpha"], constant[0]["held_share"])
        sentences.append(f"{_some(constant, rows)} kept α at one value: it {flag}.")
    if clipped := [row for row in rows if row["batch_accumulator_binds"]]:
        sentences.append(f"{_some(clipped, rows)} had gradients clipped by the batch accumulator.")
    if dropped := max(row["dropped_rows"] or 0 for row in rows):
        sentences.append(f"Rows of the data file dropped for a missing value: {dropped:,}.")
    return Finding("What needs care?", " ".join(sentences)) if sentences else None


def _stream_cautions(rows: Sequence[Row]) -> Iterator[str]:
    if blown := [row for row in rows if row["blow_up_step"] is not None]:
        yield f"{_some(blown, rows)} blew up on the way."
    if jolted := [row for row in rows if _recovered(row) and _overshot(row)]:
        yield (
            f"{_some(jolted, rows)} recovered, but only after a shock that took the error above "
            f"{BLOW_UP_VARIANCES}, and above twice the worst of a model that never learns."
        )
    if worse := [row for row in rows if row["worse_than_frozen"] and row["verdict"] != "diverged"]:
        yield f"{_some(worse, rows)} ended worse than never learning."
    if moved := [row for row in rows if row["rate_moved"]]:
        yield (
            f"{_some(moved, rows)} had learning_rate moved by over 5% by the rate format "
            f"({'' if len(moved) == 1 else 'the first '}to {moved[0]['cast_rate']:g})."
        )
    if again := [row for row in rows if (row["passes"] or 0) > 1]:
        yield f"{_some(again, rows)} met rows of the file again, which flatters the error."


def _overshot(row: Row) -> bool:
    frozen = row["frozen_worst_error"]
    if frozen is None or classifies(row):
        return False
    return (row["worst_error"] or 0) > max(BLOW_UP_VARIANCES, BLOW_UP_FACTOR * frozen)


def _some(chosen: Sequence[Row], rows: Sequence[Row]) -> str:
    if len(chosen) == 1:
        return f"The run {chosen[0]['name']}"
    return f"{len(chosen):,} of {len(rows):,} runs (the first is {chosen[0]['name']})"


def _recovered(row: Row) -> bool:
    return bool(row["verdict"] == "recovered")


def _verdict_counts(rows: Iterable[Row]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in RunGroup([*rows]).counts.items())


def _error(rows: Sequence[Row]) -> str:
    group = RunGroup(rows)
    return f"{group.error:.2g}" if group.accuracy is None else f"{group.accuracy:.1%}"


def _cosine(rows: Sequence[Row]) -> float | None:
    return RunGroup(rows).median_of("cosine_median")


def _cosine_text(rows: Sequence[Row]) -> str:
    cosine = _cosine(rows)
    return "none" if cosine is None else f"{cosine:.3f}"
