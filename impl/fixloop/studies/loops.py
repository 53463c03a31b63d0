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
    """Lets a table of settings be the key of a cache. Other objects count by identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        plain = vars(value) if isinstance(value, Choice) else value
        self._key = repr(plain) if isinstance(plain, _BY_TEXT) else id(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByText) and self._key == other._key


def loop_of(settings: dict[str, Any], *, or_batch_of_1: bool = False) -> Loop:
    """A user's datapath must come as a `Datapath`, which each study reads anew."""
    return _loop(or_batch_of_1, **{key: _ByText(value) for key, value in settings.items()})


@lru_cache(maxsize=1024)
def _loop(or_batch_of_1: bool, **settings: _ByText) -> Loop:
    given = {key: it.value for key, it in settings.items()}
    try:
        return Loop.build(**given)
    except InputError:
        if not or_batch_of_1:
            raise
    return Loop.build(**given | {"batch": 1})
