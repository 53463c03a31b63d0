"""Writes a function in LLVM's text form, through Python's operators on vectors.

llvmlite's own builder would take as long to make the text as LLVM then takes to compile it.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

Index: TypeAlias = "int | Lanes"
_SUFFIXES = {"double": "f64", "float": "f32"}
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "sdiv": "fdiv"}
_ROUNDED_CALLS = ("fma", "sqrt", "rint")
_DYNAMIC = 'metadata !"round.dynamic", metadata !"fpexcept.ignore"'
_ORDERED = {"slt": "olt", "sle": "ole", "sgt": "ogt", "sge": "oge", "eq": "oeq", "ne": "une"}


class Lanes:
    """A vector, or a scalar if it has one lane. A scalar spreads to suit the other side."""

    def __init__(self, code: "Code", kind: str, count: int, name: str, depth: int = 0) -> None:
        self.code, self.kind, self.count, self.name = code, kind, count, name
        self.depth = depth  # how many loops and conditions enclose its definition
        self.type = kind if count == 1 else f"<{count} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def _binary(self, op: str, other: Any, swapped: bool = False) -> "Lanes":
        left, right = self.code.alike(*((other, self) if swapped else (self, other)))
        op = _ARITHMETIC[op] if self.kind in _SUFFIXES else op
        if self.kind in _SUFFIXES and self.code.changes_rounding:
            return self.code.in_current_rounding(op, left.kind, left, right)
        return self.code.line(left.kind, left.count, f"{op} {left}, {right.name}", left, right)

    def _compare(self, relation: str, other: Any) -> "Lanes":
        left, right = self.code.alike(self, other)
        test = f"fcmp {_ORDERED[relation]}" if self.kind in _SUFFIXES else f"icmp {relation}"
        return self.code.line("i1", left.count, f"{test} {left}, {right.name}", left, right)

    def __add__(self, other: Any) -> "Lanes":
        return self if isinstance(other, int) and other == 0 else self._binary("add", other)

    def __mul__(self, other: Any) -> "Lanes":
        return self if isinstance(other, int) and other == 1 else self._binary("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Lanes":
        return self._binary("sub", other)

    def __truediv__(self, other: Any) -> "Lanes":
        return self._binary("sdiv", other)

    def __rtruediv__(self, other: Any) -> "Lanes":
        return self._binary("sdiv", other, swapped=True)

    def __mod__(self, other: Any) -> "Lanes":
        return self._binary("urem", other)

    def __and__(self, other: Any) -> "Lanes":
        return self._binary("and", other)

    def __or__(self, other: Any) -> "Lanes":
        return self._binary("or", other)

    def __xor__(self, other: Any) -> "Lanes":
        return self._binary("xor", other)

    def __lshift__(self, other: Any) -> "Lanes":
        return self._binary("shl", other)

    def __rshift__(self, other: Any) -> "Lanes":
        return self._binary("lshr", other)

    def is_literal(self, number: float) -> bool:
        """Whether the text itself shows that every lane holds this number."""
        return self.name == self.code.spread(number, self.count, self.kind).name

    def padded(self, count: int) -> "Lanes":
        """With zeros after its own lanes."""
        if count == self.count:
            return self
        zeros = self.code.spread(0, self.count, self.kind)
        if self.count == 1:
            return self.code.gather([self, *[zeros] * (count - 1)])
        return self.code.shuffle(self, zeros, [min(lane, self.count) for lane in range(count)])

    def __invert__(self) -> "Lanes":
        return self ^ -1

    def __neg__(self) -> "Lanes":
        return self.code.line(self.kind, self.count, f"fneg {self}", self)

    def __abs__(self) -> "Lanes":
        return self.code.intrinsic("fabs", self)

    def __lt__(self, other: Any) -> "Lanes":
        return self._compare("slt", other)

    def __le__(self, other: Any) -> "Lanes":
        return self._compare("sle", other)

    def __gt__(self, other: Any) -> "Lanes":
        return self._compare("sgt", other)

    def __ge__(self, other: Any) -> "Lanes":
        return self._compare("sge", other)

    def exactly(self, kind: str = "double") -> "Lanes":
        """A number that this kind of float holds. A mask gives 0 and 1."""
        if self.kind == "i1":
            return self.code.select(self, self.code.spread(1, 1, kind), 0)
        if self.kind == kind:
            return self
        return self.to("fpext" if kind == "double" else "fptrunc", kind)

    def to_binary32(self) -> "Lanes":
        if self.code.changes_rounding:
            return self.code.in_current_rounding("fptrunc", "float", self)
        return self.to("fptrunc", "float")

    def equals(self, other: Any) -> "Lanes":
        return self._compare("eq", other)

    def differs(self, other: Any) -> "Lanes":
        """True for NaN too."""
        return self._compare("ne", other)

    def to(self, conversion: str, kind: str, count: int | None = None) -> "Lanes":
        result = Lanes(self.code, kind, count or self.count, "")
        return self.code.line(kind, result.count, f"{conversion} {self} to {result.type}", self)

    def lane(self, number: int) -> "Lanes":
        if self.count == 1:
            return self
        return self.code.line(self.kind, 1, f"extractelement {self}, i32 {number}")


class Variable:
    def __init__(self, code: "Code", kind: str, count: int) -> None:
        self._code, self._like = code, Lanes(code, kind, count, "")
        self.slot = code.allocate(self._like.type)

    @property
    def value(self) -> Lanes:
        like = self._like
        return self._code.line(like.kind, like.count, f"load {like.type}, ptr {self.slot}")

    @value.setter
    def value(self, new: Any) -> None:
        spread = self._code.spread(new, self._like.count, self._like.kind)
        self._code.statement(f"store {spread}, ptr {self.slot}")


class Bookmark(NamedTuple):
    lines: list[Any]
    enclosing: list[Any]


class Code:
    """The body of one function."""

    def __init__(self, changes_rounding: bool = False) -> None:
        self.changes_rounding = changes_rounding
        self._attributes = " strictfp" * changes_rounding
        self._lines: list[Any] = []  # of text, and of the lines at a bookmark
        self._enclosing: list[Bookmark | None] = []  # before each open loop; None for a condition
        self._allocations: list[str] = []
        self._declarations: dict[str, str] = {}
        self._count = 0

    def module(self, signature: str) -> str:
        body = _joined([self._allocations, self._lines])
        # A call from `assembly` would overwrite the red zone. A vector that is spilled across
        # two cache lines or pages is slow, and where the stack starts differs between processes.
        head = f"define {signature} nounwind noredzone alignstack(64){self._attributes}"
        return f"{head} {{\n{body}\n}}\n" + "\n".join(self._declarations.values())

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def statement(self, text: str) -> None:
        self._lines.append(text)

    def line(self, kind: str, count: int, text: str, *sole_inputs: Lanes) -> Lanes:
        """A value that depends on `sole_inputs` alone leaves the loops that they do not vary in."""
        name, depth = self._fresh("%v"), len(self._enclosing)
        needed = max(it.depth for it in sole_inputs) if sole_inputs else depth
        while depth > needed and self._enclosing[depth - 1]:
            depth -= 1
        before = self._enclosing[depth] if depth < len(self._enclosing) else None
        (before.lines if before else self._lines).append(f"{name} = {text}")
        return Lanes(self, kind, count, name, depth)

    def allocate(self, type: str) -> str:
        name = self._fresh("%slot")
        self._allocations.append(f"{name} = alloca {type}")
        return name

    def table(self, values: Sequence[int]) -> Lanes:
        """A pointer to these whole numbers."""
        name, entries = self._fresh("@table"), ", ".join(f"i64 {value}" for value in values)
        self._declarations[name] = f"{name} = private constant [{len(values)} x i64] [{entries}]"
        return Lanes(self, "ptr", 1, name)

    def variable(self, start: Any, count: int | None = None, kind: str = "double") -> Variable:
        if isinstance(start, Lanes):
            count, kind = count or start.count, start.kind
        variable = Variable(self, kind, count or 1)
        variable.value = start
        return variable

    def numbers(self, values: Sequence[Any], kind: str = "double") -> Lanes:
        texts = [_literal(value, kind) for value in values]
        name = texts[0] if len(texts) == 1 else f"<{', '.join(f'{kind} {it}' for it in texts)}>"
        return Lanes(self, kind, len(texts), name)

    def spread(self, value: Any, count: int, kind: str = "double") -> Lanes:
        if not isinstance(value, Lanes):
            text = _literal(value, kind)
            return Lanes(self, kind, count, text if count == 1 else f"splat ({kind} {text})")
        if value.count == count:
            return value
        if not value.name.startswith("%"):
            return Lanes(self, value.kind, count, f"splat ({value})")
        one = self.line(
            value.kind,
            count,
            f"insertelement <{count} x {value.kind}> poison, {value}, i32 0",
            value,
        )
        return self.shuffle(one, one, [0] * count)

    def alike(self, *values: Any) -> list[Lanes]:
        given = [value for value in values if isinstance(value, Lanes)]
        count = max((value.count for value in given), default=1)
        return [self.spread(value, count, given[0].kind if given else "double") for value in values]

    def select(self, condition: Lanes, yes: Any, no: Any) -> Lanes:
        yes, no = self.alike(yes, no)
        count = max(condition.count, yes.count)
        yes, no = self.spread(yes, count), self.spread(no, count)
        return self.line(yes.kind, count, f"select {condition}, {yes}, {no}")

    def larger(self, candidate: Any, otherwise: Any) -> Lanes:
        """`otherwise` where either is NaN, as one x86 instruction has it."""
        candidate, otherwise = self.alike(candidate, otherwise)
        return self.select(candidate > otherwise, candidate, otherwise)

    def smaller(self, candidate: Any, otherwise: Any) -> Lanes:
        candidate, otherwise = self.alike(candidate, otherwise)
        return self.select(candidate < otherwise, candidate, otherwise)

    def shuffle(self, first: Lanes, second: Lanes, order: Sequence[int]) -> Lanes:
        if len(order) == 1:
            return (first, second)[order[0] // first.count].lane(order[0] % first.count)
        mask = self.numbers(order, "i32")
        return self.line(
            first.kind, len(order), f"shufflevector {first}, {second}, {mask}", first, second
        )

    def gather(self, scalars: Sequence[Lanes]) -> Lanes:
        if len(scalars) == 1:
            return scalars[0]
        vector = Lanes(self, scalars[0].kind, len(scalars), "poison")
        for lane, scalar in enumerate(scalars):
            vector = self.line(
                vector.kind, vector.count, f"insertelement {vector}, {scalar}, i32 {lane}"
            )
        return vector

    def across(self, vector: Lanes, combine: Any, lanes: int = 1) -> Lanes:
        """All lanes combined into so many, in halves."""
        while vector.count > lanes:
            half = vector.count // 2
            low, high = (self.shuffle(vector, vector, range(at, at + half)) for at in (0, half))
            vector = combine(low, high)
        return vector

    def mask_bits(self, mask: Lanes) -> Lanes:
        return mask.to("bitcast", f"i{mask.count}", 1).to("zext", "i64")

    def call(self, name: str, *arguments: Lanes) -> Lanes:
        """Of a function whose result has the type of its first argument."""
        first, types = arguments[0], ", ".join(argument.type for argument in arguments)
        self._declarations[name] = f"declare {first.type} @{name}({types})"
        text = f"call {first.type} @{name}({', '.join(map(str, arguments))})"
        return self.line(first.kind, first.count, text + self._attributes)

    def call_at(self, address: Lanes, *pointers: Lanes) -> None:
        self.statement(
            f"call void {address.name}({', '.join(map(str, pointers))}){self._attributes}"
        )

    def procedure(self, name: str, pointer: str) -> None:
        self._declarations[name] = f"declare void @{name}(ptr)"
        self.statement(f"call void @{name}(ptr {pointer}){self._attributes}")

    def assembly(self, text: str, **pointers: str) -> None:
        """Each pointer goes in the named register. With `strictfp`, no rounding moves past it."""
        registers = ",".join(f"{{{name}}}" for name in pointers)
        arguments = ", ".join(f"ptr {pointer}" for pointer in pointers.values())
        self.statement(
            f'call void asm sideeffect "{text}", "{registers}"({arguments}){self._attributes}'
        )

    def hidden(self, number: int) -> Lanes:
        """A whole number that LLVM cannot see to be constant."""
        return self.line("i64", 1, f'call i64 asm "", "=r,0"(i64 {number}){self._attributes}')

    def in_current_rounding(self, op: str, kind: str, *arguments: Lanes) -> Lanes:
        """LLVM moves an ordinary operation past a change of the rounding mode, but not this one."""
        result, first = Lanes(self, kind, arguments[0].count, ""), arguments[0]
        overloads = dict.fromkeys(map(_suffix, (result, first)))
        name = ".".join(["llvm.experimental.constrained", op, *overloads])
        types = ", ".join(argument.type for argument in arguments)
        self._declarations[name] = f"declare {result.type} @{name}({types}, metadata, metadata)"
        text = f"call {result.type} @{name}({', '.join(map(str, arguments))}, {_DYNAMIC}) strictfp"
        return self.line(kind, result.count, text, *arguments)

    def intrinsic(self, name: str, *arguments: Any) -> Lanes:
        first, *others = self.alike(*arguments)
        if self.changes_rounding and name in _ROUNDED_CALLS:
            return self.in_current_rounding(name, first.kind, first, *others)
        return self.call(f"llvm.{name}.{_suffix(first)}", first, *others)

    def address(self, pointer: Lanes, index: Index, kind: str = "double") -> Lanes:
        offset = self.spread(index, 1, "i64")
        return self.line("ptr", 1, f"getelementptr inbounds {kind}, {pointer}, {offset}")

    def load(self, pointer: Lanes, index: Index, count: int = 1, kind: str = "double") -> Lanes:
        type = Lanes(self, kind, count, "").type
        return self.line(kind, count, f"load {type}, {self.address(pointer, index, kind)}, align 4")

    def store(self, value: Lanes, pointer: Lanes, index: Index) -> None:
        self.statement(f"store {value}, {self.address(pointer, index, value.kind)}, align 4")

    def bookmark(self) -> Bookmark:
        """A place that lines can be added to later."""
        bookmark = Bookmark([], self._enclosing.copy())
        self._lines.append(bookmark.lines)
        return bookmark

    @contextmanager
    def at_bookmark(self, bookmark: Bookmark) -> Iterator[None]:
        current, (self._lines, self._enclosing) = (self._lines, self._enclosing), bookmark
        yield
        self._lines, self._enclosing = current

    def label(self) -> str:
        return self._fresh("block")

    def jump(self, target: str, then_place: str | None = None) -> None:
        """Go to `target`. What is written next is the block `then_place`, or else `target`."""
        self.statement(f"br label %{target}\n{then_place or target}:")

    def leave_if(self, condition: Lanes, target: str) -> None:
        onward = self.label()
        self.statement(f"br {condition}, label %{target}, label %{onward}\n{onward}:")

    @contextmanager
    def when(self, condition: Lanes | bool) -> Iterator[None]:
        """`condition` may be True, but not False."""
        if condition is True:
            yield
            return
        assert isinstance(condition, Lanes)
        end = self.label()
        self.leave_if(~condition, end)
        with self.fence():
            yield
        self.jump(end)

    def keep_branch(self) -> None:
        """Stop LLVM from turning the enclosing condition into a choice between values."""
        self.assembly("")

    def either(self, condition: Lanes | bool) -> Iterator[bool]:
        """The body of the Python loop is written for each truth value that `condition` may have."""
        if isinstance(condition, bool):
            yield condition
            return
        otherwise, end = self.label(), self.label()
        self.leave_if(~condition, otherwise)
        for holds, following in ((True, otherwise), (False, end)):
            with self.fence():
                yield holds
            self.jump(end, following)

    @contextmanager
    def fence(self) -> Iterator[None]:
        """Nothing written inside is moved out to an enclosing loop's start."""
        self._enclosing.append(None)
        yield
        self._enclosing.pop()

    def forever(self) -> Iterator[None]:
        """A loop that ends only by `leave_if`."""
        start = self.label()
        self.jump(start)
        with self.fence():
            yield
        self.jump(start, self.label())

    def loop(self, end: Index, step: int = 1, unroll: int = 1, start: Index = 0) -> Iterator[Any]:
        """The body of the Python loop is written once, or `unroll` times at most with numbers."""
        if isinstance(end, int) and isinstance(start, int) and end - start <= unroll * step:
            yield from range(start, end, step)
            return
        counter, body, done = self.variable(start, kind="i64"), self.label(), self.label()
        self.leave_if(counter.value >= end, done)
        self._enclosing.append(self.bookmark())
        self.jump(body)
        index = counter.value
        yield index
        counter.value = following = self.line("i64", 1, f"add nsw {index}, {step}")
        self._enclosing.pop()
        self.statement(f"br {following < end}, label %{body}, label %{done}\n{done}:")


def _suffix(value: Lanes) -> str:
    return f"v{value.count}" * (value.count > 1) + _SUFFIXES.get(value.kind, value.kind)


def _joined(lines: list[Any]) -> str:
    return "\n".join(it if isinstance(it, str) else _joined(it) for it in lines if it)


def _literal(value: Any, kind: str) -> str:
    if kind in _SUFFIXES:
        return "0x" + struct.pack(">d", value).hex()
    return str(bool(value)).lower() if kind == "i1" else str(int(value))
