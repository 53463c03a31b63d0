"""The options that several subcommands take, so that each means the same everywhere."""

import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from fixloop.errors import InputError

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
workers_option = click.option("--workers", type=int, help="Runs at once.  [default: one a core]")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace the folder's results. Your own files stay."
)
study_options = together(
    click.option("--data", type=PATH, metavar="FILE", help="Replaces the study's data.file."),
    click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Replaces a setting."),
)


def out_option(default: str) -> Decorator:
    """`default` only tells the user where the command writes without the option."""
    return click.option(
        "--out", type=PATH, metavar="DIR", help=f"Folder to write.  [default: {default}]"
    )


def changes(
    pairs: Iterable[str], usage: str = "--set takes KEY=VALUE, such as drift.gain=2"
) -> dict[str, Any]:
    """The settings given with --set."""
    return dict(_setting(pair, usage) for pair in pairs)


def _setting(pair: str, usage: str) -> tuple[str, Any]:
    """The value is TOML, or else plain text."""
    key, equals, text = (part.strip() for part in pair.partition("="))
    if not (key and equals):
        raise InputError(f"{usage}, not {pair!r}")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text
