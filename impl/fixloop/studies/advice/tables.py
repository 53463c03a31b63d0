"""The tables that go with the answer."""

from collections.abc import Iterator

from fixloop.studies.advice.comparison import Comparison
from fixloop.studies.advice.ranking import Design, keeps_up
from fixloop.studies.axes import label
from fixloop.studies.results import Finding
from fixloop.studies.run_group import RunGroup, classifies

PLAIN_RATES = "How does a constant rate do, with no controller?"
_MOST_RATES = 8


def plain_rates(comparison: Comparison) -> Finding | None:
    if not (best := comparison.best_plain):
        return None
    designs, plain = comparison.designs, comparison.plain
    first = max(min(plain.index(best) - _MOST_RATES // 2, len(plain) - _MOST_RATES), 0)
    rows = [
        [label(designs.rate(it)), "baseline" if it.baseline_rate else "study", *_figures(it)]
        for it in plain[first : first + _MOST_RATES]
    ]
    text = f"Of {len(plain)} rates, {label(designs.rate(best))} does best"
    if tied := sum(keeps_up(it, best) for it in plain if it is not best):
        text += f", in a tie with {tied} more"
    if not best.recoveries:
        text = f"None of {len(plain)} rates recovers"
    elif best is plain[0] or best is plain[-1]:
        text += f"; no {'higher' if best is plain[0] else 'lower'} rate was tried"
    text += ". All other settings are those of the answer, as are the seeds and data."
    return Finding(PLAIN_RATES, text, ("learning_rate", "run as", *columns(best)), rows)


def answer_rows(comparison: Comparison) -> Iterator[list[str]]:
    designs, chosen = comparison.designs, comparison.chosen
    roles = [
        ("best" if chosen.recoveries else "nearest", chosen),
        ("with a controller", None if chosen.has_controller else comparison.best_controlled),
        ("constant rate", None if designs.is_plain(chosen) else comparison.best_plain),
        ("as in the study", designs.candidates[0] if len(designs.candidates) == 1 else None),
        ("in float", comparison.best_float),
    ]
    shown: list[Design] = []
    for role, design in roles:
        if design and design not in shown:
            shown.append(design)
            yield [role, designs.name(design), *_figures(design)]
    errors = (median_error(chosen, f"frozen_{column}") for column in ("stream_error", "end_error"))
    yield ["frozen model", "the starting weights, never updated", "–", *errors]


def columns(design: Design) -> tuple[str, ...]:
    return "recovered", f"stream {measure(design)}", f"end {measure(design)}"


def _figures(design: Design) -> list[str]:
    recovered = f"{design.recoveries:,} of {len(design.runs):,}"
    return [recovered, median_error(design), median_error(design, "end_error")]


def measure(design: Design) -> str:
    return "accuracy" if classifies(design.sample) else "error"


def median_error(design: Design, column: str = "stream_error") -> str:
    return RunGroup([row for row in design.runs.values() if row["verdict"]]).median_text(column)
