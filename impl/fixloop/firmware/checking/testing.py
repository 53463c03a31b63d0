"""A check from the user's own pytest file."""

from collections.abc import Sequence
from pathlib import Path

from fixloop.firmware.checking.checking import check
from fixloop.firmware.checking.devices import Device
from fixloop.firmware.checking.report import Report

_EXAMPLES_AT_FULL_EFFORT = 100  # Hypothesis's default
_SEEDS_DRAWN = 4  # the first is always 0


def assert_firmware(
    folder: str | Path,
    device: Sequence[str | Path] | Device,
    *,
    out: str | Path | None = "fixloop-check",
    timeout: float = 60.0,
) -> Report:
    """`check`, with the seed and the effort that Hypothesis's settings give. Fails if it does."""
    __tracebackhide__ = True
    seed, effort = _seed_and_effort()
    report = check(folder, device, out=out, seed=seed, effort=effort, timeout=timeout)
    if not report.passed:
        raise AssertionError(f"{report}\nTo repeat the check: --seed {seed} --effort {effort:g}")
    return report


def _seed_and_effort() -> tuple[int, float]:
    from hypothesis import Phase, given, settings, strategies

    drawn: list[bytes] = []

    @settings(max_examples=_SEEDS_DRAWN, database=None, deadline=None, phases=[Phase.generate])
    @given(strategies.binary(min_size=4, max_size=4))
    def draw(seed: bytes) -> None:
        drawn.append(seed)

    draw()
    seed = sum(map(int.from_bytes, drawn)) % 2**32
    return seed, settings().max_examples / _EXAMPLES_AT_FULL_EFFORT
