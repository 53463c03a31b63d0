"""Code that moves values between the lanes of several vectors."""

import operator
from itertools import product

from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Code, Lanes
from fixloop.engine.codegen.memory import Home


def lane_sums(code: Code, vectors: list[Lanes]) -> Lanes:
    """A vector whose lane n is the sum of all lanes of `vectors[n]`, of which there are 2ᵏ.

    Neighbours are added first, as a shuffle over a short distance is the quickest.
    """
    sums, count, distance = len(vectors), vectors[0].count, 1
    while len(vectors) > 1:
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        if distance < count:
            low = [lane + (count - distance) * bool(lane & distance) for lane in range(count)]
            sides = low, [lane + distance for lane in low]
            vectors = [operator.add(*(code.shuffle(*two, it) for it in sides)) for two in pairs]
        elif distance == 1:
            vectors = [code.gather(two) for two in pairs]
        else:
            vectors = [code.shuffle(*two, range(2 * distance)) for two in pairs]
        distance *= 2
    return code.across(vectors[0], operator.add, sums)


def turn_round(frame: Frame, source: Home, copy: Home, shape: tuple[int, int], axis: int) -> None:
    """Copy a matrix so that it is contiguous along `axis`, a square of vectors at a time."""
    code, count = frame.code, min(map(frame.layout.lanes, shape))
    for row in code.loop(shape[0], count):
        for column in code.loop(shape[1], count):
            lines = [(row + line * (1 - axis), column + line * axis) for line in range(count)]
            vectors = [frame.read(source, Spot(*line, 1 - axis, count)) for line in lines]
            for _ in range(count.bit_length() - 1):
                half = count // 2
                vectors = [
                    code.shuffle(
                        vectors[n],
                        vectors[n + half],
                        [at + side for at in range(part, part + half) for side in (0, count)],
                    )
                    for n, part in product(range(half), (0, half))
                ]
            for line, vector in enumerate(vectors):
                frame.write(
                    copy, Spot(row + line * axis, column + line * (1 - axis), axis, count), vector
                )
