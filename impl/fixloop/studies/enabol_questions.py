"""ENABOL's two research questions, which the built-in study answers from its rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fixloop.studies.findings import (
    controller_axes,
    cosine_text,
    error_text,
    is_recovered,
    median_cosine,
    verdict_counts,
)
from fixloop.studies.grouping import grouped, swept, value_name
from fixloop.studies.results import Finding, Row, StudyRecord
from fixloop.studies.run_group import classifies
from fixloop.studies.verdicts import TAIL_STEPS

THROTTLE = "dynamic_global_throttle"
ONE_LAYER = "Does the global throttle keep fixed-point learning stable in one dense layer?"
MORE_LAYERS = "With a ReLU, does the throttle keep learning stable without turning the update?"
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


def enabol_findings(results: StudyRecord) -> list[Finding]:
    judged = [row for row in results.rows if row["verdict"]]
    compared = controller_axes(results, judged)
    others = [axis for axis in swept(results) if axis not in compared]
    found = [
        _primary(ONE_LAYER, [row for row in judged if row["depth"] == 1], others),
        _primary(MORE_LAYERS, [row for row in judged if row["depth"] > 1], others),
    ]
    return [finding for finding in found if finding]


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
    answer = "\n".join(filter(None, sentences))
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
        text for rows in (baselines, throttled) for text in (verdict_counts(rows), error_text(rows))
    ]
    return [setting, *cells, cosine_text(throttled)]


def _help(pairs: Sequence[Pair]) -> str:
    failed = [pair for pair in pairs if not is_recovered(pair.baseline)]
    rescued = sum(is_recovered(pair.throttled) for pair in failed)
    if not failed:
        return f"Not put to the test: all {len(pairs)} fixed-point runs recover without it."
    word = "Yes" if all(is_recovered(pair.throttled) for pair in pairs) else "Partly"
    return (
        f"{word if rescued else 'No'}. Without a controller {len(failed)} of {len(pairs)} "
        f"fixed-point runs fail, and the throttle recovers in {rescued} of those."
    )


def _no_help(pairs: Sequence[Pair]) -> str:
    both = [it for it in pairs if not (is_recovered(it.baseline) or is_recovered(it.throttled))]
    return f"It does not help in {_places(both)}." if both else ""


def _harm(pairs: Sequence[Pair]) -> str:
    harmed = [it for it in pairs if is_recovered(it.baseline) and not is_recovered(it.throttled)]
    return f"It fails where no controller was needed in {_places(harmed)}." if harmed else ""


def _rival(pairs: Sequence[Pair]) -> str:
    failed = [pair for pair in pairs if not is_recovered(pair.throttled)]
    laws = Counter(
        law
        for pair in failed
        for law in dict.fromkeys(row["law"] for row in pair.peers if is_recovered(row))
        if law not in ("none", THROTTLE)
    )
    if not laws:
        return ""
    ((law, count),) = laws.most_common(1)
    return f"Of the {len(failed)} runs in which it fails, {law} recovers in {count}."


def _places(pairs: Sequence[Pair]) -> str:
    settings = _by_setting(pairs)
    if len(settings) > _NAMED:
        return f"{len(pairs)} runs ({verdict_counts(pair.throttled for pair in pairs)})"
    return ", ".join(
        f"{name} ({verdict_counts(pair.throttled for pair in own)})"
        for name, own in settings.items()
    )


def _in_float(floats: Sequence[Pair], fixed: Sequence[Pair]) -> str:
    """Float has the curvature but no quantisation, which tells the two apart."""
    if not floats:
        return ""
    failing = sum(not is_recovered(pair.baseline) for pair in floats)
    recovering = sum(is_recovered(pair.throttled) for pair in floats)
    text = f"In float, {failing} of {len(floats)} fail without a controller"
    if any(pair.baseline["verdict"] in ("unstable", "diverged") for pair in floats):
        text += ", so curvature alone is enough"
    else:
        text += ", though none blows up" if failing else ", so curvature alone does no harm"
    text += f"; {recovering} recover with the throttle"
    if all(is_recovered(pair.throttled) for pair in fixed):
        return f"{text}."
    if recovering == len(floats):
        return f"{text}, so its failures above come from quantisation."
    return f"{text}, so not all of its failures come from quantisation."


def _geometry(fixed: Sequence[Pair], floats: Sequence[Pair]) -> str:
    settings = _by_setting([*fixed, *floats])
    cosines = {name: median_cosine([it.throttled for it in own]) for name, own in settings.items()}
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
