"""The committed JSON Schemas. Results are written and read by these, never by the field tables,
so that a table can move on while the results of its earlier versions still open."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import orjson

Schema = dict[str, Any]
STEPS_FILE = "steps.jsonl"

_SCHEMAS = files("fixloop_spec") / "schemas"


def schema_name(kind: str, part: str, version: int) -> str:
    return f"{kind}-{part}-{version}.schema.json"


@cache
def versions() -> dict[str, list[int]]:
    """Every kind of result, with the schema versions that this release reads, in rising order."""
    found = defaultdict(list)
    for entry in _SCHEMAS.iterdir():
        if match := re.fullmatch(r"(.+)-run-(\d+)\.schema\.json", entry.name):
            found[match[1]].append(int(match[2]))
    return {kind: sorted(found[kind]) for kind in sorted(found)}


@cache
def schema(kind: str, part: str, version: int | None = None) -> Schema:
    """The schema of part "run" or "steps"; the newest one unless `version` is given."""
    name = schema_name(kind, part, version or versions()[kind][-1])
    loaded: Schema = orjson.loads((_SCHEMAS / name).read_bytes())
    return loaded


def file_name(kind: str) -> str:
    return str(schema(kind, "run")["x-file"])


def has_log(kind: str) -> bool:
    return "log" in schema(kind, "run")["properties"]


def fields_of(general: Schema, names: Iterable[str]) -> dict[str, Schema]:
    """A step schema's fixed fields, and those of `names` that fit one of its patterns."""
    patterns = general.get("patternProperties", {})
    named = {name: it for name in names for form, it in patterns.items() if re.match(form, name)}
    return {**general["properties"], **named}


def narrowed(general: Schema, log: dict[str, Any]) -> Schema:
    """Hold a step schema to what the run's `log` entry declares: its fields and list lengths."""
    fields = fields_of(general, log.get("named", ()))
    # A list whose length the run does not declare must be empty.
    lists = (field["x-list"] for field in fields.values() if "x-list" in field)
    lengths = dict.fromkeys(lists, 0) | log["lengths"]
    properties = {
        name: with_lengths(field, lengths)
        for name, field in fields.items()
        if field.get("x-level") in (None, *log["levels"])
    }
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": properties, "required": list(properties)}


def with_lengths(part: Any, lengths: dict[str, int]) -> Any:
    """Copy a schema, fixing the length of each list that has an item for each of something."""
    if not isinstance(part, dict):
        return part
    copy = {key: with_lengths(value, lengths) for key, value in part.items()}
    if part.get("x-list") in lengths:
        copy["minItems"] = copy["maxItems"] = lengths[part["x-list"]]
    return copy
