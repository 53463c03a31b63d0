"""Whether a filter's taps reach the inputs that go with its targets."""

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.studies.drift import Samples
from fixloop.studies.plan import Plan

_STRETCHES = 4  # a channel's delay may change on the way
_MOST_ROWS = 1 << 15  # of a stretch
_CLEAR_PEAK = 6  # standard deviations of the correlation of unrelated white signals


def delay_doubt(plan: Plan) -> str | None:
    """A sentence without its full stop, if another `data.target_delay` would clearly suit."""
    data = plan.recipe.data
    if not data.file or data.taps == 1 or data.classes:
        return None
    rows = plan.data.source
    missed = plan.data.shared("missed taps", lambda: _missed_taps(rows, data.taps))
    if not missed:
        return None
    lag = data.target_delay - missed[0]
    where = "In part of the file the" if len(missed) < _STRETCHES else "The"
    if lag < 0:
        return f"{where} inputs come {-lag} rows before their targets, out of the taps' reach"
    return (
        f"{where} inputs come {lag} rows after their targets, out of the taps' reach; "
        f"try data.target_delay = {lag + data.taps // 2}"
    )


def _missed_taps(rows: Samples, taps: int) -> list[int]:
    """For each stretch whose best tap is one that the filter lacks, the number of that tap."""
    length = len(rows) // _STRETCHES
    if length <= _CLEAR_PEAK**2:
        return []
    stretches = (rows[at * length :][: min(length, _MOST_ROWS)] for at in range(_STRETCHES))
    found = (_missed_tap(it.x[:, ::taps], it.y[:, :1], taps) for it in stretches)
    return [tap for tap in found if tap is not None]


def _missed_tap(x: Floats, y: Floats, taps: int) -> int | None:
    rows = len(x)
    spectrum = np.fft.rfft(_unit(y), 2 * rows, 0) * np.fft.rfft(_unit(x), 2 * rows, 0).conj()
    match = abs(np.fft.irfft(spectrum, 2 * rows, 0)).max(axis=1)
    best = int(match.argmax())
    if match[best] <= max(_CLEAR_PEAK / np.sqrt(rows), 2 * match[:taps].max(), 0.5):
        return None
    return best if best < rows else best - 2 * rows


def _unit(columns: Floats) -> Floats:
    """Each column without its mean, and of length 1 unless it is constant."""
    centred = columns - columns.mean(axis=0)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(centred, axis=0)
    unit: Floats = centred / np.where(lengths > 0, lengths, 1)
    return unit
