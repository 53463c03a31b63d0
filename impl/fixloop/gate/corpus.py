"""The text that the transformer learns, as bytes: generated, or read from a file."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fixloop.errors import InputError
from fixloop.gate.transformer import Tokens
from fixloop.readers.text import decoded
from fixloop.storage.digests import digest

WINDOW = 32
HELD_OUT_WINDOWS = 32
MOST_BYTES = 100_000_000

_ADJECTIVES = ("quick", "lazy", "small", "bright", "quiet", "old")
_NOUNS = ("fox", "dog", "bird", "cat", "river", "farmer", "child", "horse")
_VERBS = ("sees", "follows", "finds", "likes", "passes", "hears")


@dataclass(frozen=True)
class Corpus:
    """The last tenth of the text, and at least one window, is held out from training."""

    name: str
    text: bytes

    def __post_init__(self) -> None:
        if len(self.text) < 2 * WINDOW:
            raise InputError(
                f"{self.name}: {len(self.text)} bytes of text are too few; "
                f"one window to train on and one to hold out take {2 * WINDOW}"
            )

    @cached_property
    def digest(self) -> str:
        return digest(self.text)

    @cached_property
    def held_out(self) -> Tokens:
        """Windows spread evenly over the held-out part."""
        starts = np.linspace(self._split, len(self.text) - WINDOW, HELD_OUT_WINDOWS).astype(int)
        return np.stack([self._window_at(start) for start in np.unique(starts)])

    def training_window(self, rng: np.random.Generator) -> Tokens:
        return self._window_at(int(rng.integers(self._split - WINDOW + 1)))

    @property
    def _split(self) -> int:
        return len(self.text) - max(len(self.text) // 10, WINDOW)

    def _window_at(self, start: int) -> Tokens:
        return np.frombuffer(self.text, np.uint8, WINDOW, start)


def load_corpus(path: Path | str | None) -> Corpus:
    """The text of the file at `path`, or the generated text if there is none."""
    return _generate() if path is None else _read(Path(path))


def _generate() -> Corpus:
    rng = np.random.default_rng(0)
    columns = [rng.choice(words, 2000) for words in (_ADJECTIVES, _NOUNS, _VERBS, _NOUNS)]
    lines = ("the {} {} {} the {}.\n".format(*words) for words in zip(*columns, strict=True))
    return Corpus("generated", "".join(lines).encode())


def _read(path: Path) -> Corpus:
    try:
        with path.open("rb") as file:
            saved = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(saved) > MOST_BYTES:
        raise InputError(f"{path}: over the limit of {MOST_BYTES // 10**6} MB; give a part of it")
    name = os.fsencode(path.name).decode(errors="replace")  # JSON holds only valid Unicode
    return Corpus(name, _as_utf8(saved, path))


def _as_utf8(saved: bytes, path: Path) -> bytes:
    """Undo a byte order mark, UTF-16 and Windows line ends. Other encodings keep their bytes."""
    reader = decoded(io.BytesIO(saved), errors="surrogateescape")
    try:
        text = reader.read().encode("utf-8", "surrogateescape")
    except UnicodeError as error:
        raise InputError(f"{path}: not a text file: {error}") from None
    if b"\0" in text:
        raise InputError(f"{path}: not a text file: byte {text.index(0)} is zero")
    return text
