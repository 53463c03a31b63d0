"""Random programs for tests to draw, with their formats, their starting state and their data."""

from random import Random

from hypothesis import strategies as st

from fixloop_conformance.capabilities.programs import CASTING
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.program_cases import Case, naming
from fixloop_conformance.harness.words import word
from fixloop_oracle import formats as oracle_formats
from fixloop_oracle.formats import OVERFLOWS, ROUNDINGS

OPS = (
    *("cast", "add", "subtract", "multiply", "mac", "sum") * 3,
    *("negate", "absolute", "maximum", "compare", "select", "lookup", "leading_one", "shift"),
    *("divide", "divide", "square_root", "random", "transpose", "take", "spread", "step", "lsb"),
    *("function", "singular_value"),
)
# Past a vector's length in each direction, and with every kind of remainder.
SIZES = (1, 2, 3, 1, 4, 5, 8, 9, 17)
# For each mood: the widths to choose from, and the integer bits. Width 0 is a floating format.
MOODS = {
    "roomy": ((16, 20, 24, 28), (8, 10, 14)),
    "cramped": ((1, 2, 3, 4, 6, 8), (-1, 1, 2, 3, 4, 9)),
    "long": ((27, 32, 33, 47, 48, 48), (2, 8, 16, 24)),
    "mixed": ((0, 0, 6, 16, 48), (3, 8)),
    "floating": ((0,), (0,)),
    "far": ((4, 20, 48), (-40, -6, 4, 30, 70)),
}


@st.composite
def programs(draw, ops=OPS, moods=tuple(MOODS), most_nodes=14):
    """The last operation is one of `ops`, and the others are any."""
    mood = draw(st.sampled_from(moods))
    writer = _Writer(draw, draw(_formats(mood)), mood)
    for _ in range(draw(st.integers(0, most_nodes // 3)) * 3):
        writer.add_operation(draw(st.sampled_from(OPS)))
    writer.add_operation(draw(st.sampled_from(ops)))
    case, choose = writer.finish(), Choices(draw)
    # Shrinking drops any node that the failure does not need, and leaves the others as they are.
    named = [it["node"] for it in case.program["tensors"] if choose.keeps()]
    others = [at for at in range(len(case.program["nodes"])) if choose.keeps()]
    return case.keeping([*(named or [case.program["tensors"][0]["node"]]), *others])


@st.composite
def _formats(draw, mood):
    widths, integers = MOODS[mood]
    modes = st.tuples(st.sampled_from(ROUNDINGS), st.sampled_from(OVERFLOWS))
    # Formats that share their modes get code of their own.
    shared = draw(st.sampled_from([("AP_RND", "AP_SAT"), ("AP_TRN", "AP_WRAP"), None, None]))
    texts = []
    for _ in range(draw(st.integers(1, 4))):
        if width := draw(st.sampled_from(widths)):
            signed = draw(st.sampled_from([True] * 5 + [False]))
            integer = draw(st.sampled_from(integers))
            texts.append(word(width, integer, *(shared or draw(modes)), signed))
        else:
            texts.append(draw(st.sampled_from(["float", "float", "float32"])))
    return [*texts, "float"]


class _Writer:
    def __init__(self, draw, formats, mood):
        self._draw, self._mood = draw, mood
        self._nodes, self._case = [], Case({}, formats)
        self._sizes = [self._pick(SIZES) for _ in range(3)]
        self._numbers = Random(draw(st.integers(0, 999)))

    def _pick(self, choices):
        return self._draw(st.sampled_from(choices))

    def _append(self, op, operands, shape, **options):
        self._nodes.append({"op": op, "operands": list(operands), "shape": list(shape), **options})
        return len(self._nodes) - 1

    def _word(self):
        return self._pick(range(len(self._case.formats) - 1))

    def _shape(self):
        return self._pick(self._sizes), self._pick(self._sizes)

    def _matrix(self, shape, format="float"):
        """Coarse numbers tie often, fine ones fill a word, and a few sit on or beside a rail."""
        numbers, own = self._numbers, oracle_formats.parse_format(format)
        kind = self._pick(["coarse", "fine", "fine", "edges"])

        def number():
            if kind == "edges" and isinstance(own, oracle_formats.Fixed) and self._mood != "roomy":
                return numbers.choice([own.lowest, own.highest, own.lsb, -own.lsb, 0])
            if kind == "coarse":
                return numbers.randint(-12, 12) / 4
            exponents = (
                (-600, -60, 0, 0, 60, 500) if kind == "edges" != self._mood == "far" else (0,)
            )
            return numbers.uniform(-3, 3) * 2.0 ** numbers.choice(exponents)

        rows, columns = map(range, shape)
        return [[float(oracle_formats.cast(number(), own)) for _ in columns] for _ in rows]

    def _source(self, shape):
        kind = self._pick(["state", "state", "state", "input", "constant"])
        if kind == "state":
            own, number = self._word(), len(self._nodes)
            self._case.state[number] = self._matrix(shape, self._case.formats[own])
            return self._append("state", [], shape, word=own, next=number)
        if kind == "input":
            name = f"setting{len(self._nodes)}"
            self._case.inputs[name] = self._matrix(shape)
            return self._append("input", [], shape, name=name)
        values = [self._pick([1, 0, 0.5, -3, 0.1])] * (shape[0] * shape[1])
        if self._pick([False, True]):
            values = [self._numbers.randint(-8, 8) / 4 for _ in values]
        return self._append("constant", [], shape, values=values, floating=0.1 in values)

    def _operand(self, shape, spreads=False):
        """A node of that shape, or if `spreads` perhaps one that can be repeated to it."""
        if spreads:
            shape = self._pick([shape, shape, (1, shape[1]), (shape[0], 1), (1, 1)])
        fitting = [at for at, it in enumerate(self._nodes) if tuple(it["shape"]) == tuple(shape)]
        turned = [at for at, it in enumerate(self._nodes) if tuple(it["shape"][::-1]) == shape]
        choices = [*fitting[::-1][:4], *fitting[-1:], *(("turned", at) for at in turned[-1:]), None]
        chosen = self._pick(choices)
        if isinstance(chosen, tuple):
            return self._append("transpose", chosen[1:], shape)
        return self._source(shape) if chosen is None else chosen

    def _latest_shape(self):
        return (
            tuple(self._nodes[-1]["shape"])
            if self._nodes and self._pick([1, 1, 0])
            else self._shape()
        )

    def _operands(self, count, shape):
        operands = [self._operand(shape), *(self._operand(shape, True) for _ in range(count - 1))]
        return operands[::-1] if count == 2 and self._pick([False, True]) else operands

    def add_operation(self, op):
        shape = self._latest_shape()
        operands, shape, options = getattr(self, f"_{op}", self._elementwise)(op, shape)
        self._append(
            op, operands, shape, **options, **({"word": self._word()} if op in CASTING else {})
        )

    def _elementwise(self, op, shape):
        count = {"add": 2, "subtract": 2, "multiply": 2, "select": 3}.get(op, 1)
        return self._operands(count, shape), shape, {}

    def _compare(self, op, shape):
        relation = self._pick(["less", "at_most", "equal"])
        return self._operands(2, shape), shape, {"relation": relation}

    def _mac(self, op, shape):
        (rows, depth), columns = shape, self._pick(self._sizes)
        result, order = (rows, columns), list(range(depth))
        self._numbers.shuffle(order)
        operands = [self._operand(shape), self._operand((depth, columns))]
        for usual in (0, 1):  # the start, and where the sum is wanted
            plain = self._pick([True, False])
            constant = {"values": [usual], "floating": False}
            operands.append(
                self._append("constant", [], (1, 1), **constant)
                if plain
                else self._operand(result, True)
            )
        return (
            operands,
            result,
            {"fused": self._pick([False, True]), "order": self._pick([None, order])},
        )

    def _sum(self, op, shape):
        values = self._operand(shape)
        if self._pick([False, True]):
            values = self._append(
                "multiply", [values, self._pick([values, self._operand(shape)])], shape
            )
        return [values, self._operand((1, 1))], (1, 1), {}

    def _maximum(self, op, shape):
        by_row = self._pick([False, True])
        return [self._operand(shape)], (shape[0] if by_row else 1, 1), {"by_row": by_row}

    def _lookup(self, op, shape):
        return [self._operand((1, self._pick(self._sizes))), self._operand(shape)], shape, {}

    def _leading_one(self, op, shape):
        return [self._operand(shape)], shape, {"zero": self._pick([0, -40])}

    def _shift(self, op, shape):
        ends = {"least": self._pick([0, -2, -40]), "most": self._pick([0, 2, 40])}
        return self._operands(2, shape), shape, ends

    def _positive(self, shape, spreads):
        """Mostly, so that few steps are void."""
        value = self._operand(shape, spreads)
        if self._pick([False] * 9 + [True]):
            return value
        own = self._nodes[value]["shape"]
        least = self._append("constant", [], (1, 1), values=[self._pick([1, 0.25])], floating=False)
        return self._append("add", [self._append("absolute", [value], own), least], own)

    def _divide(self, op, shape):
        dividend = self._operand(shape)
        if number := self._pick([None, 3, 4, -1.5, 1]):
            divisor = self._append("constant", [], (1, 1), values=[number], floating=False)
        else:
            divisor = self._positive(shape, True)
        return [dividend, divisor], shape, {}

    def _square_root(self, op, shape):
        return [self._positive(shape, False)], shape, {}

    def _random(self, op, shape):
        return [], shape, {"stream": self._pick([0, 1, 7]), "bits": self._pick([1, 8, 32])}

    def _transpose(self, op, shape):
        return [self._operand(shape)], shape[::-1], {}

    def _take(self, op, shape):
        columns = [self._numbers.randrange(shape[1]) for _ in range(self._pick(self._sizes))]
        return [self._operand(shape)], (shape[0], len(columns)), {"columns": columns}

    def _spread(self, op, shape):
        return [self._operand(shape, True)], shape, {}

    def _step(self, op, shape):
        return [], (1, 1), {}

    def _lsb(self, op, shape):
        return [], (1, 1), {"word": self._word()}

    def _function(self, op, shape):
        # The oracle's exp, log, tanh and power need not have the C library's last bit.
        return [self._operand(shape)], shape, {"name": "floor"}

    def _singular_value(self, op, shape):
        return [self._operand(tuple(min(size, 3) for size in shape))], (1, 1), {}

    def finish(self):
        """Most states move on. The last node is named, and a few others."""
        case, nodes, last = self._case, self._nodes, len(self._nodes) - 1
        named = [last, *(at for at in range(last) if self._pick([False] * 4 + [True]))]
        for state in [at for at in case.state if self._pick([True, True, False])]:
            shape, own = nodes[state]["shape"], nodes[state]["word"]
            twins = [
                at for at in case.state if (nodes[at]["shape"], nodes[at]["word"]) == (shape, own)
            ]
            if self._pick([False, False, True]):
                nodes[state]["next"] = self._pick(twins)
            else:
                moved = self._append("add", [state, self._operand(tuple(shape))], shape)
                nodes[state]["next"] = self._append("cast", [moved], shape, word=own)
        binary64, tensors = len(case.formats) - 1, []
        for at in named:
            if nodes[at]["op"] not in CASTING:
                at = self._append("cast", [at], nodes[at]["shape"], word=binary64)
            tensors.append(at)
        case.program = naming(tensors, *nodes)
        case.steps, case.seed = self._pick([1, 2, 3]), self._pick([0, 5, 2**40 + 3])
        return case
