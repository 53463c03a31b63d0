"""What goes wrong when one word of a passing design loses one bit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

from fixloop.learners.settings import NOTABLE_RATE_CHANGE
from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case
from fixloop.sizing.design import Design, End, Side
from fixloop.sizing.floors import STEPS_A_DEVIATION
from fixloop.sizing.judging import BLOWN_UP, Attempt
from fixloop.sizing.roles import Purpose
from fixloop.sizing.search import Search
from fixloop.studies.verdicts import Evidence

_MOVED_RATE = f"the cast would move η by over {NOTABLE_RATE_CHANGE:.0%}"
_MOVED_CONSTANT = f"the cast would move a constant such as β by over {NOTABLE_RATE_CHANGE:.0%}"
_LOST_DATA = {
    "integer": "some values would be out of range",
    "fraction": f"a column's standard deviation would span under {STEPS_A_DEVIATION} LSBs",
}


@dataclass(frozen=True)
class LostBit:
    role: str
    side: Side
    cause: str
    """One of the causes that docs/sizing.md lists, such as "overflow"."""
    detail: str
    format: str | None = None
    """The narrower format; None if the word had one bit."""
    run: str | None = None
    """A run that fails with it, which `cause` and `detail` are about."""
    seed: int | None = None
    verdict: str | None = None
    error: float | None = None
    variation: str | None = None
    """How that run differs from the study's own."""
    changes: dict[str, object] | None = None
    """The keys that turn the study's run into that one, if any can."""
    layer: int | None = None
    """The layer that lost the bit, if the role has a format for each: the longest at that end."""


def lost_bit(
    bench: Bench, design: Design, end: End, purpose: Purpose, search: Search[Case]
) -> LostBit:
    """Explain why the search could not make `design` one bit narrower at `end`."""
    narrower, witness = design.narrowed(end), search.witnesses.get(end)
    lost, floor = partial(LostBit, end.role, end.side, layer=end.layer), end.floor(search.floors)
    if narrower and floor is not None and design.length(end) <= floor:
        return lost("lost data", _floor_detail(end, purpose), str(narrower.slots[end.slot]))
    if narrower is None or witness is None:
        return lost("refused", "a word needs at least one bit")
    (failed,), (sound,) = bench.examined(narrower, [witness]), bench.examined(design, [witness])
    assert sound.passed
    assert not failed.passed
    return lost(
        *explain(end, purpose, failed, sound),
        format=str(narrower.slots[end.slot]),
        run=witness.start.cell.name,
        seed=witness.seed,
        verdict=failed.evidence.verdict if failed.evidence else None,
        error=failed.error if isfinite(failed.error) else None,
        variation=witness.variation,
        changes=witness.replay,
    )


def _floor_detail(end: End, purpose: Purpose) -> str:
    if purpose.jobs == {"scale"}:
        return "the word would not hold 1" if end.side == "integer" else _MOVED_CONSTANT
    reasons = [_LOST_DATA[end.side]] * bool(purpose.jobs & {"input", "target"})
    return ", or ".join(
        reasons + [_MOVED_RATE] * ("rate" in purpose.jobs and end.side == "fraction")
    )


def explain(end: End, purpose: Purpose, failed: Attempt, sound: Attempt) -> tuple[str, str]:
    """Name the cause, from how a failed run differs from the same run with the bit in place."""
    if failed.evidence is None or sound.evidence is None:
        return "refused", (failed.refusal or "").removeprefix("precision: ")
    if failed.fails_before_drift:
        error = failed.evidence.error_before / failed.evidence.variance
        return "fails before the drift", f"the error there is {error:.4g}"
    if end.side == "integer":
        # The two runs agree in every bit until a value of this role meets the nearer rail.
        uncounted = f"{end.role}, at the starting cast or in a prediction"
        return "overflow", _new_overflows(failed, sound, purpose.counters) or uncounted
    cause = _explain_coarser(purpose, failed.evidence, sound.evidence)
    return cause or ("error floor", f"up from {sound.error:.4g}")


def _new_overflows(failed: Attempt, sound: Attempt, counters: Sequence[str]) -> str | None:
    now, before = failed.overflows or {}, sound.overflows or {}
    places = [(counter, layer) for counter in counters for layer in range(len(now[counter]))]
    rises = {(name, layer): now[name][layer] - before[name][layer] for name, layer in places}
    if not any(now[name][layer] for name, layer in places):
        return None
    name, layer = max(places, key=lambda at: (now[at[0]][at[1]] > 0, rises[at]))
    return f"{name} of layer {layer}, {now[name][layer]:,} casts (was {before[name][layer]:,})"


def _explain_coarser(purpose: Purpose, failed: Evidence, sound: Evidence) -> tuple[str, str] | None:
    window = f"of the last {failed.tail} steps"
    if failed.verdict in BLOWN_UP:
        return "instability", "the run blows up"
    if 2 * failed.throttled_steps >= failed.tail > 2 * sound.throttled_steps:
        return "throttle locks", f"α is at its floor in {failed.throttled_steps} {window}"
    moves, sound_moves = (it.active_gradients - it.lost_updates for it in (failed, sound))
    carries_updates = purpose.only_updates or "parameter" in purpose.jobs
    stalled = 2 * moves <= sound_moves and (moves < sound_moves or carries_updates)
    if stalled and (carries_updates or failed.verdict == "frozen"):
        return (
            "dead updates",
            f"{moves:,} parameter moves in the last {failed.tail} steps (was {sound_moves:,})",
        )
    return None
