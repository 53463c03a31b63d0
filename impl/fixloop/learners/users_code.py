"""Finding the line of a user's datapath that a tensor or a mistake comes from."""

import runpy
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from fixloop.errors import InputError, unknown
from fixloop.program.tensor import UNREADABLE, Tensor
from fixloop.program.tracing import Tracer

_LIBRARIES = (
    str(Path(__file__).parent.parent),
    str(Path(runpy.__file__).parent),
    sysconfig.get_path("purelib"),
    "<frozen",
)


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
    """`frames` run from the innermost outward."""
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    return next((place for place in places if not place[0].startswith(_LIBRARIES)), None)


def current_line() -> str:
    """Without its folder, as it is stored with results."""
    place = _innermost(traceback.walk_stack(None))
    return f"{Path(place[0]).name}:{place[1]}" if place else "the datapath"


@contextmanager
def pointing_at_users_line(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one line that says where."""
    try:
        yield
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}: " if error.lineno else ""
        raise InputError(f"{what}: {where}{error.msg}") from None
    except (Exception, SystemExit) as error:
        place = _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))
        where = f"{place[0]}, line {place[1]}: " if place else ""
        raise InputError(f"{what}: {where}{' '.join(_cause(error).split())}") from None


def _cause(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, AttributeError) and isinstance(error.obj, Tracer | Tensor):
        return unknown("operation", error.name, (it for it in dir(error.obj) if it[0] != "_"))
    if isinstance(error, TypeError) and "does not support ufuncs" in str(error):
        return UNREADABLE
    return f"{type(error).__name__}: {error}"
