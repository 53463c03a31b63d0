"""From a program to instructions. This depends only on which words are floating."""

import functools
import hashlib
import math
from typing import Any

from fixloop.engine.codegen.instructions import Instruction, Lowered, Operand
from fixloop.engine.codegen.magnitudes import surely_finite
from fixloop.formats.fixed import FLOAT32, Format
from fixloop.program.primitives import SCALAR, Node, Shape, broadcast
from fixloop.program.program import Program

_COUNTS = ("totals", "underflows")  # the groups of state that hold whole numbers
Kinds = tuple[Format | None, ...]  # for each word: its floating format, or None if it is fixed


def kinds_of(formats: tuple[Format, ...]) -> Kinds:
    return tuple(format if format.is_float else None for format in formats)


@functools.lru_cache(maxsize=256)
def lower(program: Program, kinds: Kinds) -> Lowered:
    lowering = _Lowering(program, kinds)
    kept = lowering.kept_values()
    always = program.marks.get("output", ())
    step_roots = [kept[node].at for node in always] + lowering.effects()
    lowering.keep_states_for_requests(set(_needed(lowering.instructions, step_roots)), kept)
    step = _needed(lowering.instructions, step_roots + list(lowering.copies.values()))
    later = _needed(lowering.instructions, [it.at for it in kept.values()]) - step
    number = {old: new for new, old in enumerate([*sorted(step), *sorted(later)])}

    def moved(operand: Operand) -> Operand:
        return operand._replace(at=number[operand.at])

    instructions = tuple(
        it._replace(operands=tuple(map(moved, it.operands)))
        for it in map(lowering.instructions.__getitem__, number)
    )
    return Lowered(
        instructions,
        {node: moved(operand) for node, operand in kept.items()},
        moved(kept[always[0]]) if always else None,
        frozenset(number[at] for at in later),
        len(program.slots),
        hashlib.sha256(f"{program.digest}{kinds}".encode()).hexdigest(),
    )


def _needed(instructions: list[Instruction], roots: list[int]) -> set[int]:
    needed, pending = set(), list(roots)
    while pending:
        if (at := pending.pop()) not in needed:
            needed.add(at)
            pending += (operand.at for operand in instructions[at].operands)
    return needed


class _Lowering:
    def __init__(self, program: Program, kinds: Kinds) -> None:
        self._program, self._kinds = program, kinds
        self.instructions: list[Instruction] = []
        self.copies: dict[int, int] = {}  # of a state, as it was at the start of the step
        self._values: list[Operand] = []
        self._floating: list[bool] = []
        self._made: dict[Any, Operand] = {}
        slots = {slot: number for number, slot in enumerate(program.slots)}
        self._slots = {it.node: slots[it.counter, it.layer] for it in program.counted}
        for self._at, node in enumerate(program.nodes):
            self._floating.append(self._is_floating(node))
            self._values.append(getattr(self, f"_{node.op}", self._plain)(node))

    def kept_values(self) -> dict[int, Operand]:
        program = self._program
        nodes = [it.node for it in program.tensors]
        nodes += (node for marked in program.marks.values() for node in marked)
        return {node: self._lasting(self._values[node]) for node in nodes}

    def effects(self) -> list[int]:
        """The instructions that count, stop the step or change its state."""
        program, finite = self._program, surely_finite(self.instructions)
        for tensor in program.tensors:
            value = Operand(self._values[tensor.node].at)
            if self._floating[tensor.node] and value.at not in finite:
                self._emit("finite", [value], self._shape(value), True)
        for state in program.states:
            later = program.nodes[state].options["next"]
            if later != state:
                operands = [self._values[state], self._computed(self._values[later])]
                self._emit("store", operands, program.nodes[state].shape, self._floating[state])
        stopping = ("finite", "store", "round", "lookup", "shift", "leading_one")
        return [
            at
            for at, it in enumerate(self.instructions)
            if it.op in stopping or (it.op in ("mac", "sum") and not it.floating)
        ]

    def keep_states_for_requests(self, step: set[int], kept: dict[int, Operand]) -> None:
        """What is computed on request runs after the states have moved on, so it reads copies."""
        for at in sorted(_needed(self.instructions, [it.at for it in kept.values()]) - step):
            it = self.instructions[at]
            operands = tuple(map(self._before, it.operands))
            if at not in self.copies.values():  # it may just have become the copy itself
                self.instructions[at] = it._replace(operands=operands)

    def _before(self, operand: Operand) -> Operand:
        it = self.instructions[operand.at]
        if it.op != "stored" or not it.options["moves"]:
            return operand
        copy = self._copy(Operand(operand.at))
        return operand._replace(at=self.copies.setdefault(operand.at, copy.at))

    def _lasting(self, operand: Operand) -> Operand:
        """The same value, in a place that is the same in every step and holds it to the end."""
        if operand.negated or self.instructions[operand.at].op == "rows":
            return self._copy(operand)
        return self._before(operand)

    def _computed(self, operand: Operand) -> Operand:
        """The same lasting value. Code keeps the peak of a fixed one only as it computes it."""
        operand = self._lasting(operand)
        it = self.instructions[operand.at]
        return self._copy(operand) if it.op == "stored" and not it.floating else operand

    def _copy(self, operand: Operand) -> Operand:
        floating = self.instructions[operand.at].floating
        return self._emit("copy", [operand], self._shape(operand), floating)

    def _emit(
        self,
        op: str,
        operands: list[Operand],
        shape: Shape,
        floating: bool,
        word: int | None = None,
        slot: int | None = None,
        **options: Any,
    ) -> Operand:
        key = op, tuple(operands), shape, floating, word, tuple(options.items())
        if slot is not None or key not in self._made:
            self._made[key] = Operand(len(self.instructions))
            self.instructions.append(
                Instruction(op, tuple(operands), shape, floating, options, word, slot)
            )
        return self._made[key]

    def _is_floating(self, node: Node) -> bool:
        if node.op in ("input", "lsb", "function", "singular_value"):
            return True
        if node.op == "constant":
            return bool(node.options["floating"])
        if "word" in node.options:
            return self._kinds[node.options["word"]] is not None
        deciding = {
            "compare": (),
            "leading_one": (),
            "select": node.operands[1:],
            "lookup": node.operands[:1],
            "shift": node.operands[:1],
        }
        return any(self._floating[it] for it in deciding.get(node.op, node.operands))

    def _shape(self, operand: Operand) -> Shape:
        rows, columns = self.instructions[operand.at].shape
        return (columns, rows) if operand.transposed else (rows, columns)

    def _number(self, operand: Operand) -> float | None:
        """The value of a constant whose elements are all the same."""
        value = self.instructions[operand.at].constant
        return -value if value is not None and operand.negated else value

    def _constant_of(self, number: float) -> Operand:
        return self._emit("constant", [], SCALAR, False, values=(float(number),))

    def _rounded(self, at: int) -> Operand:
        """A node's value through R, which one machine operation gives even where it is wide."""
        node = self._program.nodes[at]
        if node.op in ("add", "subtract", "multiply") and not self._floating[at]:
            left, right = (self._values[operand] for operand in node.operands)
            return self._arithmetic(node.op, left, right, True)
        return self._values[at]

    def _operands(self, nodes: tuple[int, ...]) -> list[Operand]:
        """Exact if all are fixed, and else through R."""
        mixed = any(self._floating[it] for it in nodes)
        return [self._rounded(it) if mixed else self._values[it] for it in nodes]

    def _arithmetic(self, op: str, left: Operand, right: Operand, floating: bool) -> Operand:
        shape = broadcast(self._shape(left), self._shape(right))
        if op != "multiply":
            return self._emit("add", [left, -right if op == "subtract" else right], shape, floating)
        for one, other in ((left, right), (right, left)):
            if self._number(one) == 1 and self._shape(other) == shape:
                return other
        return self._emit("multiply", [left, right], shape, floating)

    def _convert(
        self, node: Node, form: str, operands: list[Operand], loose: bool, **options: Any
    ) -> Operand:
        """The node's cast of `form`. `loose` says that an operand is floating."""
        word, kind = node.options["word"], self._kinds[node.options["word"]]
        shape = options.pop("shape", node.shape)
        if form == "product" and 1 in (factors := list(map(self._number, operands[:2]))):
            form, operands = "single", [operands[factors[0] == 1], *operands[2:]]
        if kind is None:
            slot, given = self._slots.get(self._at), {"divides": False, "repeats": 1} | options
            return self._emit(
                "round", operands, shape, False, word, slot, form=form, loose=loose, **given
            )
        value = operands[0]
        if form != "single":
            op = "add" if form == "sum" else "multiply"
            value = self._arithmetic(op, value, operands[1], True)
        if self._shape(value) != shape:
            value = self._emit("copy", [value], shape, True)
        return self._emit("narrow", [value], shape, True) if kind == FLOAT32 else value

    def _unrounded(self, at: int, three: bool = True) -> tuple[str, list[Operand]]:
        """The form and operands of a node's unrounded value."""
        node, nodes = self._program.nodes[at], self._program.nodes
        if node.op not in ("add", "subtract", "multiply"):
            return "single", [self._values[at]]
        left, right = self._operands(node.operands)
        if node.op == "multiply":
            return "product", [left, right]
        sign = node.op == "subtract"
        if three and not self._floating[at]:
            for side, other in ((1, left), (0, -right if sign else right)):
                if nodes[node.operands[side]].op == "multiply":
                    a, b = self._operands(nodes[node.operands[side]].operands)
                    return "product_plus", [-a if sign and side else a, b, other]
        return "sum", [left, -right if sign else right]

    def _plain(self, node: Node) -> Operand:
        """A primitive that is an instruction as it stands."""
        operands = [self._values[it] for it in node.operands]
        if node.op in ("function", "singular_value"):
            operands = list(map(self._rounded, node.operands))
        elif node.op == "compare":
            operands = self._compared(*node.operands)
        elif node.op == "select":
            operands[1:] = self._operands(node.operands[1:])
        elif node.op in ("add", "subtract", "multiply"):
            left, right = self._operands(node.operands)
            return self._arithmetic(node.op, left, right, self._floating[-1])
        options = {key: it for key, it in node.options.items() if key not in ("floating", "word")}
        op, word = "copy" if node.op == "spread" else node.op, node.options.get("word")
        return self._emit(op, operands, node.shape, self._floating[-1], word, **options)

    def _compared(self, left: int, right: int) -> list[Operand]:
        """Beside zero only a sign matters, so a value need not fit binary64."""
        if self._number(self._values[right]) == 0 and not self._floating[left]:
            form, operands = self._unrounded(left)
            if form == "product_plus":
                shape = self._program.nodes[left].shape
                return [self._emit("estimate", operands, shape, True), self._values[right]]
        return self._operands((left, right))

    def _input(self, node: Node) -> Operand:
        if node.options["name"] in ("x", "y"):
            return self._emit("rows", [], node.shape, True, name=node.options["name"])
        return self._emit("stored", [], node.shape, True, node=self._at, moves=False)

    def _state(self, node: Node) -> Operand:
        word, moves = node.options["word"], node.options["next"] != self._at
        options = {"node": self._at, "moves": moves, "counts": node.options["group"] in _COUNTS}
        return self._emit("stored", [], node.shape, self._floating[-1], word, None, **options)

    def _negate(self, node: Node) -> Operand:
        return -self._values[node.operands[0]]

    def _transpose(self, node: Node) -> Operand:
        value = self._values[node.operands[0]]
        return value if node.shape == SCALAR else value.flipped()

    def _cast(self, node: Node) -> Operand:
        (source,) = node.operands
        if self._floating[-1]:
            return self._convert(node, "single", [self._rounded(source)], True)
        return self._convert(node, *self._unrounded(source), self._floating[source])

    def _divide(self, node: Node) -> Operand:
        dividend, divisor = node.operands
        number = self._number(self._values[divisor])
        scaling = bool(number and abs(math.frexp(number)[0]) == 0.5 and 1e-60 < abs(number) < 1e60)
        if self._floating[-1]:
            top, bottom = map(self._rounded, node.operands)
            if scaling and number:
                return self._convert(node, "product", [top, self._constant_of(1 / number)], True)
            return self._convert(
                node, "single", [self._emit("divide", [top, bottom], node.shape, True)], True
            )
        loose = self._floating[dividend]
        if number == 1:
            return self._convert(node, *self._unrounded(dividend), loose)
        if scaling and number and not loose:
            factors = [self._values[dividend], self._constant_of(1 / number)]
            return self._convert(node, "product", factors, False)
        form, operands = self._unrounded(dividend, three=False)
        return self._convert(node, form, [*operands, self._values[divisor]], loose, divides=True)

    def _square_root(self, node: Node) -> Operand:
        (source,) = node.operands
        if self._floating[-1]:
            root = self._emit("square_root", [self._rounded(source)], node.shape, True)
            return self._convert(node, "single", [root], True)
        return self._convert(node, "root", [self._values[source]], self._floating[source])

    def _maximum(self, node: Node) -> Operand:
        values = self._values[node.operands[0]]
        if node.options["by_row"] and node.shape != SCALAR:
            return self._emit("row_maximum", [values], node.shape, self._floating[-1])
        values = values._replace(transposed=False)
        return self._emit("maximum", [values], SCALAR, self._floating[-1], over=self._shape(values))

    def _sum(self, node: Node) -> Operand:
        values, start = node.operands
        terms = self._program.nodes[values]
        factors = (
            self._operands(terms.operands) if terms.op == "multiply" else [self._values[values]]
        )
        if self._floating[-1] and terms.op != "multiply":
            factors = [self._rounded(values)]
        begin, loose = self._start(node, start, None), self._floating[values]
        if terms.shape == SCALAR:
            return self._one_term(node, factors, begin, loose, fused=True)
        by_column = all(it.transposed for it in factors)
        factors = [it.flipped() for it in factors] if by_column else factors
        over = broadcast(*map(self._shape, factors))
        return self._accumulating(node, [begin, *factors], loose, over=over, by_column=by_column)

    def _mac(self, node: Node) -> Operand:
        left, right = self._operands(node.operands[:2])
        loose, fused = any(self._floating[it] for it in node.operands[:2]), node.options["fused"]
        wanted = self._values[node.operands[3]]
        mask = None if self._number(wanted) else wanted
        begin = self._start(node, node.operands[2], mask)
        if self._shape(left)[1] == 1:
            # Zero times a fixed value is zero, so the left factor need not wait for the mask.
            masks = mask if loose or self._floating[-1] else None, mask
            factors = [self._masked(node, *it) for it in zip((left, right), masks, strict=True)]
            return self._one_term(node, factors, begin, loose, fused)
        operands = [begin, left, right, *([] if mask is None else [mask])]
        return self._accumulating(node, operands, loose, fused=fused, order=node.options["order"])

    def _accumulating(
        self, node: Node, operands: list[Operand], loose: bool, **more: Any
    ) -> Operand:
        word, slot = node.options["word"], self._slots.get(self._at)
        options = {"loose": loose, "narrow": self._kinds[word] == FLOAT32, "fused": True} | more
        slot = None if self._floating[-1] else slot
        return self._emit(node.op, operands, node.shape, self._floating[-1], word, slot, **options)

    def _masked(self, node: Node, value: Operand, mask: Operand | None) -> Operand:
        if mask is None:
            return value
        floating = self.instructions[value.at].floating
        return self._emit("select", [mask, value, self._constant_of(0)], node.shape, floating)

    def _start(self, node: Node, start: int, mask: Operand | None) -> Operand:
        """The cast of a sum's starting value, counted once for each sum that starts from it."""
        if self._number(self._values[start]) == 0:
            return self._constant_of(0)
        loose = self._floating[start]
        if self._floating[-1]:
            form, operands = "single", [self._rounded(start)]
        else:
            form, operands = self._unrounded(start)
        operands = [self._masked(node, it, mask) for it in operands]
        shape = broadcast(*map(self._shape, operands))
        repeats = node.shape[0] * node.shape[1] // (shape[0] * shape[1])
        return self._convert(node, form, operands, loose, shape=shape, repeats=repeats)

    def _one_term(
        self, node: Node, factors: list[Operand], begin: Operand, loose: bool, fused: bool
    ) -> Operand:
        """A sum of a single term is a chain of casts, which can share a loop with others."""
        from_zero = self._number(begin) == 0
        if len(factors) == 2 and not fused:
            factors, loose = [self._convert(node, "product", factors, loose)], False
            if from_zero:
                return factors[0]
        elif len(factors) == 2 and (loose or self._floating[-1]):
            factors = [self._arithmetic("multiply", factors[0], factors[1], True)]
        if from_zero:
            return self._convert(node, "product" if factors[1:] else "single", factors, loose)
        return self._convert(
            node, "product_plus" if factors[1:] else "sum", [*factors, begin], loose
        )
