"""Code for the largest singular value, by the rotations of clause RAIL-1."""

from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Index, Lanes
from fixloop.program.functions import MAX_SWEEPS


class SingularValue:
    def __init__(self, frame: Frame, at: int) -> None:
        self._frame, self._code, self._at = frame, frame.code, at
        matrix = frame.instructions[at].operands[0]
        rows, columns = frame.lowered.shape_of(matrix)
        self._matrix = matrix if rows <= columns else matrix.flipped()
        self._count, self._length = sorted((rows, columns))
        scratch = frame.layout.scratch[at]
        assert scratch
        self._vectors = scratch

    def write(self) -> None:
        frame, code = self._frame, self._code
        for p in code.loop(self._count):
            for i in code.loop(self._length):
                element = frame.fetch(self._matrix, Spot(p, i))
                frame.require_finite(Spot(), element)
                frame.write(self._vectors, Spot(p, i), element)
        settled = code.label()
        for _ in code.loop(MAX_SWEEPS):
            rotated = code.variable(False, kind="i1")
            for p in code.loop(self._count):
                for q in code.loop(self._count, start=p + 1):
                    rotated.value = self._rotate(p, q) | rotated.value
            code.leave_if(~rotated.value, settled)
        code.jump(settled)
        largest = code.variable(0)
        for p in code.loop(self._count):
            largest.value = code.larger(self._dot(p, p), largest.value)
        frame.settle(self._at, code.intrinsic("sqrt", largest.value))

    def _element(self, vector: Index, i: Index) -> Lanes:
        return self._frame.read(self._vectors, Spot(vector, i))

    def _dot(self, p: Index, q: Index) -> Lanes:
        total = self._code.variable(0)
        for i in self._code.loop(self._length):
            total.value = total.value + self._element(p, i) * self._element(q, i)
        return total.value

    def _rotate(self, p: Index, q: Index) -> Lanes:
        code, a, b, c = self._code, self._dot(p, p), self._dot(q, q), self._dot(p, q)
        skewed = abs(c) > code.larger(b, a) * 2.0**-53
        with code.when(skewed):
            zeta = (b - a) / (c * 2.0)
            root = code.intrinsic("sqrt", zeta * zeta + 1.0)
            tangent = code.select(zeta < 0, -1, 1) / (abs(zeta) + root)
            cosine = 1.0 / code.intrinsic("sqrt", tangent * tangent + 1.0)
            sine = cosine * tangent
            for i in code.loop(self._length):
                first, second = self._element(p, i), self._element(q, i)
                self._frame.write(self._vectors, Spot(p, i), cosine * first - sine * second)
                self._frame.write(self._vectors, Spot(q, i), sine * first + cosine * second)
        return skewed
