"""What an engineer should know before building a design, beyond its having passed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.sizing.cases import Case
from fixloop.sizing.cost import needs_floating_point
from fixloop.sizing.design import Design, End, Slot
from fixloop.sizing.judging import Attempt
from fixloop.sizing.roles import Purpose
from fixloop.sizing.scope import Scope, setting_names
from fixloop.studies.model_doubt import model_doubt

_NAMED = 5


def float_failure(scope: Scope) -> str:
    first = scope.hopeless[0]
    assert first.evidence  # float is never refused
    doubt = model_doubt(first.case.start.cell.plan(), recovered=False)
    return (
        f"Even float fails, in {len(scope.hopeless)} of {len(scope.cases)} runs, so word lengths "
        f"are not the problem. Seed {first.case.seed} ends {first.evidence.verdict}. "
        f"{first.evidence.sentence()} Change the controller, learning rate, steps or error target."
        + (f" {doubt}." if doubt else "")
    )


def on_scope(scope: Scope) -> Iterator[str]:
    if scope.choices > 1:
        yield (
            f"Of the study's {scope.choices} controllers or learners, this one does best in "
            "float. Choose another with --run, or with --set as in --set controller=NAME."
        )
    if scope.hopeless and not scope.float_fails:
        names = ", ".join(setting_names(it.case.start.cell for it in scope.hopeless))
        yield f"Even float fails in {names}. The design does not serve that: no word length would."


def on_cases(in_float: Sequence[Attempt]) -> Iterator[str]:
    failed = [attempt.case for attempt in in_float if not attempt.passed]
    if failed:
        yield (
            f"Float itself fails {len(failed)} of the {len(in_float)} search runs, such as "
            f"{_named(failed[0])}. They were left out: that is a fault of the controller or its "
            "settings, not of any format."
        )


def on_erratic(erratic: Sequence[Case], runs: int) -> Iterator[str]:
    if erratic:
        yield (
            f"In float, {len(erratic)} of the {runs} search runs end quite differently with 1% "
            f"more η, such as {_named(erratic[0])}. They were left out, as luck decides them for "
            "any format. A lower learning rate or a controller makes runs steadier."
        )


def fragile(cases: Sequence[Case], widest: Design) -> str:
    cause = (
        "the pinned formats may be to blame"
        if widest.pinned
        else "the outcome hinges on the last bits of rounding"
    )
    more = f" and {len(cases) - _NAMED} more" * (len(cases) > _NAMED)
    return (
        f"Left out of the search: {'; '.join(map(_named, cases[:_NAMED]))}{more}. Float recovers "
        f"there and the widest words do not, so {cause}."
    )


def nothing_passes(widest: Design) -> str:
    pins = f" beside the pinned {', '.join(sorted(widest.pinned))}" * bool(widest.pinned)
    return f"Float recovers, but no design tried does, even with {ENGINE_WIDTH}-bit words{pins}."


def too_wide(design: Design, excesses: Mapping[Slot, int]) -> str:
    widest = {slot.role: slot for slot in sorted(excesses, key=excesses.__getitem__)}
    needs = (
        f"{role} needs {design.slots[slot].width} bits, and may have "
        f"{design.slots[slot].width - excesses[slot]}"
        for role, slot in widest.items()
    )
    return f"No design was found in the allowed widths: {'; '.join(needs)}."


def on_pins(pins: Mapping[str, Format], floors: Mapping[End, int]) -> Iterator[str]:
    for (role, side, _), floor in floors.items():
        if word := pins.get(role):
            integer = word.integer + (not word.signed)
            if (length := integer if side == "integer" else word.width - word.integer) < floor:
                yield (
                    f"The pinned {role} word is {floor - length} {side} bits short of holding the "
                    "study's values. It was used as given."
                )


def on_idle_controller(narrowest: Design, roles: Mapping[str, Purpose]) -> Iterator[str]:
    words = narrowest.formats.items()
    idle = [role for role, word in words if roles[role].jobs == {"control"} and word.width == 1]
    if idle:
        yield (
            f"These runs pass with a single bit in the controller's {', '.join(idle)}, so they do "
            "not test it, and in this design it may not act. Size for a drift that needs the "
            "controller, or pin those roles."
        )


def on_guard_bits(wanted: Design, design: Design) -> Iterator[str]:
    short = (end.role for end in design.ends() if design.length(end) < wanted.length(end))
    if roles := ", ".join(dict.fromkeys(short)):
        yield f"The allowed widths leave no room for all the guard bits of: {roles}."


def on_learning(scope: Scope, passed: Sequence[Case]) -> Iterator[str]:
    if scope.needs_learning:
        return
    remedy = (
        "So that the formats can learn, they were also sized on runs from disturbed weights."
        if any(case.condition.disturbed for case in passed)
        else "These formats need not be able to learn. Use a stronger drift or a lower target."
    )
    yield f"The starting weights meet the goal without any learning. {remedy}"


def on_design(design: Design, scope: Scope, attempts: Sequence[Attempt]) -> Iterator[str]:
    yield from _overflows(attempts)
    yield from _constant_scale(design, scope.cases)
    yield from _changed_rates(design, scope.cases)
    yield from _floating_parts(design, scope)
    yield from _data(scope.cases[0])


def _named(case: Case) -> str:
    return f"seed {case.seed} ({case.variation})"


def _overflows(attempts: Sequence[Attempt]) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for attempt in attempts:
        totals.update({name: sum(counts) for name, counts in (attempt.overflows or {}).items()})
    if overflowing := +totals:
        yield (
            f"The design recovers although casts overflow in: {', '.join(overflowing)}. "
            "Keep its overflow mode."
        )


def _constant_scale(design: Design, cases: Sequence[Case]) -> Iterator[str]:
    trials = (
        case.run(case.start.outline(design.precision)[0], None, in_full=True) for case in cases
    )
    if flags := [flag for trial in trials if (flag := trial.constant_scale)]:
        yield f"In {len(flags)} of {len(cases)} runs the controller never adapted: one {flags[0]}."


def _changed_rates(design: Design, cases: Sequence[Case]) -> Iterator[str]:
    one_a_rate = {case.start.cell.recipe.learning_rate: case for case in cases}
    for case in one_a_rate.values():
        loop, _ = case.start.outline(design.precision)
        if abs(loop.rate / loop.learning_rate - 1) > 0.01:
            yield f"In this design {loop.rate_change}."


def _floating_parts(design: Design, scope: Scope) -> Iterator[str]:
    loop = scope.loop.with_precision(design.precision)
    if needs_floating_point(loop):
        yield (
            "Part of this learner computes in floating point, as most controllers do. The cost "
            "leaves that part out, and Verilog cannot be exported. shift_throttle and "
            "enabol_table are all in fixed point."
        )


def _data(case: Case) -> Iterator[str]:
    data = case.start.cell.recipe.data
    if data.file and data.scaling != "none":
        yield (
            f'The formats are for columns after data.scaling = "{data.scaling}", so firmware must '
            "scale them alike. `fixloop export` writes the offsets and divisors into config.h."
        )
    if data.file:
        yield (
            "The stretches come from one recording, and neighbours resemble each other. The bound "
            "says nothing of conditions that the recording lacks."
        )
    elif data.seed is not None:
        yield "data.seed is set. Seeds beyond the study's kept its teacher, and drew new rows."
