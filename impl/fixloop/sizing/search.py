"""The search itself. It knows nothing of training: only which cases a design fails."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Generic, Protocol, TypeVar

from fixloop.sizing.design import SIDES, Design, End

Case = TypeVar("Case")

_GROWTH = (1, 2, 4, 8, 16)
_FIRST_STRIDE = 3
_SINGLE_BITS = 3
_WORTH_TRADING = 0.01  # the share of the price that a trade must aim to save
_MOST_TRADED_BITS = 3


class Judge(Protocol[Case]):
    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None: ...

    def strains(self, designs: Sequence[Design], case: Case) -> list[float]:
        """Each one's error as a share of what is allowed."""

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
        price: Callable[[Design], int],
    ) -> None:
        self._judge, self._widest, self._on_try, self._price = judge, widest, on_try, price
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
        ends = self._dearest_first(start)
        while design := design and self._repaired(design, cases, ends):
            # An end that could not lose a bit may do so now that other words have changed.
            while self._judge.first_failure(design, cases) is None:
                narrower = self._narrowed(design, ends, 1)
                if narrower == design:
                    return design
                design = narrower
        return None

    def cheapened(self, cases: Sequence[Case], found: Design) -> Design:
        """Trade dear fraction bits of what `find` gave for cheap ones, where the price falls."""
        design, witnesses = found, dict(self.witnesses)
        for end in self._dearest_first(found):
            while end.side == "fraction" and (trade := self._trade(design, end)):
                if not self._passes(trade) or self._judge.first_failure(trade, cases) is not None:
                    break
                design = trade
        settled = self.find(cases, design) if design != found else None
        if settled and self._price(settled) < self._price(found):
            return settled
        self.witnesses = witnesses
        return found

    def widen(self, cases: Sequence[Case], start: Design) -> Design | None:
        """A design that passes, and is nowhere narrower than `start`."""
        if self._judge.first_failure(start, cases) is None:
            return start
        floors = {end: start.length(end) for end in start.ends()}
        search = Search(self._judge, self._widest, self._on_try, floors, self._price)
        return search.find(cases, start)

    def _dearest_first(self, design: Design) -> list[End]:
        """Within each side. The ends that go first get the greater share of the error."""
        rises = self._rises(design, design.ends())
        return sorted(design.ends(), key=lambda end: (SIDES.index(end.side), -rises.get(end, 0)))

    def _rises(self, design: Design, ends: Iterable[End]) -> dict[End, int]:
        """What one more bit would add to the price."""
        price, wider = self._price(design), {end: design.narrowed(end, -1) for end in ends}
        return {end: self._price(it) - price for end, it in wider.items() if it}

    def _trade(self, design: Design, dear: End) -> Design | None:
        """With fewer bits at one end, and half of that saving spent on the cheapest other ends."""
        price = self._price(design)
        cuts = (self._cut(design, dear, bits + 1) for bits in range(_MOST_TRADED_BITS))
        trade = next((it for it in cuts if it and self._price(it) < price), None)
        if trade is None or (saving := price - self._price(trade)) < _WORTH_TRADING * price:
            return None
        others = (end for end in design.ends() if end.side == dear.side and end != dear)
        spent = 0
        for end, rise in sorted(self._rises(design, others).items(), key=lambda it: it[1]):
            if 2 * (spent := spent + rise) <= saving:
                trade = trade.narrowed(end, -1) or trade
        return trade if self._price(trade) < price else None

    def _cut(self, design: Design, end: End, bits: int) -> Design | None:
        floor = end.floor(self.floors)
        is_allowed = floor is None or design.length(end) - bits >= floor
        return design.narrowed(end, bits) if is_allowed else None

    def _repaired(self, design: Design, cases: Sequence[Case], ends: list[End]) -> Design | None:
        """Take on the hardest case: widen until the design passes, then take back what is spare."""
        is_first = not self._hard
        hardest = self._judge.hardest_first(design, cases)[: 2 if is_first else 1]
        self._hard = list(dict.fromkeys([*hardest, *self._hard]))
        wider = chain(self._eased(design), _ever_wider(design), [self._widest.like(design)])
        roomy = next(filter(self._passes, wider), None)
        if roomy is None:
            return None
        if is_first:
            roomy = self._narrowed(roomy, ends, _FIRST_STRIDE)
        ends = [end for end in ends if is_first or roomy.length(end) > design.length(end)]
        return self._narrowed(roomy, ends, 1)

    def _eased(self, design: Design) -> Iterator[Design]:
        """The design, and then with more bits, each put where it helps the hardest case most.

        The first bit that merely passes would often do so by luck, and such bits pile up.
        """
        yield design
        for _ in range(_SINGLE_BITS):
            case = self._judge.first_failure(design, self._hard)
            wider = [it for end in design.ends() if (it := design.narrowed(end, -1))]
            assert case is not None  # or the design would have been taken
            strains = self._judge.strains(wider, case)
            design = wider[strains.index(min(strains))] if wider else design
            yield design

    def _narrowed(self, design: Design, ends: Iterable[End], bits: int) -> Design:
        """The ends take turns to lose `bits`, each until its first failure.

        Were one to go all the way first, it would spend the error that all must share.
        """
        turns = deque(ends)
        while turns:
            end = turns.popleft()
            narrower = self._cut(design, end, bits)
            if narrower and self._passes(narrower, end):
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
