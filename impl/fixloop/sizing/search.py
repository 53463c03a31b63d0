"""The search itself. It knows nothing of training: only which cases a design fails."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Generic, Protocol, TypeVar

from fixloop.sizing.design import Design, End

Case = TypeVar("Case")

_GROWTH = (1, 2, 4, 8, 16)
_FIRST_STRIDE = 3
_SINGLE_BITS = 3


class Judge(Protocol[Case]):
    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None: ...

    def strain(self, design: Design, case: Case) -> float:
        """The error as a share of what is allowed."""

    def hardest_first(self, design: Design, cases: Sequence[Case]) -> list[Case]:
        """The cases that the design fails worst, and then those it comes nearest to failing."""


class Search(Generic[Case]):
    """Finds designs that pass every case, but fail one if any word loses a bit at either end.

    Few cases decide the answer. So a design is narrowed against the hard ones alone, and whichever
    other case it then fails worst joins them.
    """

    def __init__(
        self,
        judge: Judge[Case],
        widest: Design,
        on_try: Callable[[], None],
        floors: Mapping[End, int],
    ) -> None:
        self._judge, self._widest, self._on_try = judge, widest, on_try
        self._hard: list[Case] = []
        self.floors = floors
        """Lengths under which no end may go."""
        self.witnesses: dict[End, Case] = {}
        """For each end, the case that last failed when it lost a bit."""

    def find(self, cases: Sequence[Case], start: Design) -> Design | None:
        """Search from `start`, widening it first if need be. None if even the widest fails."""
        self._hard = [case for case in self._hard if case in cases]
        self.witnesses = {end: case for end, case in self.witnesses.items() if case in cases}
        design: Design | None = start.at_least(self.floors)
        while design := design and self._repaired(design, cases):
            # An end that could not lose a bit may do so now that other words have changed.
            while self._judge.first_failure(design, cases) is None:
                narrower = self._narrowed(design, design.ends(), 1)
                if narrower == design:
                    return design
                design = narrower
        return None

    def widen(self, cases: Sequence[Case], start: Design) -> Design | None:
        """A design that passes, and is nowhere narrower than `start`."""
        if self._judge.first_failure(start, cases) is None:
            return start
        floors = {end: start.length(end) for end in start.ends()}
        return Search(self._judge, self._widest, self._on_try, floors).find(cases, start)

    def _repaired(self, design: Design, cases: Sequence[Case]) -> Design | None:
        """Take on the hardest case: widen until the design passes, then take back what is spare."""
        is_first = not self._hard
        hardest = self._judge.hardest_first(design, cases)[: 2 if is_first else 1]
        self._hard = list(dict.fromkeys([*hardest, *self._hard]))
        wider = chain(self._eased(design), _ever_wider(design), [self._widest])
        roomy = next(filter(self._passes, wider), None)
        if roomy is None:
            return None
        if is_first:
            roomy = self._narrowed(roomy, roomy.ends(), _FIRST_STRIDE)
        ends = [end for end in roomy.ends() if is_first or roomy.length(end) > design.length(end)]
        return self._narrowed(roomy, ends, 1)

    def _eased(self, design: Design) -> Iterator[Design]:
        """The design, and then with more bits, each put where it helps the hardest case most.

        The first bit that merely passes would often do so by luck, and such bits pile up.
        """
        yield design
        for _ in range(_SINGLE_BITS):
            case = self._judge.first_failure(design, self._hard)
            wider = filter(None, (design.narrowed(end, -1) for end in design.ends()))
            assert case is not None  # or the design would have been taken
            design = min(wider, key=lambda it: self._judge.strain(it, case), default=design)
            yield design

    def _narrowed(self, design: Design, ends: Iterable[End], bits: int) -> Design:
        """The ends take turns to lose `bits`, each until its first failure.

        Were one to go all the way first, it would spend the error that all must share.
        """
        turns = deque(ends)
        while turns:
            end = turns.popleft()
            narrower = design.narrowed(end, bits)
            is_allowed = end not in self.floors or design.length(end) - bits >= self.floors[end]
            if narrower and is_allowed and self._passes(narrower, end):
                design = narrower
                turns.append(end)
        return design

    def _passes(self, design: Design, changed: End | None = None) -> bool:
        self._on_try()
        suspect = self.witnesses.get(changed) if changed else None
        failed = self._judge.first_failure(design, sorted(self._hard, key=lambda it: it != suspect))
        if failed is not None and changed:
            self.witnesses[changed] = failed
        return failed is None


def _ever_wider(design: Design) -> Iterator[Design]:
    """The design with more and more bits in every word."""
    for bits in _GROWTH:
        yield from (design.widened(*shape) for shape in ((0, bits), (bits, 0), (bits, bits)))
