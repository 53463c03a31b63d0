"""The axes of a sweep, and how their values are laid over a study's settings."""

import math
import os
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fixloop.errors import InputError, unknown
from fixloop.learners.controllers.custom import Controller
from fixloop.settings import Settings
from fixloop.storage.paths import without_shared_folders
from fixloop.studies.recipe import SECTIONS, Recipe
from fixloop.studies.sections import at_most

MAX_RUNS = 100_000
_WORD_LENGTH = 48
# The key under which a bare name goes, once a setting of it is swept.
_DEFAULT_NAMES = {
    "datapath": "default",
    "activation": "relu",
    "optimizer": "sgd",
    "weight_rounding": "plain",
    "schedule": "constant",
}
_BARE = {"controller": "name", "precision": "preset"} | dict.fromkeys(_DEFAULT_NAMES, "name")
_INSIDE_BARE = tuple(f"{key}." for key in _BARE)
_SIGNAL_KEYS = ("ema", "epsilon")

Scalar = str | int | float | bool


class Range(Settings):
    linear: tuple[float, float] | None = None
    log: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] | None = None
    count: Annotated[int, Field(ge=2), at_most(MAX_RUNS, "values")]

    @model_validator(mode="after")
    def _check_one_scale(self) -> Self:
        if (self.linear is None) == (self.log is None):
            raise InputError("a range needs either linear = [first, last] or log = [first, last]")
        return self

    def values(self) -> list[float]:
        """Rounded to 12 digits, so that a value meant to be 0.1 is 0.1."""
        space = np.geomspace if self.log else np.linspace
        first, last = self.log or self.linear or (0, 0)
        numbers = [float(f"{value:.12g}") for value in space(first, last, self.count)]
        return [int(n) if n.is_integer() and abs(n) < 2**53 else n for n in numbers]


@dataclass(frozen=True)
class Choice:
    value: Scalar
    """What the axis's column of the summary holds."""
    word: str
    """Its part of a run's name."""
    changes: Mapping[str, Any]


@dataclass(frozen=True)
class Axis:
    name: str
    choices: tuple[Choice, ...]

    @cached_property
    def keys(self) -> set[str]:
        return {key for choice in self.choices for key in paths(choice.changes)}


def parse_axes(sweep: Mapping[str, Any]) -> tuple[Axis, ...]:
    axes = tuple(axis for name, given in sweep.items() for axis in _axes(str(name), given))
    for one, other in permutations(axes, 2):
        for key in sorted(one.keys):
            if undoes(other.keys, key):
                raise InputError(f"sweep: the axes {one.name} and {other.name} both set {key}")
    return axes


def undoes(keys: Collection[str], key: str) -> bool:
    """Whether setting `keys` would overwrite `key`."""
    section = key.split(".")[0]
    return key in keys or (section in SECTIONS and section in keys)


def paths(changes: Mapping[str, Any]) -> dict[str, Any]:
    """A table for a section stands for the keys it holds. Any other value replaces the old."""
    flat: dict[str, Any] = {}
    for key, value in changes.items():
        if key in SECTIONS and isinstance(value, dict):
            flat |= {f"{key}.{inner}": it for inner, it in value.items()}
        else:
            flat[str(key)] = value
    return flat


def _axes(name: str, given: Any) -> Iterator[Axis]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if name.split(".")[0] not in Recipe.model_fields or _holds_named_cases(name, given):
        yield _named_axis(name, given)
    elif isinstance(given, dict) and given.keys() & Range.model_fields.keys():
        yield _key_axis(name, Range.parse(given, f"sweep.{name}").values())
    elif isinstance(given, dict) and given:  # TOML reads drift.gain = [...] as nested tables
        for key, inner in given.items():
            yield from _axes(f"{name}.{key}", inner)
    elif isinstance(given, list | tuple | range) and len(given):
        yield _key_axis(name, given)
    else:
        raise InputError(f"sweep.{name}: expected a list of values or a range, not {given!r:.60}")


def _holds_named_cases(name: str, given: Any) -> bool:
    """An axis of the user's own may have a key's name, as in [sweep.model.small]."""
    if "." in name or name in (*SECTIONS, "controller", "precision") or not isinstance(given, dict):
        return False
    return bool(given) and all(isinstance(it, dict) and "count" not in it for it in given.values())


def _named_axis(name: str, cases: Any) -> Axis:
    """An axis whose values are named tables of settings."""
    if name in ("seed", "seeds"):
        raise InputError("sweep: seeds are no axis; give `seeds` at the top of the study")
    if not (isinstance(cases, dict) and cases and all(isinstance(c, dict) for c in cases.values())):
        inner = [key for key in _keys() if key.endswith(f".{name}")]
        hint = f"unknown key {name!r}; did you mean {inner[0]!r}?" if inner else ""
        raise InputError(f"sweep: {hint or unknown('key', name, _keys())}")
    labels = [str(label) for label in cases]
    words = _distinct([safe_word(label) for label in labels])
    return Axis(name, tuple(map(Choice, labels, words, map(_spelt_out, cases.values()))))


def _spelt_out(case: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads precision.weight = ... as a table. Without its own preset it adds to the old."""
    changes: dict[str, Any] = {}
    for key, value in case.items():
        if key in _BARE and isinstance(value, dict) and _BARE[key] not in value:
            changes |= {f"{key}.{inner}": it for inner, it in value.items()}
        else:
            changes[key] = value
    return changes


def _keys() -> list[str]:
    """The keys that can be swept, with the sections' own among them."""
    inner = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
    return [*Recipe.model_fields, *inner]


def _key_axis(key: str, values: Any) -> Axis:
    if len(values) > MAX_RUNS:
        raise InputError(f"sweep.{key}: over the limit of {MAX_RUNS:,} runs; use fewer values")
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    has_paths = key.startswith(("data", "model"))
    shown = without_shared_folders({key: plain(values)})[key] if has_paths else values
    labels = [value if is_plain(value) else label(value) for value in shown]
    if len(set(labels)) < len(labels):
        twice = next(it for at, it in enumerate(labels) if it in labels[:at])
        in_python = key == "controller" and is_python_controller(values[labels.index(twice)])
        hint = "; give each its own name, as in fixloop.Controller(step, name=...)" * in_python
        raise InputError(f"sweep.{key}: holds {twice!r} twice{hint}")
    short_key = key.rsplit(".", 1)[-1]
    words = [safe_word(it if isinstance(it, str) else short_key + label(it)) for it in labels]
    if key == "frozen":  # "0" or "none" alone would say nothing
        words = [f"frozen_{word}" for word in words]
    changes = ({key: value} for value in values)
    return Axis(key, tuple(map(Choice, labels, _distinct(words), changes)))


def is_python_controller(value: Any) -> bool:
    """A `Controller`, or the bare step function of one."""
    return isinstance(value, Controller) or callable(value)


def is_plain(value: Any) -> bool:
    """Whether JSON holds this one value as it is."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**63)


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    return value if value is None or is_plain(value) else label(value)


def label(value: Any, digits: int = 6) -> str:
    """Any setting as short text."""
    if isinstance(value, dict):
        return " ".join(
            label(inner) if key in _BARE.values() else f"{key}={label(inner)}"
            for key, inner in value.items()
            if not str(key).startswith("program")
        )
    if isinstance(value, list | tuple):
        return "x".join(map(label, value)) or "none"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if isinstance(value, Controller):
        return value.name
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(value).lower() if isinstance(value, bool) else str(value)


def safe_word(text: str) -> str:
    """Letters and digits of any script, and _.+-: safe in a folder's name and in a shell."""
    kept = (
        it if it in "_.+-" or unicodedata.category(it)[0] in "LMN" else " "
        for it in unicodedata.normalize("NFC", text)
    )
    word = "_".join("".join(kept).split())[:_WORD_LENGTH]
    return word.lstrip("._+-").rstrip("._") or "x"


def _distinct(words: list[str]) -> list[str]:
    """Number the words if two are alike, even on a file system that ignores letter case."""
    if len({word.casefold() for word in words}) == len(words):
        return words
    return [f"{word}_{number}" for number, word in enumerate(words, start=1)]


def changed(settings: Mapping[str, Any], *changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `settings` with `changes` laid over it. A key may be a path: "drift.gain"."""
    result = dict(settings)
    pairs = [pair for layer in changes for pair in paths(layer).items()]
    # "controller.beta" goes after "controller", which would otherwise undo it.
    for key, value in sorted(pairs, key=lambda pair: pair[0].startswith(_INSIDE_BARE)):
        result = _placed(result, key.split("."), value, key)
    return result


def _placed(old: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    head, rest = path[0], path[1:]
    if isinstance(old, list | tuple):
        if not head.isdecimal() and len(old) == 1:
            return [_placed(old[0], path, value, key)]
        if not head.isdecimal() or int(head) >= len(old):
            first = key.split(".")[0]
            raise InputError(f"{key}: {first} has {len(old)} entries; name one, as in {first}.0")
        return [_placed(it, rest, value, key) if n == int(head) else it for n, it in enumerate(old)]
    if is_python_controller(old):
        return _placed_in_controller(old, path, value, key)
    if old is not None and not isinstance(old, dict):
        raise InputError(f"{key}: {old!r:.60} has no key {head!r}")
    inner = (old or {}).get(head)
    if rest and head in _DEFAULT_NAMES and (inner is None or callable(inner)):
        inner = {"name": inner or _DEFAULT_NAMES[head]}
    elif rest and head in _BARE and isinstance(inner, str):
        inner = {_BARE[head]: inner}
    return {**(old or {}), head: _placed(inner, rest, value, key)}


def _placed_in_controller(old: Any, path: list[str], value: Any, key: str) -> Controller:
    """A Python controller's keys are those of its settings, and the two that every one takes."""
    controller = old if isinstance(old, Controller) else Controller(old)
    settings = dict(controller.settings) if isinstance(controller.settings, Mapping) else {}
    if path[0] in settings:
        return replace(controller, settings=_placed(settings, path, value, key))
    if len(path) == 1 and path[0] in _SIGNAL_KEYS:
        return replace(controller, **{path[0]: value})
    cause = unknown("key", ".".join(path), [*map(str, settings), *_SIGNAL_KEYS])
    hint = "" if settings else "; to sweep its own settings, give them as a dict"
    raise InputError(f"{key}: controller {controller.name}: {cause}{hint}")
