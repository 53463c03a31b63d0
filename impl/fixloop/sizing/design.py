"""A design: so many integer and fraction bits for each role, or for each layer of a role."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.sizing.roles import literal_roles, wide_words

Side = Literal["integer", "fraction"]
SIDES: tuple[Side, ...] = ("integer", "fraction")


class Slot(NamedTuple):
    """What has one format: a role in one layer, or else in all."""

    role: str
    layer: int | None = None


class End(NamedTuple):
    """One end of one word, where bits can be added or taken."""

    role: str
    side: Side
    layer: int | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.role, self.layer)

    def floor(self, floors: "Mapping[End, int]") -> int | None:
        """Its own, or else that of all its role's layers."""
        return floors.get(self, floors.get(End(self.role, self.side)))


@dataclass(frozen=True)
class Design:
    words: tuple[tuple[Slot, Format], ...]
    pinned: frozenset[str] = frozenset()
    """The roles whose formats never change."""

    @classmethod
    def wide(cls, loop: Loop, rounding: str, overflow: str) -> Self:
        """The `wide` preset's words in these modes. A role with a literal format keeps its own."""
        words, own = wide_words(loop), literal_roles(loop)
        if not words:
            raise InputError("the datapath spells out all its formats, which leaves none to size")
        modes: dict[str, Any] = {"rounding": rounding, "overflow": overflow}
        words |= {role: replace(word, **modes) for role, word in words.items() if role not in own}
        return cls(tuple((Slot(role), word) for role, word in words.items()))

    @cached_property
    def slots(self) -> dict[Slot, Format]:
        return dict(self.words)

    @cached_property
    def formats(self) -> dict[str, Format]:
        """Of each role's widest layer."""
        widest: dict[str, Format] = {}
        for (role, _), word in self.words:
            widest[role] = max(widest.get(role, word), word, key=lambda it: it.width)
        return widest

    @cached_property
    def exceptions(self) -> tuple[tuple[Slot, Format], ...]:
        """The layers whose words differ from `formats`."""
        return tuple((slot, word) for slot, word in self.words if word != self.formats[slot.role])

    @cached_property
    def key(self) -> str:
        """Equal for designs that give each layer the same formats."""
        return repr(self.precision)

    @property
    def precision(self) -> dict[str, Any]:
        """The design as a study's `precision` table."""
        table: dict[str, Any] = {role: str(word) for role, word in self.formats.items()}
        for (role, layer), word in sorted(self.exceptions, key=lambda it: it[0].layer or 0):
            table.setdefault("layers", {}).setdefault(str(layer), {})[role] = str(word)
        return table

    @property
    def bits(self) -> int:
        return sum(word.width for word in self.formats.values())

    def ends(self) -> Iterator[End]:
        """Integer ends come first: a bit that is never reached costs no accuracy."""
        return (End(role, side, layer) for side in SIDES for role, layer in self._free())

    def length(self, end: End) -> int:
        """The bits on that side of the binary point. It is negative if the word stops short."""
        word = self.slots[end.slot]
        return word.integer if end.side == "integer" else word.width - word.integer

    def with_words(self, words: Mapping[Slot, Format]) -> Self:
        return replace(self, words=tuple((self.slots | dict(words)).items()))

    def pinning(self, pins: Mapping[str, Format]) -> Self:
        pinned = self.with_words({Slot(role): word for role, word in pins.items()})
        return replace(pinned, pinned=frozenset(pins))

    def split(self, layers: Mapping[str, Sequence[int]]) -> Self:
        """The same formats, but each of these layers of these roles may now change alone."""
        words = (
            (Slot(slot.role, layer), word)
            for slot, word in self.words
            for layer in layers.get(slot.role, [slot.layer])
        )
        return replace(self, words=tuple(words))

    def like(self, other: "Design") -> Self:
        """Its formats in the slots of a design that was split."""
        return replace(self, words=tuple((it, self.formats[it.role]) for it in other.slots))

    def narrowed(self, end: End, bits: int = 1) -> Self | None:
        """The design with `bits` fewer at one end, or None if there is no such word."""
        word = self.slots[end.slot]
        if not 1 <= word.width - bits <= ENGINE_WIDTH:
            return None
        return self.with_words({end.slot: _lengthened(word, end.side, -bits)})

    def at_least(self, floors: Mapping[End, int]) -> Self:
        """Add bits to the ends that are shorter than this, as far as the engine allows."""
        words = dict(self.words)
        for end in self.ends():
            if (floor := end.floor(floors)) is not None and floor > self.length(end):
                bits = min(floor - self.length(end), ENGINE_WIDTH - words[end.slot].width)
                words[end.slot] = _lengthened(words[end.slot], end.side, bits)
        return self.with_words(words)

    def widened(self, integer: int, fraction: int) -> Self:
        """Add bits to every word, as far as the engine's widest word allows."""
        words = {}
        for slot in self._free():
            room = ENGINE_WIDTH - self.slots[slot].width
            high = min(integer, room // 2 if fraction else room)
            words[slot] = grown(self.slots[slot], high, min(fraction, room - high))
        return self.with_words(words)

    def _free(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.role not in self.pinned]


def _lengthened(word: Format, side: Side, bits: int) -> Format:
    return grown(word, bits, 0) if side == "integer" else grown(word, 0, bits)


def grown(word: Format, integer: int, fraction: int) -> Format:
    width = word.width + integer + fraction
    return Format(width, word.integer + integer, word.signed, word.rounding, word.overflow)
