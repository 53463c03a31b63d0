from pathlib import Path

import jsonschema
import pytest

from fixloop.storage import fields
from fixloop.storage.generate import generated, schemas_of
from fixloop.storage.schemas import schema, versions

ROOT = Path(__file__).parents[2]


def test_schemas_and_manual_are_current():
    stale = [
        path
        for path, content in generated(fields.kinds()).items()
        if not (ROOT / path).exists() or (ROOT / path).read_bytes() != content
    ]
    assert not stale, "run: python -m fixloop.storage.generate"


@pytest.mark.parametrize("kind", fields.kinds())
def test_each_schema_is_well_formed(kind):
    for part in schemas_of(fields.table(kind)):
        jsonschema.Draft202012Validator.check_schema(schema(kind, part))


def test_no_version_is_ever_dropped():
    newest = {kind: fields.table(kind).version for kind in fields.kinds()}
    assert versions() == {kind: list(range(1, last + 1)) for kind, last in newest.items()}
