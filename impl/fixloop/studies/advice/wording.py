"""A comparison in words: the answer first, then a line for each reason and a table."""

from collections.abc import Iterator

from fixloop.studies.advice.comparison import Comparison
from fixloop.studies.advice.ranking import Design, is_clearly_worse, is_close, keeps_up
from fixloop.studies.advice.tables import answer_rows, columns, measure, median_error
from fixloop.studies.axes import label
from fixloop.studies.grouping import is_numeric
from fixloop.studies.results import ANSWER, Finding
from fixloop.studies.run_group import RunGroup

_MOST_NAMED = 4


def answer(comparison: Comparison, no_baselines: str) -> Finding:
    """`no_baselines` says why, in case there are none."""
    lines = [
        _headline(comparison) + _simpler_way(comparison),
        _against_frozen(comparison),
        _against_plain_rate(comparison) or f"No lower rates were tried: {no_baselines}.",
        *_ties(comparison),
        *_limits(comparison),
    ]
    if all(design.blow_ups == len(design.runs) for design in comparison.rivals):
        least = label(min(map(comparison.designs.rate, comparison.rivals)))
        lines = [f"Nothing recovers: every choice blows up, down to a learning_rate of {least}."]
        lines.append("Keep the frozen model, or try a lower rate, a controller or more bits.")
    header = ("", "configuration", *columns(comparison.chosen))
    return Finding(ANSWER, "\n".join(lines), header, list(answer_rows(comparison)))


def _headline(comparison: Comparison) -> str:
    chosen = comparison.chosen
    name, runs = comparison.designs.name(chosen), len(chosen.runs)
    gains = comparison.beats_frozen("stream_error") or comparison.beats_frozen("end_error")
    if not chosen.recoveries:
        also = "" if gains else ", and the best does not beat the frozen model"
        verdicts = RunGroup(list(chosen.runs.values())).counts_text
        reference = comparison.best_float
        where = " in fixed point" if reference and reference.recoveries else ""
        return f"Nothing recovers{where}{also}. The nearest is {name} ({verdicts})."
    if not gains:
        return f"Keep the frozen model: learning gains nothing here. The best learner is {name}."
    share = f"recovers in {chosen.recoveries:,} of {runs:,} runs"
    if comparison.rivals[0].recoveries < runs:
        return f"Nothing recovers every time. The best is {name}, which {share}."
    if chosen.recoveries < runs:
        return f"Use {name}. It {share}."
    own = any(it.recoveries for it in comparison.designs.candidates)
    return f"Use {name}." if own else f"Nothing in the study recovers, but this does: {name}."


def _simpler_way(comparison: Comparison) -> str:
    chosen, plain = comparison.chosen, comparison.best_plain
    if not plain or comparison.designs.is_plain(chosen):
        return ""
    own, rate = chosen.within(plain.runs), label(comparison.designs.rate(plain))
    if not is_close(plain, own):
        return ""
    almost = "" if keeps_up(plain, own) else "almost "
    return f" A rate of {rate} with no controller does {almost}as well."


def _against_frozen(comparison: Comparison) -> str:
    chosen = comparison.chosen
    stream, end = (
        f"{median_error(chosen, column)} against {median_error(chosen, f'frozen_{column}')}"
        for column in ("stream_error", "end_error")
    )
    if comparison.beats_frozen("stream_error"):
        outcome = "It beats the frozen model"
    elif comparison.beats_frozen("end_error"):
        outcome = "It beats the frozen model only at the end"
    elif is_clearly_worse(chosen.errors(), chosen.errors("frozen_stream_error")):
        outcome = "It does worse than the frozen model"
    else:
        outcome = "It ties with the frozen model"
    return f"{outcome}: its {measure(chosen)} is {stream} over the stream, and {end} at the end."


def _against_plain_rate(comparison: Comparison) -> str | None:
    designs, chosen, plain = comparison.designs, comparison.chosen, comparison.best_plain
    if not plain:
        return None
    if designs.is_plain(chosen):
        return _without_controller(comparison, plain)
    own = chosen.within(plain.runs)
    subject = f"the best constant rate with no controller, {label(designs.rate(plain))}"
    text = f"It {_relation(own, plain)} {subject}: {_contrast(own, plain)}."
    if plain.recoveries >= own.recoveries > 0 and not keeps_up(plain, own):
        text = f"{subject.capitalize()}, recovers as often{_share_of_gain(plain, own)}: "
        text += f"{_contrast(plain, own)}."
    if len(plain.runs) < len(chosen.runs):
        text += f" That is in {len(plain.runs)} of the {len(chosen.runs):,} cases."
        text += " Add that rate to the sweep to try it in all." * keeps_up(plain, own)
    return text


def _share_of_gain(plain: Design, chosen: Design) -> str:
    frozen = RunGroup(list(chosen.runs.values())).median_of("frozen_stream_error") or 0
    own, full = (
        frozen - (RunGroup(list(it.runs.values())).median_of("stream_error") or 0)
        for it in (plain, chosen)
    )
    if not 0 < own < 0.99 * full:
        return ", but does worse on the way"
    return f", and gets {own / full:.0%} of that gain"


def _without_controller(comparison: Comparison, best_plain: Design) -> str:
    designs, chosen, other = comparison.designs, comparison.chosen, comparison.best_controlled
    subject = f"A rate of {label(designs.rate(chosen))} with no controller"
    if other:
        relation = _relation(chosen, other)
        return f"{subject} {relation} {designs.name(other)}: {_contrast(chosen, other)}."
    own = designs.candidates[0] if len(designs.candidates) == 1 else None
    if own and own is not chosen:
        rate = label(designs.rate(own))
        return f"{subject} {_relation(chosen, own)} the study's {rate}: {_contrast(chosen, own)}."
    part = chosen.within(best_plain.runs)
    if keeps_up(part, best_plain):
        return f"None of the {len(comparison.plain) - 1} other constant rates does clearly better."
    return (
        f"A rate of {label(designs.rate(best_plain))} does better in the {len(part.runs)} cases "
        f"that it ran in: {_contrast(best_plain, part)}. Add it to the sweep to try it in all."
    )


def _relation(design: Design, other: Design) -> str:
    if keeps_up(design, other) and keeps_up(other, design):
        return "does as well as" if design.recoveries else "fails much like"
    if design.recoveries != other.recoveries:
        return f"recovers {'more' if design.recoveries > other.recoveries else 'less'} often than"
    if design.blow_ups != other.blow_ups:
        return f"blows up {'more' if design.blow_ups > other.blow_ups else 'less'} often than"
    return "does better than" if keeps_up(design, other) else "does worse than"


def _contrast(design: Design, other: Design) -> str:
    errors = f"{measure(design)} {median_error(design)} against {median_error(other)}"
    if design.recoveries == other.recoveries:
        return errors
    return f"{design.recoveries:,} runs against {other.recoveries:,} recover, with {errors}"


def _ties(comparison: Comparison) -> Iterator[str]:
    designs, chosen = comparison.designs, comparison.chosen
    others = (it for it in comparison.rivals if it is not chosen)
    tied = [it for it in others if keeps_up(it, chosen) and keeps_up(chosen, it)]
    if tied and chosen.recoveries:
        more = f", and with {len(tied) - 1:,} more" if len(tied) > 1 else ""
        yield (
            f"It is a tie with {designs.name(tied[0])}{more}. "
            "A tie goes to fewer bits, then to no controller, the study's own rate and a lower one."
        )


def _limits(comparison: Comparison) -> Iterator[str]:
    chosen, conditions = comparison.chosen, comparison.designs.conditions
    reference = comparison.best_float
    if reference and not keeps_up(chosen, reference):
        yield f"Float does better, so more bits may help: {_contrast(reference, chosen)}."
    if conditions:
        yield f"It is judged over every {' and '.join(conditions)}, as you cannot choose those."
    if 0 < chosen.recoveries < len(chosen.runs) and (places := list(_failures(comparison))):
        yield f"Its failures are at {'; '.join(places)}."
    if chosen.recoveries and chosen.baseline_rate:
        yield "The rate was picked on this data, so a stronger drift may need a lower one."
    if len({case[-1] for case in chosen.runs}) == 1:
        yield "This rests on one seed, so the noise between seeds is not known."


def _failures(comparison: Comparison) -> Iterator[str]:
    """The conditions of which only some values hold a failure."""
    rows = comparison.chosen.runs.values()
    for axis in comparison.designs.conditions:
        values = list(dict.fromkeys(row[axis] for row in rows if row["verdict"] != "recovered"))
        if len(values) == len({row[axis] for row in rows}):
            continue
        if len(values) > _MOST_NAMED and is_numeric(values):
            yield f"{axis} between {label(min(values))} and {label(max(values))}"
        else:
            more = " and more" * (len(values) > _MOST_NAMED)
            yield f"{axis} {', '.join(map(label, values[:_MOST_NAMED]))}{more}"
