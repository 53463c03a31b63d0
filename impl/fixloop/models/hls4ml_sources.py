"""The C++ that hls4ml writes for Vivado and Vitis: its layer calls, types and weights."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format, parse_format
from fixloop.models.model import MAX_BYTES, numbers_of
from fixloop.readers.text import decoded

MAX_SOURCE_BYTES = 1 << 20
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_SIMULATION_ONLY = re.compile(r"#ifndef __SYNTHESIS__.*?(?:#endif|\Z)", re.DOTALL)
_CALL = re.compile(r"nnet::(\w+) ?<([^()]*)> ?\(([^()]*)\)")
_ALIAS = re.compile(r"auto ?& ?(\w+) ?= ?(\w+)")
_DECLARATION = re.compile(r'[\w:<>]+ \w+ ?(\[[^\[\]]*\]|\("\w+"\))')


class Call(NamedTuple):
    """nnet::function<types…, config>(source, arguments…)"""

    function: str
    types: list[str]
    config: dict[str, str]
    source: str
    arguments: list[str]

    @property
    def result(self) -> str:
        return self.arguments[1 if self.function == "leaky_relu" else 0]


class Project:
    def __init__(self, path: Path) -> None:
        self._folder = _firmware_folder(path)
        statements = self._source("defines.h").split(";")
        self._types = dict(filter(None, map(_typedef, statements)))
        structs = re.split(r"\bstruct ", self._source("parameters.h"))[1:]
        self._configs = {it.partition(" ")[0]: _members(it) for it in structs}
        head, _, self._body = self._source(self._top_file()).partition("(")[2].partition("{")
        self.ports = set(re.findall(r"(\w+) ?[\[,)]", head))
        """The parameters of the top function."""

    def calls(self) -> Iterator[Call]:
        """The layers of the top function. A reshape is only another name for its source."""
        aliases: dict[str, str] = {}
        for statement in (it.strip("{} ") for it in self._body.split(";")):
            if alias := _ALIAS.fullmatch(statement):
                aliases[alias[1]] = aliases.get(alias[2], alias[2])
            elif call := _CALL.fullmatch(statement):
                *types, config = map(str.strip, call[2].split(","))
                source, *arguments = map(str.strip, call[3].split(","))
                members = self._configs.get(config, {})
                yield Call(call[1], types, members, aliases.get(source, source), arguments)
            elif statement and not _DECLARATION.fullmatch(statement):
                raise InputError(f"{self._top_file()}: {statement!r:.80} is not supported")

    def format(self, name: str) -> Format:
        """As C++ reads a type, so that `float` is binary32."""
        return parse_format(f"typedef {self._types.get(name, name)} it;")

    def values(self, name: str, count: int) -> Floats:
        """The C simulation reads the .txt file. A project may have only the header."""
        file = self._folder / "weights" / f"{name}.txt"
        if file.exists():
            text = _text(file, MAX_BYTES)
        else:
            file = file.with_suffix(".h")
            text = _text(file, MAX_BYTES).partition("= {")[2].partition("}")[0]
        if (found := text.count(",") + bool(text.strip())) != count:
            raise InputError(f"{file.name}: has {found:,} values, but its layer needs {count:,}")
        try:
            values = np.array(text.split(","), dtype=float)
        except ValueError as error:
            raise InputError(f"{file.name}: {error!s:.80}") from None
        return numbers_of(file.name, values)

    def _top_file(self) -> str:
        names = sorted(it.name for it in self._folder.glob("[!.]*.cpp"))
        tops = [it for it in names if '"parameters.h"' in _text(self._folder / it)]
        if len(tops) != 1:
            raise InputError(f"firmware has {len(tops)} .cpp files with a network in them, not one")
        return tops[0]

    def _source(self, name: str) -> str:
        """On one line, without comments and directives."""
        text = _SIMULATION_ONLY.sub("", _COMMENT.sub("", _text(self._folder / name)))
        lines = (line for line in text.split("\n") if not line.lstrip().startswith("#"))
        return " ".join(" ".join(lines).split())


def _typedef(statement: str) -> tuple[str, str] | None:
    meaning, _, name = statement.partition("typedef ")[2].strip().rpartition(" ")
    return (name, meaning) if meaning else None


def _members(struct: str) -> dict[str, str]:
    members = {}
    for statement in struct.split(";"):
        left, equals, right = statement.partition(" = ")
        if typedef := _typedef(statement):
            members[typedef[0]] = typedef[1]
        elif equals:
            members[left.rpartition(" ")[2]] = right.strip().removeprefix("nnet::")
    return members


def _firmware_folder(path: Path) -> Path:
    for project in [path] if path.is_dir() else _projects_of(path):
        for folder in (project / "firmware", project):
            if (folder / "parameters.h").is_file():
                return folder
    raise InputError(
        "leads to no hls4ml project with firmware/parameters.h; write the project first, with "
        "hls_model.write() or `hls4ml convert`, for the Vivado or Vitis back end"
    )


def _projects_of(config: Path) -> list[Path]:
    """hls4ml keeps hls4ml_config.yml in the project. Any other config names it in OutputDir."""
    try:
        # BaseLoader builds only text, lists and tables, whatever tags the file has.
        keys = yaml.load(_text(config), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"is not valid YAML: {' '.join(str(error).split()):.160}") from None
    if not isinstance(keys, dict) or not isinstance(keys.get("OutputDir"), str):
        raise InputError("is no hls4ml config: it has no OutputDir")
    beside = [config.parent] if config.stem == "hls4ml_config" else []
    return [*beside, config.parent / keys["OutputDir"]]


def _text(path: Path, limit: int = MAX_SOURCE_BYTES) -> str:
    if not path.is_file():
        raise InputError(f"{path.parent.name}/{path.name}: no such file")
    if path.stat().st_size > limit:
        raise InputError(f"{path.name}: is over the limit of {limit >> 20} MB")
    with path.open("rb") as file, decoded(file, "replace") as text:
        return text.read()
