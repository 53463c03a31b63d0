"""Self-contained HTML pages, all on one base. Whatever goes into them is escaped."""

from functools import cache
from math import isfinite
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(package: str, template: str, *, title: str, **context: Any) -> str:
    """Fill `template`, from the `templates` folder of `package`."""
    return _environment(package).get_template(template).render(title=title, **context)


def as_figure(value: Any) -> Any:
    """Show a float to three significant digits, and a missing or non-finite one as a dash."""
    if value is None or (isinstance(value, float) and not isfinite(value)):
        return "–"
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else value


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("fixloop.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = as_figure
    return environment
