"""Reads a stored run by records.md alone."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import jsonschema_rs
import numpy as np
import orjson


def schema_of(kind: str, part: str, version: int) -> dict:
    name = f"{kind}-{part}-{version}.schema.json"
    return orjson.loads((files("fixloop_spec") / "schemas" / name).read_bytes())


@cache
def _validator(kind: str, part: str, version: int):
    return jsonschema_rs.validator_for(schema_of(kind, part, version))


def read_stored_run(folder: Path) -> tuple[dict, dict[str, np.ndarray]]:
    """run.json, and the log as an array for each field. Anything off its schema raises."""
    run = orjson.loads((folder / "run.json").read_bytes())
    _validator(run["kind"], "run", run["schema_version"]).validate(run)
    rows = list(map(orjson.loads, (folder / "steps.jsonl").read_bytes().splitlines()))
    for row in rows:
        _validator(run["kind"], "steps", run["schema_version"]).validate(row)
    return run, {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}
