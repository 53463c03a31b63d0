"""The `[size]` table of a study, which only `fixloop size` reads."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fixloop.errors import InputError
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format, parse_format
from fixloop.settings import Settings

OTHER_ROLES = "default"


def _width(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, int) or not 1 <= given <= ENGINE_WIDTH:
        raise InputError(f"a width is a whole number from 1 to {ENGINE_WIDTH}, not {given!r:.60}")
    return given


def _pin(given: Any) -> int | str:
    if not isinstance(given, str | Format):
        return _width(given)
    word = parse_format(given)
    if word.is_float:
        raise InputError(f"a pin is a width or a fixed-point format, not {word}")
    _width(word.width)
    return str(word)


def _widths(given: Any) -> tuple[int, ...]:
    if not isinstance(given, list | tuple | range) or not given:
        raise InputError(f"expected a list of widths, such as [8, 16], not {given!r:.60}")
    return tuple(map(_width, given))


def _by_role(given: Any) -> Any:
    return given if isinstance(given, Mapping) else {OTHER_ROLES: given}


class SizeKeys(Settings):
    pin: dict[str, Annotated[int | str, BeforeValidator(_pin)]] = Field(default_factory=dict)
    """A role's whole format, or only its width."""
    widths: Annotated[
        dict[str, Annotated[tuple[int, ...], BeforeValidator(_widths)]], BeforeValidator(_by_role)
    ] = Field(default_factory=dict)

    def updated(self, pin: Any, widths: Any) -> "SizeKeys":
        """With these keys in place of its own, role by role. None changes nothing."""
        given = {key: it for key, it in (("pin", pin), ("widths", widths)) if it is not None}
        new = SizeKeys.parse(given)
        kept = {role: it for role, it in self.pin.items() if role not in new.widths}
        return self.model_copy(update={"pin": kept | new.pin, "widths": self.widths | new.widths})
