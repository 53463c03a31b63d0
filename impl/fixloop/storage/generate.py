"""Make the JSON Schemas and the manual's page of fields from the field tables.

In a checkout: `python -m fixloop.storage.generate [KIND ...]`.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fixloop.storage import fields
from fixloop.storage.fields import Field, FieldTable, Section
from fixloop.storage.files import to_json, write_file
from fixloop.storage.manual import manual
from fixloop.storage.schemas import STEPS_FILE, Schema, schema_name

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_ANY_NAME = "_NAME"


def generated(kinds: Iterable[str]) -> dict[str, bytes]:
    """The content of each generated file, by its path in the checkout."""
    content = {}
    for table in map(fields.table, kinds):
        for part, schema in schemas_of(table).items():
            name = schema_name(table.kind, part, table.version)
            content[f"spec/fixloop_spec/schemas/{name}"] = to_json(schema, indent=True)
    return {**content, "docs/log-fields.md": manual().encode()}


def schemas_of(table: FieldTable) -> dict[str, Schema]:
    common = fields.common_sections()
    has_log = "steps" in table.sections
    header = {name: field for name, field in common["run"].items() if has_log or name != "log"}
    sections = common | table.sections | {"run": header | table.sections["run"]}
    run = _document(table, table.file, "run", sections)
    run["properties"]["kind"]["const"] = table.kind
    run["properties"]["schema_version"]["const"] = table.version
    if not has_log:
        return {"run": run}
    return {"run": run, "steps": _document(table, STEPS_FILE, "steps", sections)}


def _document(table: FieldTable, file: str, section: str, sections: dict[str, Section]) -> Schema:
    title = f"{table.title}: {file}, version {table.version}"
    return {"$schema": _DIALECT, "title": title, "x-file": file, **_object(section, sections)}


def _object(section: str, sections: dict[str, Section]) -> Schema:
    families = {name: it for name, it in sections[section].items() if name.endswith(_ANY_NAME)}
    members = {name: it for name, it in sections[section].items() if name not in families}
    patterns = {
        f"^{name.removesuffix(_ANY_NAME)}_.+$": _field(field, sections)
        for name, field in families.items()
    }
    schema = {
        "type": "object",
        "additionalProperties": False,
        "properties": {name: _field(field, sections) for name, field in members.items()},
        "patternProperties": patterns or None,
        "required": [name for name, field in members.items() if field.level is None],
        "dependentRequired": _together(members) or None,
    }
    return _given(schema)


def _together(members: Section) -> dict[str, list[str]]:
    """Each field of a level requires the next, in a ring: so any one requires them all."""
    requires: dict[str, list[str]] = {}
    for level in dict.fromkeys(field.level for field in members.values() if field.level):
        ring = [name for name, field in members.items() if field.level == level]
        requires |= {name: [after] for name, after in zip(ring, ring[1:] + ring[:1], strict=True)}
    return {name: others for name, others in requires.items() if others != [name]}


def _field(field: Field, sections: dict[str, Section]) -> Schema:
    schema = _value(field, sections)
    if field.list:
        schema = {"type": "array", "x-list": field.list, "items": schema}
    if field.map:
        schema = {"type": "object", "additionalProperties": schema}
    return _given({"description": field.meaning, "x-level": field.level, **schema})


def _value(field: Field, sections: dict[str, Section]) -> Schema:
    schema = _object(field.section, sections) if field.section else {}
    if field.open:
        schema["additionalProperties"] = True
    schema["type"] = field.json_types if len(field.json_types) > 1 else field.json_types[0]
    enum = field.enum and [*field.enum, *([None] if field.nullable else [])]
    return _given({**schema, "minimum": field.minimum, "maximum": field.maximum, "enum": enum})


def _given(schema: dict[str, Any]) -> Schema:
    return {keyword: value for keyword, value in schema.items() if value is not None}


if __name__ == "__main__":
    for path, content in generated(sys.argv[1:] or fields.kinds()).items():
        write_file(Path(__file__).parents[3] / path, content)
