"""A design: so many integer and fraction bits for each role."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.sizing.roles import wide_words

Side = Literal["integer", "fraction"]
SIDES: tuple[Side, ...] = ("integer", "fraction")


class End(NamedTuple):
    """One end of one role's word, where bits can be added or taken."""

    role: str
    side: Side


@dataclass(frozen=True)
class Design:
    words: tuple[tuple[str, Format], ...]

    @classmethod
    def wide(cls, loop: Loop, rounding: str, overflow: str) -> Self:
        """The `wide` preset's words for the loop's roles, in these modes."""
        words = wide_words(loop)
        if not words:
            raise InputError("the datapath spells out all its formats, which leaves none to size")
        modes: dict[str, Any] = {"rounding": rounding, "overflow": overflow}
        return cls(tuple((role, replace(word, **modes)) for role, word in words.items()))

    @property
    def formats(self) -> dict[str, Format]:
        return dict(self.words)

    @property
    def precision(self) -> dict[str, str]:
        """The design as a study's `precision` table."""
        return {role: str(word) for role, word in self.words}

    @property
    def bits(self) -> int:
        return sum(word.width for _, word in self.words)

    def ends(self) -> Iterator[End]:
        """Integer ends come first: a bit that is never reached costs no accuracy."""
        return (End(role, side) for side in SIDES for role, _ in self.words)

    def length(self, end: End) -> int:
        """The bits on that side of the binary point. It is negative if the word stops short."""
        word = self.formats[end.role]
        return word.integer if end.side == "integer" else word.width - word.integer

    def narrowed(self, end: End, bits: int = 1) -> Self | None:
        """The design with `bits` fewer at one end, or None if there is no such word."""
        word = self.formats[end.role]
        if not 1 <= word.width - bits <= ENGINE_WIDTH:
            return None
        changed = _grown(word, -bits, 0) if end.side == "integer" else _grown(word, 0, -bits)
        return replace(self, words=tuple((self.formats | {end.role: changed}).items()))

    def at_least(self, lengths: Mapping[End, int]) -> Self:
        """Add bits to the ends that are shorter than this, as far as the engine allows."""
        words = self.formats
        for end, length in lengths.items():
            word = words[end.role]
            bits = min(max(length - self.length(end), 0), ENGINE_WIDTH - word.width)
            words[end.role] = (
                _grown(word, bits, 0) if end.side == "integer" else _grown(word, 0, bits)
            )
        return replace(self, words=tuple(words.items()))

    def widened(self, integer: int, fraction: int) -> Self:
        """Add bits to every word, as far as the engine's widest word allows."""
        words = []
        for role, word in self.words:
            room = ENGINE_WIDTH - word.width
            high = min(integer, room // 2 if fraction else room)
            words.append((role, _grown(word, high, min(fraction, room - high))))
        return replace(self, words=tuple(words))


def _grown(word: Format, integer: int, fraction: int) -> Format:
    return replace(word, width=word.width + integer + fraction, integer=word.integer + integer)
