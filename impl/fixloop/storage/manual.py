"""The manual's page of fields, made from the field tables."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fixloop.storage import fields
from fixloop.storage.fields import Field


def manual() -> str:
    loader = PackageLoader("fixloop.storage")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("log-fields.md.j2").render(
        common=fields.common_sections(),
        tables=[fields.table(kind) for kind in fields.kinds()],
        describe=_describe,
    )


def _describe(field: Field) -> str:
    """Put a field's type and range in a few words."""
    plain = field.type if isinstance(field.type, str) else " or ".join(field.type)
    words = [_range(field) or (f"`{field.section}`, below" if field.section else plain)]
    words += ["or null"] if field.nullable else []
    words += [f"a list by {field.list}"] if field.list else []
    words += [f"keyed by {field.map}"] if field.map else []
    return ", ".join(words)


def _range(field: Field) -> str | None:
    if field.enum:
        return " / ".join(f"`{choice}`" for choice in field.enum)
    if field.minimum is not None and field.maximum is not None:
        return f"{field.type} in [{field.minimum}, {field.maximum}]"
    if field.minimum is not None:
        return f"{field.type} ≥ {field.minimum}"
    return None if field.maximum is None else f"{field.type} ≤ {field.maximum}"
