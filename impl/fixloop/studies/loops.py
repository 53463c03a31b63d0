"""Building the Loop of a study's run once for all the runs that share it."""

from functools import lru_cache
from typing import Any

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.learners.choice import Choice

NETWORK_KEYS = ("layers", "bias", "loss", "activation", "output_activation")
"""The settings that say what is learnt, and not how."""

_BY_TEXT = (str, dict, tuple, int, float, type(None))


class _ByText:
    """Lets a table of settings be the key of a cache. Other objects in it count by identity."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._key = repr([(key, _plain(value)) for key, value in settings.items()])

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByText) and self._key == other._key


def _plain(value: Any) -> Any:
    if isinstance(value, _BY_TEXT):
        return value
    return vars(value) if isinstance(value, Choice) else [id(value)]


def loop_of(settings: dict[str, Any], *, or_batch_of_1: bool = False) -> Loop:
    """A user's datapath must come as a `Datapath`, which each study reads anew."""
    return _loop(_ByText(dict(settings)), or_batch_of_1)


@lru_cache(maxsize=1024)
def _loop(given: _ByText, or_batch_of_1: bool) -> Loop:
    try:
        return Loop.build(**given.settings)
    except InputError:
        if not or_batch_of_1:
            raise
    return Loop.build(**given.settings | {"batch": 1})
