"""How each verdict looks in tables and maps."""

from dataclasses import dataclass

from fixloop.studies.run_group import FAILED


@dataclass(frozen=True)
class Look:
    colour: str
    """Light enough to carry black text."""
    glyph: str
    marker: str
    """The nearest of Matplotlib's markers. Strokes stay distinct in the small cells of a map."""


# From best to worst. The shape alone tells them apart; only `recovered` is blue.
LOOKS = {
    "recovered": Look("#a6d4f2", "●", "o"),
    "slow": Look("#f7f0a1", "−", "_"),
    "oscillating": Look("#e3b5cf", "↕", "|"),
    "worse": Look("#c3b1e6", "▼", "v"),
    "frozen": Look("#d4d4d4", "■", "s"),
    "railed": Look("#f0b94d", "▲", "^"),
    "unstable": Look("#f2a48f", "◆", "D"),
    "diverged": Look("#e07b39", "✕", "x"),
    FAILED: Look("#ffffff", "+", "+"),
}
