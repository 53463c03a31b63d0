"""What goes wrong when one word of a passing design loses one bit."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

from fixloop.sizing.bench import Bench, Case, Outcome
from fixloop.sizing.design import Design, End, Side
from fixloop.studies.verdicts import Evidence

# The counters of LOG-1 whose casts use a role's format, where that is not just its namesake.
_COUNTERS = {"gradient": ("delta", "gradient"), "rate": ()}
# The roles between a gradient and a moved parameter.
_UPDATE_PATH = ("gradient", "batch_accumulator", "update", "weight", "bias")


@dataclass(frozen=True)
class LostBit:
    role: str
    side: Side
    cause: str
    """"overflow", "dead updates", "throttle locks", "instability", "error floor" or "refused"."""
    detail: str
    format: str | None = None
    """The narrower format; None if the word had one bit."""
    run: str | None = None
    """A run that fails with it, which `cause` and `detail` are about."""
    seed: int | None = None
    verdict: str | None = None
    error: float | None = None


def lost_bit(bench: Bench, design: Design, end: End, witness: Case | None) -> LostBit:
    """Explain how `witness` fails the design that is one bit narrower at `end`."""
    narrower = design.narrowed(end)
    if narrower is None or witness is None:
        return LostBit(*end, "refused", "a word needs at least one bit")
    (failed,), (sound,) = bench.outcomes(narrower, [witness]), bench.outcomes(design, [witness])
    assert sound.passed
    assert not failed.passed
    return LostBit(
        *end,
        *explain(end, failed, sound),
        format=narrower.precision[end.role],
        run=witness.cell.name,
        seed=witness.cell.seed,
        verdict=failed.evidence.verdict if failed.evidence else None,
        error=failed.error if isfinite(failed.error) else None,
    )


def explain(end: End, failed: Outcome, sound: Outcome) -> tuple[str, str]:
    """Name the cause, from how a failed run differs from the same run with the bit in place."""
    if failed.evidence is None or sound.evidence is None:
        return "refused", (failed.refusal or "").removeprefix("precision: ")
    if failed.idle:
        return "dead updates", "the target is met, but learning no longer lowers the error"
    if end.side == "integer":
        # The two runs agree in every bit until a value of this role meets the nearer rail.
        counters = _COUNTERS.get(end.role, (end.role,))
        uncounted = f"{end.role}, at the starting cast or on the held-out rows"
        return "overflow", _new_overflows(failed, sound, counters) or uncounted
    return _explain_coarser(end, failed.evidence, sound.evidence)


def _new_overflows(failed: Outcome, sound: Outcome, counters: Sequence[str]) -> str | None:
    now, before = failed.overflows or {}, sound.overflows or {}
    places = [(counter, layer) for counter in counters for layer in range(len(now[counter]))]
    rises = {(name, layer): now[name][layer] - before[name][layer] for name, layer in places}
    if not any(now[name][layer] for name, layer in places):
        return None
    name, layer = max(places, key=lambda at: (now[at[0]][at[1]] > 0, rises[at]))
    return f"{name} of layer {layer}, {now[name][layer]:,} casts (was {before[name][layer]:,})"


def _explain_coarser(end: End, failed: Evidence, sound: Evidence) -> tuple[str, str]:
    window = f"of the last {failed.tail} steps"
    if failed.verdict == "diverged":
        return "instability", "the run diverges"
    if 2 * failed.throttled_steps >= failed.tail > 2 * sound.throttled_steps:
        return "throttle locks", f"α is at its floor in {failed.throttled_steps} {window}"
    moves, sound_moves = (it.active_gradients - it.lost_updates for it in (failed, sound))
    stalled = 2 * moves <= sound_moves and (moves < sound_moves or end.role in _UPDATE_PATH)
    if stalled and (end.role in _UPDATE_PATH or failed.verdict == "frozen"):
        return (
            "dead updates",
            f"{moves:,} parameter moves in the last {failed.tail} steps (was {sound_moves:,})",
        )
    return "error floor", f"up from {sound.error / sound.variance:.4g}"
