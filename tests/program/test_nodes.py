"""What makes a node well formed, each rule at its edge. Machine code checks no index."""

import pytest

from fixloop.errors import InputError
from fixloop.program.primitives import Node, checked_node

ONE, ROW, COLUMN, MATRIX, TALL = (1, 1), (1, 3), (2, 1), (2, 3), (3, 4)
MAC = {"word": 0, "fused": False, "order": None}


def shape_of(op, operand_shapes, options, shape=None):
    earlier = [Node("input", (), it, {"name": "v"}) for it in operand_shapes]
    return checked_node(op, range(len(earlier)), options, shape, earlier).shape


@pytest.mark.parametrize(
    ("op", "operands", "options", "shape"),
    [
        ("add", [ROW, COLUMN], {}, MATRIX),
        ("select", [ONE, MATRIX, ROW], {}, MATRIX),
        ("mac", [MATRIX, TALL, (1, 4), COLUMN], MAC | {"order": (2, 0, 1)}, (2, 4)),
        ("mac", [(1, 300), (300, 1), ONE, ONE], MAC, ONE),
        ("sum", [MATRIX, ONE], {"word": 0}, ONE),
        ("maximum", [MATRIX], {"by_row": True}, COLUMN),
        ("maximum", [MATRIX], {"by_row": False}, ONE),
        ("lookup", [ROW, TALL], {}, TALL),
        ("take", [MATRIX], {"columns": (2, 0, 0, 1)}, (2, 4)),
        ("transpose", [MATRIX], {}, (3, 2)),
        ("singular_value", [MATRIX], {}, ONE),
        ("function", [ROW, COLUMN], {"name": "power"}, MATRIX),
        *(("leading_one", [ROW], {"zero": it}, ROW) for it in (-1100, 0, 1100)),
        *(
            ("shift", [ROW, ONE], {"least": least, "most": most}, ROW)
            for least, most in [(-1100, 1100), (-1100, -1100), (1100, 1100), (0, 1)]
        ),
    ],
)
def test_a_shape_follows_from_the_operands(op, operands, options, shape):
    assert shape_of(op, operands, options) == shape_of(op, operands, options, shape) == shape
    for other in [(shape[0] + 1, shape[1]), (shape[0], shape[1] - 1)]:
        with pytest.raises(InputError, match="cannot have the shape"):
            shape_of(op, operands, options, other)


@pytest.mark.parametrize(
    ("op", "operands", "options", "shape"),
    [
        ("step", [], {}, ONE),
        ("constant", [], {"values": (0.0,) * 300, "floating": False}, (20, 15)),
        ("spread", [ROW], {}, MATRIX),
        *(("random", [], {"stream": 0, "bits": it}, MATRIX) for it in (1, 32)),
    ],
)
def test_a_node_that_chooses_its_shape_must_give_one(op, operands, options, shape):
    assert shape_of(op, operands, options, shape) == shape
    for other in (None, (0, 1), (1, -1)):
        with pytest.raises(InputError, match="cannot have the shape"):
            shape_of(op, operands, options, other)


@pytest.mark.parametrize(
    ("op", "operands", "options", "shape", "cause"),
    [
        ("plus", [], {}, None, "unknown primitive 'plus'"),
        ("cast", [ONE], {}, None, r"takes the options \('word',\), not \(\)"),
        ("negate", [ONE], {"word": 0}, None, "takes the options"),
        ("add", [ONE], {}, None, "add takes 2 earlier nodes"),
        ("function", [ONE] * 3, {"name": "exp"}, None, "function takes 1 earlier nodes"),
        ("add", [MATRIX, (3, 3)], {}, None, "2 × 3 and 3 × 3 do not fit"),
        ("add", [MATRIX, (2, 2)], {}, None, "2 × 3 and 2 × 2 do not fit"),
        ("mac", [MATRIX, (4, 5), ONE, ONE], MAC, None, "2 × 3 tensor cannot multiply a 4 × 5"),
        ("mac", [TALL, MATRIX, ONE, ONE], MAC, None, "3 × 4 tensor cannot multiply a 2 × 3"),
        *(
            ("mac", [MATRIX, TALL, ONE, ONE], MAC | {"order": it}, None, "each of 0 to 2 once")
            for it in [(0, 1), (0, 1, 1), (1, 2, 3)]
        ),
        ("mac", [ROW, TALL, COLUMN, ONE], MAC, None, "must fit the 1 × 4 result"),
        ("mac", [MATRIX, (3, 1), ONE, ROW], MAC, None, "must fit the 2 × 1 result"),
        ("sum", [MATRIX, ROW], {"word": 0}, None, "starts from a single value"),
        ("lookup", [COLUMN, ONE], {}, None, "a single row"),
        *(
            ("take", [(2, 6)], {"columns": it}, None, "at least one of 0 to 5$")
            for it in [(), (6,), (7,), (0, -1)]
        ),
        ("step", [], {}, ROW, "and the options"),
        ("lsb", [], {"word": 0}, COLUMN, "and the options"),
        *(
            ("constant", [], {"values": (0.0,) * it, "floating": False}, MATRIX, "and the options")
            for it in (5, 7)
        ),
        ("compare", [ONE, ONE], {"relation": "more"}, None, "and the options"),
        ("function", [ONE], {"name": "power"}, None, "and the options"),
        ("function", [ONE, ONE], {"name": "exp"}, None, "and the options"),
        ("function", [ONE], {"name": "sin"}, None, "and the options"),
        *(
            ("leading_one", [ONE], {"zero": it}, None, "and the options")
            for it in (-1101, 1101, 0.5)
        ),
        *(
            ("shift", [ONE, ONE], {"least": least, "most": most}, None, "and the options")
            for least, most in [(-1101, 0), (0, 1101), (1, 0), (0, 0.5)]
        ),
        *(
            ("random", [], {"stream": stream, "bits": bits}, ONE, "and the options")
            for stream, bits in [(0, 0), (0, 33), (0.5, 8)]
        ),
        ("spread", [MATRIX], {}, ROW, "and the options"),
    ],
)
def test_a_malformed_node_is_refused(op, operands, options, shape, cause):
    with pytest.raises(InputError, match=cause):
        shape_of(op, operands, options, shape)


@pytest.mark.parametrize("operand", [-1, 1, 2])
def test_an_operand_is_an_earlier_node(operand):
    with pytest.raises(InputError, match="negate takes 1 earlier nodes"):
        checked_node("negate", [operand], {}, None, [Node("step", (), ONE, {})])
