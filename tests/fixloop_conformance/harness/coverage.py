"""What a test really checked: examples, vacuous ones, and how near it came to its bounds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from fixloop_conformance.harness import profiles


class Vacuous(Exception):
    """The example does not meet the premise of the property."""


class Declined(Exception):
    """The subject does not cover this call."""


@dataclass
class Coverage:
    examples: int = 0
    vacuous: int = 0
    declined: int = 0
    why_declined: str = ""
    worst_share: float | None = None
    counterexample: str | None = None
    shares: dict[str, list[int]] = field(default_factory=dict)  # label -> [hits, total]
    floors: dict[str, float] = field(default_factory=dict)


_open = [Coverage()]


def current() -> Coverage:
    return _open[-1]


def count(examples: int = 1) -> None:
    """Count the examples of a test that does not use `for_all`. Without it, a test counts one."""
    current().examples += examples


def premise(holds: object) -> None:
    """End this example of a `for_all` property as vacuous unless its premise holds."""
    if not holds:
        raise Vacuous


def share(label: str, hits: int, total: int = 1, *, at_least: float = 0.0) -> None:
    """Report how often something happened. The test fails if in the end it was too rare."""
    counts = current().shares.setdefault(label, [0, 0])
    counts[0] += int(hits)
    counts[1] += int(total)
    current().floors[label] = at_least


def within(error: float, bound: float, what: str = "error") -> None:
    """Assert error ≤ bound, and keep the worst error as a share of its bound."""
    __tracebackhide__ = True
    coverage = current()
    if 0 < bound < float("inf") and error < float("inf"):
        coverage.worst_share = max(coverage.worst_share or 0.0, float(min(error / bound, 1e300)))
    assert error <= bound, f"{what}: {float(error)!r} is over its bound {float(bound)!r}"


@contextmanager
def example(size: int = 1) -> Iterator[None]:
    """Count `size` examples as checked, vacuous or declined, and let the test go on."""
    __tracebackhide__ = True
    coverage = current()
    try:
        yield
    except Vacuous:
        coverage.vacuous += size
    except Declined as refusal:
        coverage.declined += size
        coverage.why_declined = str(refusal)
    else:
        coverage.examples += size


@contextmanager
def judged(coverage: Coverage, owed: bool = False) -> Iterator[None]:
    """Run a test into `coverage`. It passes only if nothing was declined and it was exercised."""
    __tracebackhide__ = True
    _open.append(coverage)
    try:
        yield
    except Declined as refusal:
        coverage.declined += 1
        coverage.why_declined = str(refusal)
    finally:
        _open.pop()
    if coverage.declined:
        # The built-in subject owes every test, so a gap in it cannot pass as a skip.
        stop = pytest.fail if owed else pytest.skip
        stop(f"the subject declined: {coverage.why_declined}")
    if not coverage.vacuous:
        coverage.examples = max(coverage.examples, 1)
    if profiles.active().strict:
        _check_exercised(coverage)


def _check_exercised(coverage: Coverage) -> None:
    __tracebackhide__ = True
    for label, (hits, total) in coverage.shares.items():
        floor = coverage.floors[label]
        if floor and (hits == 0 or hits < floor * total):
            pytest.fail(f"hardly exercised: {label} in {hits} of {total}, under {floor:.0%}")
