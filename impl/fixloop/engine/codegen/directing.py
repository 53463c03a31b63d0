"""Which stages run with the processor rounding toward −∞.

A result that is rounded down never passes a number that the machine holds, and so never an LSB or
a tie. AP_TRN and AP_RND then need no exact product, quotient or root, however long it is. Float
arithmetic and ties to even need rounding to nearest, so a stage is all of one or of the other.
"""

from fixloop.engine.codegen.instructions import INEXACT, QUANTISING
from fixloop.engine.codegen.routes import NUDGES, Analysis, format_reach, is_unbounded
from fixloop.engine.codegen.stages import EVERY_STEP, Stage, stages_of

DOWN, NEAREST = "down", "nearest"
WRAPPING_STEPS = 2.0**50  # the low bits of a value of up to this many LSBs survive its rounding
_ROUNDINGS = {"AP_TRN": "native", "AP_RND": "shifted"}


def round_down_where_possible(analysis: Analysis) -> None:
    lowered, general = analysis.lowered, analysis.style == "general"
    for stage in stages_of(lowered):
        if stage.when != EVERY_STEP or (general and lowered.is_minor(stage.members[0])):
            continue
        nearest = [at for at in stage.members if mode_of(analysis, at) == NEAREST]
        if all(_may_round_down(analysis, at) for at in nearest):
            for at in nearest:
                rounding = _ROUNDINGS.get(analysis.format_of(at).rounding, "signed")
                rounding = "shifted" if general and rounding == "native" else rounding
                analysis.routes[at] = analysis.routes[at]._replace(path=DOWN, rounding=rounding)


def mode_of(analysis: Analysis, at: int) -> str | None:
    """The rounding that an instruction needs in its stage's loop. None if it is exact there."""
    it, route = analysis.lowered.instructions[at], analysis.routes.get(at)
    if it.floating:
        # A search would compile again for each scalar that is exact in only some formats.
        matters = analysis.style != "general" or not analysis.lowered.is_minor(at)
        exact = it.op in ("add", "multiply") and matters and analysis.ranges[at].fits_binary64
        return NEAREST if it.op in (*INEXACT, "singular_value") and not exact else None
    if (
        route is None
        or it.op not in QUANTISING
        or (route.path, route.rounding) == ("direct", "none")
    ):
        return None
    return DOWN if route.path == DOWN else NEAREST


def mode_of_stage(analysis: Analysis, stage: Stage) -> str | None:
    return next(filter(None, (mode_of(analysis, at) for at in stage.members)), None)


def _may_round_down(analysis: Analysis, at: int) -> bool:
    it, format = analysis.lowered.instructions[at], analysis.format_of(at)
    if it.floating:
        return False
    if format.rounding not in _ROUNDINGS:  # a nudge serves too, but only for an exact value
        nudged = it.op == "round" and analysis.routes[at].path == "direct"
        return nudged and any(NUDGES[format.rounding]) and analysis.style != "general"
    if it.op != "round" and it.options["loose"]:
        return False
    if it.options.get("divides") and it.options["form"] != "single":
        return analysis.before_division(at).fits_binary64
    wraps = format.overflow == "AP_WRAP" and analysis.routes[at].overflow != "none"
    # An unbounded value is checked as it comes.
    reach = analysis.uncast[at].bound + format_reach(format)
    return not wraps or is_unbounded(it) or reach <= format.lsb * WRAPPING_STEPS
