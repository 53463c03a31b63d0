"""Code that moves values between the lanes of several vectors."""

import operator
from itertools import product

from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Code, Lanes
from fixloop.engine.codegen.memory import Home


def lane_sums(code: Code, vectors: list[Lanes]) -> Lanes:
    """A vector whose lane n is the sum of all lanes of `vectors[n]`."""
    each = vectors[0].count  # lanes that still belong to one sum
    while len(vectors) > 1 or each > 1:
        count = vectors[0].count
        pairs = list(zip(vectors[::2], vectors[1::2], strict=False)) or [(vectors[0], vectors[0])]
        lanes = count * min(len(vectors), 2)
        if each == 1:
            vectors = [
                code.shuffle(*pair, range(lanes)) if count > 1 else code.gather(pair)
                for pair in pairs
            ]
            continue
        low = [lane for lane in range(lanes) if lane % each < each // 2]
        high = [lane + each // 2 for lane in low]
        vectors = [
            operator.add(*(code.shuffle(*pair, half) for half in (low, high))) for pair in pairs
        ]
        each //= 2
    return vectors[0]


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
