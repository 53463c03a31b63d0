"""Code for the instructions that work element by element. Each method is one of them."""

from collections.abc import Mapping

from fixloop.engine.codegen.accumulating import narrowed
from fixloop.engine.codegen.casts import Cast, Unrounded, two_product
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import Operand
from fixloop.engine.codegen.llvm_text import Lanes
from fixloop.program.functions import GOLDEN_RATIO, mix, mixed, random_words

_EXPONENT_BIAS = 1023
_C_NAMES = {"exp": "exp", "log": "log", "tanh": "tanh", "power": "pow"}


class Element:
    def __init__(self, frame: Frame, at: int, spot: Spot) -> None:
        self._frame, self._code, self._at, self._spot = frame, frame.code, at, spot
        self._it = frame.instructions[at]
        self._options = self._it.options

    def value(self, local: Mapping[int, Lanes], unrounded: dict[int, Unrounded]) -> Lanes:
        """A comparison gives a mask. `unrounded` gathers what this loop's casts started from."""
        it, self._unrounded = self._it, unrounded
        if it.op == "select":
            return self._selected(local)
        whole = it.op in ("take", "lookup")  # these read their first operand at other places
        operands = (self._fetch(operand, local) for operand in it.operands[whole:])
        result: Lanes = getattr(self, f"_{it.op}")(*operands)
        return result

    def _fetch(self, operand: Operand, local: Mapping[int, Lanes]) -> Lanes:
        return self._frame.fetch(operand, self._spot, local, self._frame.kind(self._at))

    def _copy(self, value: Lanes) -> Lanes:
        return value

    def _finite(self, value: Lanes) -> Lanes:
        self._frame.require_finite(self._spot, value)
        return value

    def _step(self) -> Lanes:
        return self._frame.step.to("sitofp", "double")

    def _lsb(self) -> Lanes:
        return self._frame.number(self._at, "half_lsb") * 2.0

    def _add(self, left: Lanes, right: Lanes) -> Lanes:
        total = left + right
        if self._may_lose_bits:  # taking away the larger term is exact, however it was rounded
            lost = (total - left).differs(right) | (total - right).differs(left)
            self._frame.doubt(self._spot, lost)
        return total

    def _multiply(self, left: Lanes, right: Lanes) -> Lanes:
        if not self._may_lose_bits:
            return left * right
        product, error = two_product(left, right)
        self._frame.doubt(self._spot, error.differs(0))
        return product

    def _estimate(self, left: Lanes, right: Lanes, addend: Lanes) -> Lanes:
        return self._code.intrinsic("fma", left, right, addend)

    @property
    def _may_lose_bits(self) -> bool:
        return not self._it.floating and self._frame.routes[self._at].path != "direct"

    def _absolute(self, value: Lanes) -> Lanes:
        return abs(value)

    def _narrow(self, value: Lanes) -> Lanes:
        return narrowed(value)

    def _round(self, *operands: Lanes) -> Lanes:
        if self._at in self._frame.plan.cast_on_loading.values():
            return operands[0]
        cast, form = Cast(self._frame, self._at, self._spot), self._options["form"]
        if self._options["divides"]:
            return cast.of(form, operands[:-1], operands[-1])
        merged, unrounded = self._frame.routes[self._at].merged, self._unrounded
        unrounded[self._at] = Unrounded(form, operands)
        if merged and merged.first in unrounded:
            addends = [unrounded[at].operands[place] for at, place in merged.addends]
            return cast.after(unrounded[merged.first], addends)
        return cast.of(form, operands)

    def _divide(self, dividend: Lanes, divisor: Lanes) -> Lanes:
        return self._code.select(divisor.equals(0), float("nan"), dividend / divisor)

    def _square_root(self, value: Lanes) -> Lanes:
        return self._code.intrinsic("sqrt", value)

    def _compare(self, left: Lanes, right: Lanes) -> Lanes:
        relations = {"less": Lanes.__lt__, "at_most": Lanes.__le__, "equal": Lanes.equals}
        return relations[self._options["relation"]](left, right)

    def _selected(self, local: Mapping[int, Lanes]) -> Lanes:
        """A choice between masks stays a mask."""
        operands = self._it.operands
        condition, *masks = (self._as_mask(operand, local) for operand in operands)
        if condition is None:
            condition = self._fetch(operands[0], local).differs(0)
        if None not in masks:
            return self._code.select(condition, *masks)
        return self._code.select(condition, *(self._fetch(it, local) for it in operands[1:]))

    def _as_mask(self, operand: Operand, local: Mapping[int, Lanes]) -> Lanes | None:
        source = self._frame.instructions[operand.at]
        if operand.negated:
            return None
        if source.constant in (0, 1):
            return self._code.spread(source.constant, 1, "i1")
        return local[operand.at] if operand.at in local and local[operand.at].kind == "i1" else None

    def _lookup(self, index: Lanes) -> Lanes:
        columns = self._frame.lowered.shape_of(self._it.operands[0])[1]
        return self._frame.by_lane(
            lambda at: self._entry(0, at), self._whole(index, 0, columns - 1)
        )

    def _take(self) -> Lanes:
        code, (row, column, axis, count, _) = self._code, self._spot
        columns = code.table([*self._options["columns"], *[0] * count])
        spots = ((row + lane * (1 - axis), column + lane * axis) for lane in range(count))
        return code.gather([self._entry(r, code.load(columns, c, kind="i64")) for r, c in spots])

    def _entry(self, row: Lanes | int, column: Lanes) -> Lanes:
        kind = self._frame.kind(self._at)
        return self._frame.fetch(self._it.operands[0], Spot(row, column), kind=kind)

    def _whole(self, value: Lanes, least: int, most: int) -> Lanes:
        """The clamped floor. NaN becomes `least`, so that no lane can index out of bounds."""
        code = self._code
        self._frame.require_finite(self._spot, value)
        clamped = code.smaller(code.larger(code.intrinsic("floor", value), least), most)
        return clamped.to("fptosi", "i32").to("sext", "i64")

    def _leading_one(self, value: Lanes) -> Lanes:
        field = abs(value).to("bitcast", "i64") >> 52
        self._frame.doubt(self._spot, (field.equals(0) & value.differs(0)) | field.equals(2047))
        position = (field - _EXPONENT_BIAS).to("trunc", "i32").to("sitofp", "double")
        return self._code.select(value.equals(0), self._options["zero"], position)

    def _shift(self, value: Lanes, amount: Lanes) -> Lanes:
        field = self._whole(amount, self._options["least"], self._options["most"]) + _EXPONENT_BIAS
        self._frame.doubt(self._spot, (field < 1) | (field > 2046))
        return value * (field << 52).to("bitcast", "double")

    def _random(self) -> Lanes:
        code, frame, (row, column, axis, count, _) = self._code, self._frame, self._spot
        columns = self._it.shape[1]
        lanes = code.numbers([lane * (1 if axis else columns) for lane in range(count)], "i64")
        place = (lanes + (row * columns + column)) * GOLDEN_RATIO
        pattern = (place + mixed(self._options["stream"])).to("trunc", "i32")
        key = mix(mix(frame.seed.to("trunc", "i32")) + frame.step.to("trunc", "i32"))
        word: Lanes = random_words(key, pattern) >> 32 - self._options["bits"]
        return word.to("uitofp", frame.kind(self._at))

    def _function(self, *operands: Lanes) -> Lanes:
        code, name = self._code, self._options["name"]
        if name == "floor":
            return code.intrinsic("floor", operands[0])
        unsigned_zeros = (operand + 0.0 for operand in operands)
        return self._frame.by_lane(lambda *it: code.call(_C_NAMES[name], *it), *unsigned_zeros)
