"""Write channel_recording.csv, the made-up recording that equaliser.toml learns from.

Symbols of ±1 pass through a channel with echoes, and noise is added. Halfway, the echoes change.
"""

from pathlib import Path

import numpy as np

SYMBOLS, NOISE = 4000, 0.05
BEFORE, AFTER = (0.25, 1.0, 0.4), (-0.3, 0.8, -0.2, 0.2)

draws = np.random.default_rng(0)
sent = draws.choice([-1, 1], SYMBOLS)
before, after = (np.convolve(sent, echoes)[:SYMBOLS] for echoes in (BEFORE, AFTER))
received = np.where(np.arange(SYMBOLS) < SYMBOLS // 2, before, after)
received += draws.normal(0, NOISE, SYMBOLS)
np.savetxt(
    Path(__file__).with_name("channel_recording.csv"),
    np.column_stack([sent, received]),
    fmt=("%d", "%.3f"),
    delimiter=",",
    header="sent,received",
    comments="",
)
