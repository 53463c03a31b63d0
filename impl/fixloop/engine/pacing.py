"""How many steps a compiled call takes.

A call whose proof fails is made again, so calls start short, and grow while all is well. Python
sees Ctrl-C only between calls, so none is long.
"""

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.002, 0.05
_FIRST_SECONDS = 0.005  # by an estimate, which errs on the slow side
_SECONDS_A_STORED_VALUE = 1e-7  # of a call, which copies each in and out in a small part of that
_CALM_CALLS = 4  # a call risks one part in this many of the time since the last failure


class Pacing:
    def __init__(self, step_seconds: float, stored_values: int) -> None:
        """`step_seconds` is an estimate, which serves until a call has been timed."""
        self._shortest = max(_SHORTEST_SECONDS, _SECONDS_A_STORED_VALUE * stored_values)
        self._calm_seconds = 0.0
        self.steps = 1 + int(max(_FIRST_SECONDS, self._shortest) / (step_seconds + 1e-8))

    @property
    def is_calm(self) -> bool:
        """Whether enough time has passed since a failure to risk another."""
        return self._calm_seconds / _CALM_CALLS >= self._shortest

    def note(self, steps: int, seconds: float, proved: bool) -> None:
        self._calm_seconds = self._calm_seconds + seconds if proved else 0
        if steps == self.steps:  # a shorter call may be mostly overhead
            call = max(min(self._calm_seconds / _CALM_CALLS, _LONGEST_SECONDS), self._shortest)
            self.steps = 1 + int(steps * call / (seconds + 1e-6))
