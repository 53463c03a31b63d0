"""Field tables: the one description of a kind of result, in `fixloop_spec/fields/KIND.toml`."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

_TABLES = files("fixloop_spec") / "fields"
_COMMON = "common"
_PLAIN_TYPES = ("number", "integer", "string", "boolean", "object", "array", "scalar")


@dataclass(frozen=True)
class Field:
    meaning: str
    type: str | Sequence[str]
    """A JSON type, several of them, "scalar", or the name of another section of the table."""
    minimum: float | None = None
    maximum: float | None = None
    enum: tuple[Any, ...] | None = None
    nullable: bool = False
    list: str | None = None
    """The field is a list, with an item for each of these."""
    map: str | None = None
    """The field is an object, with a key for each of these."""
    level: str | None = None
    """The field is optional. Those of one level are all present or all absent."""
    open: bool = False
    """The field's section may have further keys."""

    @property
    def section(self) -> str | None:
        """The section that describes this field's value, if one does."""
        return self.type if isinstance(self.type, str) and self.type not in _PLAIN_TYPES else None

    @property
    def json_types(self) -> tuple[str, ...]:
        if self.type == "scalar":
            return ("number", "string", "boolean", "null")
        own = (self.type,) if isinstance(self.type, str) else tuple(self.type)
        return (*(("object",) if self.section else own), *(("null",) if self.nullable else ()))


Section = dict[str, Field]


@dataclass(frozen=True)
class FieldTable:
    kind: str
    title: str
    version: int
    file: str
    """The file that section `run` describes. Section `steps` describes a line of steps.jsonl."""
    sections: dict[str, Section]


def kinds() -> list[str]:
    names = (entry.name for entry in _TABLES.iterdir())
    return sorted(
        {name.removesuffix(".toml") for name in names if name.endswith(".toml")} - {_COMMON}
    )


def common_sections() -> dict[str, Section]:
    """The fields that every kind of result carries."""
    return _sections(_read(_COMMON))


def table(kind: str) -> FieldTable:
    given = _read(kind)
    title, version = given.pop("title"), given.pop("version")
    return FieldTable(kind, title, version, given.pop("file", "run.json"), _sections(given))


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_TABLES / f"{name}.toml").read_text(encoding="utf-8"))


def _sections(given: dict[str, Any]) -> dict[str, Section]:
    return {
        section: {name: Field(**field) for name, field in fields.items()}
        for section, fields in given.items()
    }
