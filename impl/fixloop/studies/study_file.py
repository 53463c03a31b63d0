"""A study's file: reading it, and its keys that are not settings of the runs."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from fixloop.errors import InputError
from fixloop.settings import Settings
from fixloop.studies.axes import MAX_RUNS
from fixloop.studies.size_keys import SizeKeys

VERSION = 1
BUILT_IN = {"builtin": "*", "exp001": "exp001-*", "exp002": "exp002-*"}
"""The names that stand for the built-in study, and the runs of it that each keeps."""
MAX_FILE_BYTES = 16 << 20


def _seeds(given: Any) -> Any:
    """A count n stands for the seeds 1 to n."""
    if isinstance(given, int) and given > MAX_RUNS:
        raise InputError(f"{given:,} is over the limit of {MAX_RUNS:,} runs; use fewer")
    if isinstance(given, int) and given < 1:
        raise InputError(f"a number is a count of seeds; for the seed {given}, write [{given}]")
    return range(1, given + 1) if isinstance(given, int) else given


class Heading(Settings):
    """The keys of a study file that are not settings of its runs."""

    version: int = VERSION
    name: str = "study"
    seeds: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**63)], ...],
        Field(min_length=1),
        BeforeValidator(_seeds),
    ] = (1,)
    keep: Literal["auto", "logs", "summaries"] = "auto"
    sweep: dict[str, Any] = Field(default_factory=dict)
    skip: tuple[dict[str, Any], ...] = ()
    size: SizeKeys = Field(default_factory=SizeKeys)


class StudyFile(NamedTuple):
    """A study as it was given, not yet checked. `Study` describes the fields."""

    source: str
    given: dict[str, Any]
    folder: Path
    patterns: tuple[str, ...] = ()


def is_built_in(source: str) -> bool:
    """A file of that name wins over a built-in study."""
    return source in BUILT_IN and not Path(source).is_file()


def read_study_file(source: str) -> StudyFile:
    path = Path(source)
    if is_built_in(source):
        text = (files("fixloop.studies") / "builtin.toml").read_text("utf-8")
        return StudyFile(source, tomllib.loads(text), Path.cwd(), (BUILT_IN[source],))
    return StudyFile(source, {"name": path.stem, **_read_toml(source)}, path.absolute().parent)


def _read_toml(source: str) -> dict[str, Any]:
    try:
        with Path(source).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{source}: is over the limit of {MAX_FILE_BYTES >> 20} MB")
        text = content.decode("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        names = ", ".join(BUILT_IN)
        raise InputError(
            f"{source}: {error.strerror}; give a study file or one of {names}"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{source}: is not valid TOML: {_with_its_line(str(error), text)}"
        ) from None


def _with_its_line(error: str, text: str) -> str:
    """tomllib gives the place only in its message. What is open at the end may begin anywhere."""
    if not (place := re.search(r"\(at line (\d+), column \d+\)$", error)):
        last = text.rstrip().rpartition("\n")[2]
        return f"{error}; the last line is {last.strip()[:80]!r}"
    line = text.split("\n")[int(place[1]) - 1]
    twice = error.startswith(("Cannot overwrite", "Cannot declare"))
    return f"{error}: {line.strip()[:80]!r}{'; that key is already set above' * twice}"
