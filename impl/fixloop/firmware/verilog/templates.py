"""The Verilog templates, and the filters that they use."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined

from fixloop.firmware.verilog.signals import Signal, declared, literal


def _declarations(signals: Iterable[Signal], indent: int) -> str:
    """Whole lines, with one declaration for each type."""
    names = defaultdict(list)
    for signal in signals:
        names[declared(signal)].append(signal.wire)
    lines = (f"{' ' * indent}reg {type} {', '.join(its)};" for type, its in names.items())
    deeper = " " * (indent + 4)
    wrapper = textwrap.TextWrapper(100, subsequent_indent=deeper, break_long_words=False)
    return "".join(f"{wrapper.fill(line)}\n" for line in lines)


def _comment(text: str) -> str:
    """On one line and in ASCII, so that no part of a user's text becomes code."""
    return json.dumps(text)[1:-1]


TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(
    declared=declared, literal=literal, declarations=_declarations, comment=_comment
)
