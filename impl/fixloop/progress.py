"""How a long call tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done and the work in all."""


def silent(done: int, total: int) -> None:
    """Report no progress."""


def part_of(progress: Progress, before: int, total: int) -> Progress:
    """Report one stretch of work as part of a longer job, of which `before` is done."""
    return lambda done, _: progress(before + done, total)
