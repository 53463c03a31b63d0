"""Reads fixloop's own trace format, which docs/verify.md defines."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError, unknown
from fixloop.firmware.datapath_changes import datapaths_with
from fixloop.firmware.stand_ins import ALPHA, source_of
from fixloop.firmware.trace import (
    MAX_VALUES,
    Entry,
    Notation,
    Series,
    Steps,
    Trace,
    open_text,
    places,
    printing_error,
)
from fixloop.program.program import Place

MARKER = "fixloop-trace"
VERSION = "1"
MAX_BYTES = 2_000_000_000

_SEPARATORS = str.maketrans(',;"', "   ")
_COMMENTED_HEADER = re.compile(rf"\s*#\s*({MARKER}|steps|tensors)\s", re.IGNORECASE)
_HEX_WORD = re.compile("(0x)?[0-9a-f]+")
_READERS: dict[str, tuple[Callable[[str], float], str]] = {
    "codes": (int, "an integer code"),
    "hex": (lambda word: int(word, 16), "a hexadecimal word"),
    "real": (float, "a number"),
}


class _Lines(Iterator[list[str]]):
    """The words of each line that has any, in lower case and without comments."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.number = 0
        self._lines = iter(lines)
        self._commented: dict[str, int] = {}  # where each header line was seen in a comment

    def __next__(self) -> list[str]:
        for line in self._lines:
            self.number += 1
            if words := line.partition("#")[0].lower().translate(_SEPARATORS).split():
                return words
            if match := _COMMENTED_HEADER.match(line):
                self._commented[match[1].lower()] = self.number
        raise StopIteration

    def commented_out(self, key: str) -> str:
        """An ending for the message that the header line `key` is missing."""
        if key not in self._commented:
            return ""
        return (
            f"; '{key}' on line {self._commented[key]} is commented out by '#', as in a ModelSim "
            "transcript: remove that prefix, or write the trace to a file with $fwrite"
        )


@dataclass
class _Header:
    loop: Loop
    run_steps: int
    export: str | None = None
    notation: Notation = "codes"
    digits: int | None = None
    steps: list[range] = field(default_factory=list)
    tensors: list[Place] = field(default_factory=list)

    @property
    def known(self) -> list[Place]:
        return list(dict.fromkeys([*places(self.loop), ALPHA]))

    def declare(self, key: str, words: list[str]) -> None:
        readers = {
            "export": self._declare_export,
            "values": self._declare_values,
            "digits": self._declare_digits,
            "steps": self._declare_steps,
            "tensors": self._declare_tensors,
        }
        if key not in readers:
            raise InputError(unknown("header line", key[:40], readers))
        readers[key](words)

    def _declare_export(self, words: list[str]) -> None:
        if len(words) != 1:
            raise InputError("'export' takes one word, the digest in export.json")
        if self.export not in (None, words[0]):
            raise InputError(
                f"the trace is of another export ({words[0]:.40}, and this one is {self.export}); "
                "rebuild and run the bench"
            )

    def _declare_values(self, words: list[str]) -> None:
        if (notation := " ".join(words)) not in _READERS:
            raise InputError(unknown("notation", notation[:40], _READERS))
        self.notation = cast(Notation, notation)

    def _declare_digits(self, words: list[str]) -> None:
        if len(words) != 1 or not 1 <= _count(words[0]) <= 17:
            raise InputError("'digits' takes one number from 1 to 17")
        self.digits = _count(words[0])

    def _declare_steps(self, words: list[str]) -> None:
        numbers = [_count(word) for word in words]
        if len(numbers) not in (2, 3) or numbers[0] > numbers[1] or 0 in numbers[2:]:
            raise InputError("expected 'steps FIRST LAST' or 'steps FIRST LAST EVERY'")
        steps = range(numbers[0], numbers[1] + 1, *numbers[2:])
        if self.steps and steps[0] <= self.steps[-1][-1]:
            raise InputError("these steps must come after those declared above")
        if steps[-1] >= self.run_steps:
            raise InputError(
                f"declares step {steps[-1]}, but the run has steps 0 to {self.run_steps - 1}"
            )
        self.steps.append(steps)

    def _declare_tensors(self, words: list[str]) -> None:
        known = {str(place).lower(): place for place in self.known}
        for word in words:
            if layered := [name for name in known if name.startswith(f"{word}.")]:
                raise InputError(f"the tensor {word!r} needs a layer, as in {layered[0]!r}")
            if word not in known:
                raise InputError(self._unknown_tensor(word, known))
            if known[word] in self.tensors:
                raise InputError(f"{word} is declared twice")
            self.tensors.append(known[word])

    def _unknown_tensor(self, word: str, known: Iterable[str]) -> str:
        if others := datapaths_with(word, self.loop):
            return (
                f"this run of the datapath {self.loop.datapath.name} has no tensor {word!r}, which "
                f"{' or '.join(others)} can have; check the study's datapath and bias"
            )
        return unknown("tensor", word[:40], known)

    def check(self, lines: _Lines) -> None:
        if not self.steps or not self.tensors:
            hint = lines.commented_out("tensors" if self.steps else "steps")
            raise InputError(
                f"the header must declare 'steps' and 'tensors' before any values{hint}"
            )
        a_step = sum(source_of(self.loop, place).entry.size for place in self.tensors)
        if (count := a_step * sum(map(len, self.steps))) > MAX_VALUES:
            raise InputError(
                f"declares {count:,} values, over the limit of {MAX_VALUES:,}; "
                "trace fewer steps or tensors"
            )


class _Column:
    """Gathers the lines of one place."""

    def __init__(self, entry: Entry, header: _Header) -> None:
        self.place, self.name = entry.place, str(entry.place).lower()
        self.size = entry.size
        self.notation = "real" if entry.format.is_float else header.notation
        self.digits = header.digits if self.notation == "real" else None
        self.values = array("d")

    def add(self, step: int, words: list[str] | None) -> None:
        if words is None or words[0] == "end":
            raise InputError(f"the trace is cut short: it ends before step {step} {self.name}")
        if words[1:2] != [self.name] or _count(words[0]) != step:
            found = " ".join(words[:2])
            raise InputError(
                f"expected '{step} {self.name}' in the declared order, not {found!r:.60}"
            )
        if len(words) - 2 != self.size:
            hint = "; a decimal comma splits a number in two" if self.notation == "real" else ""
            raise InputError(f"{self.name} needs {self.size} and has {len(words) - 2} values{hint}")
        read, meaning = _READERS[self.notation]
        start = len(self.values)
        try:
            self.values.extend(map(read, words[2:]))
        except (ValueError, OverflowError):
            word = words[2 + len(self.values) - start]
            is_hex = self.notation == "codes" and _HEX_WORD.fullmatch(word)
            hint = "; for hexadecimal words, put 'values hex' in the header" if is_hex else ""
            raise InputError(f"{self.name}: {word!r:.40} is not {meaning}{hint}") from None

    def series(self, steps: Steps) -> Series:
        values = np.frombuffer(self.values).reshape(len(steps), self.size)
        tolerance = printing_error(values, self.digits) if self.digits else None
        return Series(self.place, steps, values, self.notation, tolerance)


def read_trace(path: Path, loop: Loop, run_steps: int, export: str | None = None) -> Trace:
    """With `export`, a trace whose header gives another digest is refused."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES:,} bytes; trace fewer steps or tensors")
    with open_text(path) as file:
        return parse_trace(file, loop, run_steps, str(path), export)


def parse_trace(
    text: Iterable[str], loop: Loop, run_steps: int, name: str = "trace", export: str | None = None
) -> Trace:
    """Anything but exactly the declared lines, in the declared order and then `end`, is refused."""
    lines = _Lines(text)
    marker = next((words for words in lines if words[0] == MARKER), None)
    if marker is None:
        cause = f"has no line '{MARKER} {VERSION}'" if lines.number else "is empty"
        raise InputError(f"{name}: {cause}, so it is no trace{lines.commented_out(MARKER)}")
    try:
        if marker[1:] != [VERSION]:
            raise InputError(f"expected '{MARKER} {VERSION}', the only version of the format")
        return _parse(lines, _Header(loop, run_steps, export))
    except InputError as error:
        raise InputError(f"{name}, line {lines.number}: {error}") from None


def _parse(lines: _Lines, header: _Header) -> Trace:
    while (words := next(lines, None)) and not words[0].isdigit() and words[0] != "end":
        header.declare(words[0], words[1:])
    header.check(lines)
    columns = {
        place: _Column(source_of(header.loop, place).entry, header) for place in header.tensors
    }
    for step in chain(*header.steps):
        for column in columns.values():
            column.add(step, words)
            words = next(lines, None)
    _check_end(words, lines, header)
    steps = np.fromiter(chain(*header.steps), np.int64)
    series = (columns[place].series(steps) for place in header.known if place in columns)
    remarks = (f"Real numbers were compared at {header.digits} digits.",) if header.digits else ()
    return Trace(tuple(series), remarks)


def _check_end(words: list[str] | None, lines: _Lines, header: _Header) -> None:
    """A simulator may chatter after `end`, but more of a trace there would go unchecked."""
    if words is None:
        raise InputError("the trace is cut short: it has no 'end' line")
    if words != ["end"]:
        raise InputError(
            f"expected 'end' after the declared steps, not {' '.join(words[:2])!r:.60}"
        )
    names = {str(place).lower() for place in header.known}
    for later in lines:
        if later[0] == MARKER or (later[0].isdigit() and names.intersection(later[1:2])):
            raise InputError("the trace goes on after its 'end' line")


def _count(word: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", word):
        raise InputError(f"expected a whole number, not {word!r:.40}")
    return int(word)
