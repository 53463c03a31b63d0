"""Self-contained HTML pages, all on one base. Whatever goes into them is escaped."""

from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from fixloop.storage.files import write_file

REPORT = "report.html"
"""The page in a folder of results."""


def write_page(
    path: Path, package: str, template: str = REPORT, *, title: str, **context: Any
) -> None:
    """Fill `template`.j2, from the `templates` folder of `package`."""
    write_file(path, load_template(package, template).render(title=title, **context))


def load_template(package: str, template: str = REPORT) -> Template:
    return _environment(package).get_template(f"{template}.j2")


def as_figure(value: Any) -> Any:
    """Show a float to three significant digits, and a missing or non-finite one as a dash."""
    if value is None or (isinstance(value, float) and not isfinite(value)):
        return "–"
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else value


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("fixloop.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = as_figure
    return environment
