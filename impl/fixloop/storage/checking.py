"""Holding one stored result to its schema. Both loading and validating read through here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import jsonschema_rs
import orjson

from fixloop.errors import unknown
from fixloop.storage.schemas import Schema, narrowed, schema, versions, with_lengths

Row = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    field: str | None
    cause: str

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else None
        return ": ".join(filter(None, (self.file, line, self.field, self.cause)))


def checked_run(path: Path) -> Row | list[Problem]:
    """The content of a run.json, or else what is wrong with it."""
    run = _parsed(path.read_text(encoding="utf-8-sig", errors="replace"), path, None)
    if isinstance(run, Problem):
        return [run]
    if problem := _header_problem(run, path):
        return [problem]
    header = run["kind"], "run", run["schema_version"]
    problems = _violations(_validator(*header), run, path, None)
    if not problems and run.get("log"):
        problems = _violations(_validator(*header, orjson.dumps(run["log"])), run, path, None)
    return problems or run


def checked_rows(path: Path, run: Row) -> Iterator[Row | Problem]:
    """Yield each sound row of the steps.jsonl that `run` declares, and each problem with it."""
    if not path.is_file():
        yield Problem(str(path), None, None, "is missing, but its run declares a log")
        return
    validator = _validator(run["kind"], "steps", run["schema_version"], orjson.dumps(run["log"]))
    rows, last_step = 0, -1
    for number, line in _lines(path):
        rows += 1
        row = _parsed(line, path, number)
        if isinstance(row, Problem):
            yield row
        elif not validator.is_valid(row):
            yield from _violations(validator, row, path, number)
        elif "step" in row and row["step"] <= last_step:
            yield Problem(str(path), number, "step", f"{row['step']} follows {last_step}")
        else:
            last_step = row.get("step", last_step)
            yield row
    if rows != (declared := run["log"]["rows"]):
        state = "is cut short" if rows < declared else "is too long"
        cause = f"{state}: it has {rows} rows, and its run declares {declared}"
        yield Problem(str(path), None, None, cause)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())


def _parsed(text: str, path: Path, line: int | None) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        # The last key before the fault is the field it lies in.
        before, colon, _ = text[: error.pos].rpartition('":')
        field = before.rpartition('"')[2] if colon else None
        rest = text[error.pos :].strip()
        found = rest[:9].partition(",")[0] or ","
        cause = f"not strict JSON at {found!r}" if rest else "is cut short"
        return Problem(str(path), line or error.lineno, field, cause)


def _header_problem(run: Any, path: Path) -> Problem | None:
    for field in ("kind", "schema_version"):
        if not isinstance(run, dict) or field not in run:
            return Problem(str(path), None, field, "is missing; is this a fixloop result?")
    kind, version = run["kind"], run["schema_version"]
    if not isinstance(kind, str) or kind not in versions():
        return Problem(str(path), None, "kind", unknown("kind", kind, versions()))
    if type(version) is not int or version not in versions()[kind]:
        known = ", ".join(map(str, versions()[kind]))
        cause = f"is {version!r:.40}, but this release of fixloop reads {known}"
        return Problem(str(path), None, "schema_version", cause)
    return None


@lru_cache(maxsize=64)
def _validator(kind: str, part: str, version: int, log: bytes | None = None) -> Any:
    """Compile a schema, held to the run's `log` entry if that is given (as JSON, to be a key)."""
    chosen: Schema = schema(kind, part, version)
    if log and part == "steps":
        chosen = narrowed(chosen, orjson.loads(log))
    elif log:
        chosen = with_lengths(chosen, orjson.loads(log)["lengths"])
    return jsonschema_rs.Draft202012Validator(chosen)


def _violations(validator: Any, value: Any, path: Path, line: int | None) -> list[Problem]:
    return [Problem(str(path), line, *_explain(error)) for error in validator.iter_errors(value)]


def _explain(error: Any) -> tuple[str | None, str]:
    """Name the field at fault, and the cause."""
    kinds = jsonschema_rs.ValidationErrorKind
    keys = list(error.instance_path)
    if isinstance(error.kind, kinds.Required):
        keys, cause = [*keys, error.kind.property], "is missing"
    elif isinstance(error.kind, kinds.AdditionalProperties):
        keys, cause = [*keys, error.kind.unexpected[0]], "is not a field of this result"
    elif isinstance(error.kind, kinds.MinItems | kinds.MaxItems):
        cause = f"has {len(error.instance)} values, not {error.kind.limit}"
    else:
        cause = error.message if len(error.message) < 160 else f"…{error.message[-160:]}"
    return ".".join(map(str, keys)) or None, cause
