"""Code for a matrix product (clause PROGRAM-5).

Lanes run across independent sums, so each sum keeps its order. Where nothing can overflow the order
is free, and lanes may run along a sum instead, which saves turning a factor round.
"""

import operator
from collections.abc import Iterator
from functools import reduce
from itertools import product

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.accumulating import Unchecked, Watched, checked_sum
from fixloop.engine.codegen.axes import power_of_two
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import Operand
from fixloop.engine.codegen.llvm_text import Code, Index, Lanes, Variable
from fixloop.engine.codegen.shuffling import lane_sums, turn_round

# Enough sums side by side to hide the latency of an addition, and few enough to stay in registers.
_CHECKED_SUMS, _UNROLLED_TERMS = 4, 2
_Place = tuple[int, int]  # of a vector of sums in its block: across the lanes, and along them
_Block = dict[_Place, Spot]
_Totals = dict[_Place, Variable]


class Product:
    def __init__(self, frame: Frame, at: int) -> None:
        self._frame, self._code, self._at = frame, frame.code, at
        self._it = it = frame.instructions[at]
        self._axis = axis = frame.layout.axis(it.shape)
        self._extent, self._across = it.shape[axis], it.shape[1 - axis]
        self._count = frame.layout.lanes(self._extent)
        self._depth = frame.lowered.shape_of(it.operands[1])[1]
        # The factor that differs from lane to lane, and the one that all lanes share.
        self._varying, self._shared = it.operands[1 + axis], it.operands[2 - axis]

    def write(self) -> None:
        frame, unchecked = self._frame, self._frame.routes[self._at].unchecked
        flagged = unchecked == "flag" and frame.number(self._at, "flag").differs(0)
        for skips in self._code.either(unchecked == "always" or flagged):
            if skips:
                self._write_unchecked()
            else:
                self._write_in_order(None)

    def _write_unchecked(self) -> None:
        unchecked = Unchecked(self._frame, self._at)
        if self._frame.layout.runs_along_sums(self._it) and not unchecked.keeps_order:
            self._write_along_sums(unchecked)
        else:
            self._write_in_order(unchecked)

    def _factor_spot(self, shared: bool, spot: Spot, k: Index) -> Spot:
        is_right, spot = bool(self._axis) != shared, spot._replace(lanes=1) if shared else spot
        return spot._replace(row=k) if is_right else spot._replace(column=k)

    def _write_in_order(self, unchecked: Unchecked | None) -> None:
        frame, scratch = self._frame, self._frame.layout.scratch[self._at]
        if scratch:
            shape = frame.lowered.shape_of(self._varying)
            turn_round(frame, frame.layout.home(self._varying), scratch, shape, self._axis)
        most = (
            compiling.vector_registers() // 2 if unchecked or self._it.floating else _CHECKED_SUMS
        )
        most //= 2 if unchecked and unchecked.piece else 1  # a piece's factors take registers too
        vectors = frame.layout.vectors(self._extent)
        wide = min(vectors, most // min(self._across, 4) if self._across != 3 else 2)
        wide = next(
            it for it in range(max(wide, 1), 0, -1) if vectors % it == 0 or vectors > 2 * it
        )
        unroll = frame.unrolled(1, 2) if unchecked else 1
        for acrosses in _blocks(self._code, self._across, max(most // wide, 1), 1, unroll):
            for alongs in _blocks(self._code, vectors, wide, self._count, unroll):
                places = product(range(len(acrosses)), range(len(alongs)))
                block = {(m, n): self._spot(alongs[n], acrosses[m]) for m, n in places}
                self._write_block(block, unchecked)

    def _spot(self, along: Index, across: Index) -> Spot:
        return self._frame.spot(self._it.shape, self._axis, along, across)

    def _write_block(self, block: _Block, unchecked: Unchecked | None) -> None:
        totals = {
            place: self._code.variable(0, self._count, self._kind_of_total(unchecked))
            for place in block
        }
        if unchecked:
            self._add_unchecked(block, totals, unchecked)
        elif self._at in self._frame.overflowed_last:
            self._add_watched_or_checked(block, totals)
        else:
            self._add_checked(block, totals)
        for place, spot in block.items():
            self._finish(spot, self._closed(spot, totals[place].value, unchecked))

    def _kind_of_total(self, unchecked: Unchecked | None) -> str:
        return "i32" if unchecked and unchecked.piece else self._frame.kind(self._at)

    def _add_unchecked(self, block: _Block, totals: _Totals, unchecked: Unchecked) -> None:
        for place, spot in block.items():
            totals[place].value = (
                unchecked.zero(self._count)
                if unchecked.piece
                else unchecked.opened(self._start(spot))
            )
        for ks in self._turns(unchecked):
            for place, terms in self._terms(block, ks):
                totals[place].value = unchecked.plus_all(totals[place].value, terms)

    def _add_checked(self, block: _Block, totals: _Totals) -> None:
        wanted = {place: self._where_wanted(spot) for place, spot in block.items()}
        for place, spot in block.items():
            totals[place].value = self._start(spot)
        for ks in self._turns(None):
            for place, (factors,) in self._terms(block, ks):
                total = totals[place]
                total.value = checked_sum(
                    self._frame, self._at, wanted[place], total.value, factors
                )

    def _add_watched_or_checked(self, block: _Block, totals: _Totals) -> None:
        """Overflows come in bursts, so the block after one is checked at once."""
        frame, code = self._frame, self._code
        doubted = frame.overflowed_last[self._at]
        with code.when(~doubted.value):
            doubted.value = self._add_watched(block, totals)
        with code.when(doubted.value):
            before = frame.count_so_far(self._at)
            self._add_checked(block, totals)
            doubted.value = frame.count_so_far(self._at).differs(before)

    def _add_watched(self, block: _Block, totals: _Totals) -> Lanes:
        """Whether any of the sums may have overflowed."""
        frame, code, watched = self._frame, self._code, Watched(self._frame, self._at)
        spots = {along: spot for (_, along), spot in block.items()}
        seen = {along: code.variable(0, self._count, watched.integer) for along in spots}
        for place, spot in block.items():
            totals[place].value = watched.opened(self._start(spot))
        for ks in self._turns(None, _UNROLLED_TERMS):
            found: dict[int, list[Lanes]] = {along: [] for along in spots}
            for place, (factors,) in self._terms(block, ks):
                totals[place].value, bits = watched.plus(totals[place].value, factors)
                found[place[1]].append(bits)
            for along, each in found.items():
                seen[along].value = reduce(operator.or_, each) | seen[along].value
        for total in totals.values():
            total.value = watched.closed(total.value)
        strays = (frame.bits_inside(spots[it], watched.strayed(seen[it].value)) for it in spots)
        return reduce(operator.or_, strays).differs(0)

    def _terms(self, block: _Block, ks: list[Index]) -> Iterator[tuple[_Place, list[list[Lanes]]]]:
        """For each sum, the factors of these terms. Each factor is fetched once."""
        varying: dict[int, list[Lanes]] = {}
        for (across, along), spot in block.items():
            if not across:
                varying[along] = [self._varying_at(self._factor_spot(False, spot, k)) for k in ks]
            if not along:
                shared = [self._shared_at(spot, k) for k in ks]
            yield (across, along), list(map(list, zip(varying[along], shared, strict=True)))

    def _turns(self, unchecked: Unchecked | None, unroll: int = 1) -> Iterator[list[Index]]:
        """The numbers of the terms, in the groups that are added together."""
        code, order = self._code, self._it.options["order"]
        if unchecked and unchecked.piece:
            yield from _blocks(code, self._depth, unchecked.piece, 1, self._frame.unrolled(1, 4))
            return
        table = code.table(order) if order and (not unchecked or unchecked.keeps_order) else None
        unroll = self._frame.unrolled(_UNROLLED_TERMS, 8) if unchecked else unroll
        for turn in code.loop(self._depth, unroll=unroll):
            yield [turn if table is None else code.load(table, turn, kind="i64")]

    def _closed(self, spot: Spot, total: Lanes, unchecked: Unchecked | None) -> Lanes:
        if unchecked is None or not unchecked.piece:
            return unchecked.closed(total) if unchecked else total
        code = unchecked.closed(total, -(-self._depth // unchecked.piece))
        return unchecked.scaled(code, self._start(spot))

    def _shared_at(self, spot: Spot, k: Index) -> Lanes:
        value = self._fetch(self._shared, self._factor_spot(True, spot, k))
        return self._code.spread(value, self._count)

    def _varying_at(self, spot: Spot) -> Lanes:
        if (scratch := self._frame.layout.scratch[self._at]) is None:
            return self._fetch(self._varying, spot)
        value = self._frame.read(scratch, spot).exactly(self._frame.kind(self._at))
        return -value if self._varying.negated else value

    def _write_along_sums(self, unchecked: Unchecked) -> None:
        frame, code, depth = self._frame, self._code, self._depth
        count, piece = frame.layout.lanes(depth), unchecked.piece or 1
        whole, rest = divmod(depth, count)
        for across in code.loop(self._across, unroll=frame.unrolled(1, 8)):
            for along in code.loop(self._extent, self._count, frame.unrolled(1, 2)):
                spot, outputs = self._spot(along, across), min(self._count, self._extent)
                totals = [code.variable(unchecked.zero(count)) for _ in range(outputs)]
                for ks in _blocks(code, whole, piece, count, frame.unrolled(1 + (piece == 1), 4)):
                    self._add_along(unchecked, spot, totals, ks, None)
                if rest:
                    mask = frame.lanes_before(rest, count, frame.hidden_zero)
                    self._add_along(unchecked, spot, totals, [whole * count], mask)
                pieces = -(-whole // piece) + bool(rest)
                sums = [unchecked.closed(total.value, pieces) for total in totals]
                sums += [code.spread(0, count, sums[0].kind)] * (power_of_two(outputs) - outputs)
                total = lane_sums(code, sums).padded(self._count)
                self._finish(spot, unchecked.scaled(total, self._start(spot)))

    def _add_along(
        self,
        unchecked: Unchecked,
        spot: Spot,
        totals: list[Variable],
        ks: list[Index],
        mask: Lanes | None,
    ) -> None:
        """A lane beyond the last term has zeros for its factors."""
        count = self._frame.layout.lanes(self._depth)

        def factors(shared: bool, lane: int) -> list[Lanes]:
            found = (self._along_depth(shared, spot, lane, k, count) for k in ks)
            return [self._frame.inside(Spot(lanes=count, mask=mask), it) for it in found]

        shared = factors(True, 0)
        for lane, total in enumerate(totals):
            terms = list(zip(factors(False, lane), shared, strict=True))
            total.value = unchecked.plus_all(total.value, terms)

    def _along_depth(self, shared: bool, spot: Spot, lane: int, k: Index, count: int) -> Lanes:
        is_right = bool(self._axis) != shared
        own = (
            Spot(k, spot.column + lane, 0, count)
            if is_right
            else Spot(spot.row + lane, k, 1, count)
        )
        return self._fetch(self._shared if shared else self._varying, own)

    def _fetch(self, operand: Operand, spot: Spot) -> Lanes:
        return self._frame.fetch(operand, spot, kind=self._frame.kind(self._at))

    def _start(self, spot: Spot) -> Lanes:
        return self._fetch(self._it.operands[0], spot)

    def _where_wanted(self, spot: Spot) -> Spot:
        if not self._it.operands[3:]:
            return spot
        wanted = self._fetch(self._it.operands[3], spot).differs(0)
        return spot._replace(mask=self._frame.inside(spot, wanted))

    def _finish(self, spot: Spot, total: Lanes) -> None:
        frame = self._frame
        if self._it.operands[3:]:
            total = self._code.select(self._fetch(self._it.operands[3], spot).differs(0), total, 0)
        frame.measure(self._at, spot, total)
        if self._at in frame.layout.homes:
            frame.write(frame.layout.homes[self._at], spot, total)


def _blocks(code: Code, count: int, size: int, unit: int, unroll: int = 1) -> Iterator[list[Index]]:
    """The starts of `count` pieces of `unit` elements, `size` at a time, and then the rest."""
    whole = count - count % size
    for first in code.loop(whole * unit, size * unit, unroll):
        yield [first + piece * unit for piece in range(size)]
    if whole < count:
        yield [piece * unit for piece in range(whole, count)]
