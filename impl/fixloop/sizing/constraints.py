"""What the user has decided already: pinned formats, and the widths that words may have."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import Format, parse_format
from fixloop.sizing.design import Design, Slot, grown
from fixloop.studies.size_keys import OTHER_ROLES, SizeKeys


@dataclass(frozen=True)
class Constraints:
    pins: Mapping[str, Format] = field(default_factory=dict)
    widths: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """A role that is not listed may have any."""

    @staticmethod
    def of_keys(keys: SizeKeys, roles: Collection[str]) -> "Constraints":
        for key, named in (("pin", keys.pin), ("widths", keys.widths.keys() - {OTHER_ROLES})):
            if strays := sorted(set(named) - set(roles)):
                raise InputError(f"size.{key}: {unknown('role', strays[0], roles)}")
        pins = {role: parse_format(it) for role, it in keys.pin.items() if isinstance(it, str)}
        widths = dict.fromkeys(roles, keys.widths.get(OTHER_ROLES, ())) | keys.widths
        widths |= {role: (it,) for role, it in keys.pin.items() if isinstance(it, int)}
        limited = (role for role in roles if widths[role] and role not in pins)
        return Constraints(pins, {role: widths[role] for role in limited})

    def excesses(self, design: Design) -> dict[Slot, int]:
        """For each word that is too wide, by how many bits."""
        words = ((slot, it) for slot, it in design.words if slot.role in self.widths)
        over = {slot: it.width - max(self.widths[slot.role]) for slot, it in words}
        return {slot: bits for slot, bits in over.items() if bits > 0}

    def trimmed(self, guarded: Design, narrowest: Design) -> Design:
        """Without the guard bits that do not fit. Those of the fraction go first."""
        words = {}
        for slot, excess in self.excesses(guarded).items():
            word, least = guarded.slots[slot], narrowest.slots[slot]
            high = word.integer - least.integer
            low = min(excess, word.width - least.width - high)
            words[slot] = grown(word, -min(excess - low, high), -low)
        return guarded.with_words(words)

    def padded(self, design: Design) -> Design:
        """Each word at its next allowed width. Both ends share the spare bits."""
        return design.with_words(dict(self._padded_words(design))) if self.widths else design

    def _padded_words(self, design: Design) -> Iterator[tuple[Slot, Format]]:
        for slot, word in design.words:
            allowed = (it for it in self.widths.get(slot.role, ()) if it >= word.width)
            spare = min(allowed, default=word.width) - word.width
            yield slot, grown(word, spare // 2, spare - spare // 2)
