"""The search itself. It knows nothing of training: only which cases a design fails."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from fixloop.ablation.sizing.design import Design, End

Case = TypeVar("Case")

_GROWTH = (1, 2, 4, 8, 16, 24)
_STRIDES = (4, 2)


class Judge(Protocol[Case]):
    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None: ...

    def hardest(self, design: Design, cases: Sequence[Case]) -> Case:
        """The case that the design fails worst, or else comes nearest to failing."""


class Search(Generic[Case]):
    """Finds designs that pass every case, but fail one if any word loses a bit at either end.

    Few cases decide the answer. So a design is narrowed against the hard ones alone, and whichever
    other case it then fails worst joins them.
    """

    def __init__(self, judge: Judge[Case], on_try: Callable[[], None] = lambda: None) -> None:
        self._judge, self._on_try = judge, on_try
        self._hard: list[Case] = []
        self.witnesses: dict[End, Case] = {}
        """For each end, the case that last failed when it lost a bit."""

    def find(self, cases: Sequence[Case], start: Design) -> Design | None:
        """Search from `start`, widening it first if need be. None if no width helps."""
        self._hard = [case for case in self._hard if case in cases]
        self.witnesses = {end: case for end, case in self.witnesses.items() if case in cases}
        design, strides = start, () if self._hard else _STRIDES
        while True:
            hardest = self._judge.hardest(design, cases)
            self._hard = [hardest, *(case for case in self._hard if case != hardest)]
            roomy = next(filter(self._passes, _ever_wider(design)), None)
            if roomy is None:
                return None
            design, strides = self._narrowed(roomy, strides), ()
            if self._judge.first_failure(design, cases) is None:
                return design

    def _narrowed(self, design: Design, strides: Sequence[int]) -> Design:
        """An end that cannot lose a bit now may do so once another word has changed, so all are
        tried again until a whole turn takes nothing."""
        for bits in strides:
            design = self._one_turn(design, bits)
        while (narrower := self._one_turn(design, 1)) != design:
            design = narrower
        return design

    def _one_turn(self, design: Design, bits: int) -> Design:
        """Each end gets one try, so that the first does not spend the error that all must share."""
        for end in list(design.ends()):
            narrower = design.narrowed(end, bits)
            design = narrower if narrower and self._passes(narrower, end) else design
        return design

    def _passes(self, design: Design, changed: End | None = None) -> bool:
        self._on_try()
        suspect = self.witnesses.get(changed) if changed else None
        failed = self._judge.first_failure(design, sorted(self._hard, key=lambda it: it != suspect))
        if failed is not None and changed:
            self.witnesses[changed] = failed
        return failed is None


def _ever_wider(design: Design) -> Iterator[Design]:
    """The design, then each with one more bit somewhere, then those with more everywhere."""
    yield design
    yield from filter(None, (design.narrowed(end, -1) for end in design.ends()))
    for bits in _GROWTH:
        yield from (design.widened(*shape) for shape in ((0, bits), (bits, 0), (bits, bits)))
