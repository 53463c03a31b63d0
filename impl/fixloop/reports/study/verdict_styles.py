"""The colour and glyph of each verdict in tables and maps."""

from dataclasses import dataclass

from fixloop.studies.run_group import FAILED


@dataclass(frozen=True)
class VerdictStyle:
    colour: str
    """Light enough to carry black text."""
    glyph: str
    marker: str
    """The nearest of Matplotlib's markers. Strokes stay distinct in the small cells of a map."""


# From best to worst. The shape alone tells them apart; only `recovered` is blue.
VERDICT_STYLES = {
    "recovered": VerdictStyle("#a6d4f2", "●", "o"),
    "slow": VerdictStyle("#f7f0a1", "−", "_"),
    "oscillating": VerdictStyle("#e3b5cf", "↕", "|"),
    "worse": VerdictStyle("#c3b1e6", "▼", "v"),
    "frozen": VerdictStyle("#d4d4d4", "■", "s"),
    "railed": VerdictStyle("#f0b94d", "▲", "^"),
    "unstable": VerdictStyle("#f2a48f", "◆", "D"),
    "diverged": VerdictStyle("#e07b39", "✕", "x"),
    FAILED: VerdictStyle("#ffffff", "+", "+"),
}
