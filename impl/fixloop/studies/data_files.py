"""The rows of a study's data file, or of its pair of files for inputs and targets."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.learners.datapaths.registry import parse_datapath
from fixloop.learners.outline import Datapath
from fixloop.models.model import Model
from fixloop.models.reading import ModelFile
from fixloop.readers.columns import Name, check_size
from fixloop.readers.tables import Columns, read_table
from fixloop.storage.digests import digest
from fixloop.studies.drift import Samples
from fixloop.studies.sections import DataSettings

_HLS4ML_FILES = ("tb_input_features.dat", "tb_output_predictions.dat")


@dataclass(frozen=True)
class FileRows:
    """The full rows of a data file. Two are equal if their values are."""

    digest: str
    samples: Samples = field(compare=False)
    dropped: int = field(compare=False)
    labels: Sequence[str] = field(compare=False)
    """If the targets are text: the labels, of which y holds the places."""


class Files:
    """Reads each data file and datapath once, so that a study's runs all see the same."""

    def __init__(self) -> None:
        self._read: dict[Hashable, FileRows] = {}
        self._models: dict[ModelFile, Model] = {}
        self._datapaths: dict[str, tuple[Any, Datapath]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Files, ()  # a cell takes along only its own rows

    def rows(self, settings: DataSettings) -> FileRows:
        paths = settings.file, settings.targets_file
        columns = settings.inputs, settings.targets, _label_column(settings)
        key = paths, columns, settings.missing, settings.decimal
        if key not in self._read:
            self._read[key] = _read(settings)
        return self._read[key]

    def model(self, file: ModelFile) -> Model:
        if file not in self._models:
            self._models[file] = file.read()
        return self._models[file]

    def datapath(self, spec: Any) -> Datapath:
        key = repr(spec)  # a function's text holds its address, so `spec` is kept alive too
        if key not in self._datapaths:
            self._datapaths[key] = spec, parse_datapath(spec)
        return self._datapaths[key][1]


def located(data: dict[str, Any], folder: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of [data], with its paths starting at `folder`.

    `changes` may not replace the inputs alone, as the old targets would not belong to them.
    """
    paths = {
        key: folder / os.path.expanduser(data[key])  # noqa: PTH111, as Path's may raise
        for key in ("file", "targets_file")
        if isinstance(data.get(key), str | os.PathLike)
    }
    if len(paths) == 2 and "data.file" in changes and "data.targets_file" not in changes:
        raise InputError(
            "the study's targets are in a file of their own; "
            "with other inputs, also pass --set data.targets_file=FILE"
        )
    return data | {key: str(path) for key, path in paths.items()}


def _read(settings: DataSettings) -> FileRows:
    path = Path(settings.file or "")
    if not path.exists():
        raise InputError(f"{path}: no such file; set data.file, or pass --data FILE")
    if settings.targets_file:
        return _read_pair(path, Path(settings.targets_file), settings)
    if path.is_dir():
        return _read_pair(*_hls4ml_files(path), settings)
    if not (settings.inputs and settings.targets):
        raise InputError("data: a file needs `inputs` and `targets`, the names of their columns")
    names = [*settings.inputs, *settings.targets]
    table = read_table(
        path, names, settings.missing, settings.decimal, label_column=_label_column(settings)
    )
    x, y = _matrix(table, settings.inputs), _matrix(table, settings.targets)
    return _file_rows(x, y, table.dropped, table.labels)


def _label_column(settings: DataSettings) -> Name | None:
    """A file of targets alone need not name its column."""
    return (*settings.targets, 0)[0] if settings.classes and len(settings.targets) < 2 else None


def _hls4ml_files(folder: Path) -> tuple[Path, Path]:
    """The test bench's files, given tb_data or the project above it."""
    for place in (folder, folder / "tb_data"):
        inputs, targets = (place / name for name in _HLS4ML_FILES)
        if inputs.exists():
            return inputs, targets
    raise InputError(f"{folder}: is a folder, and has no {_HLS4ML_FILES[0]}; name a file")


def _read_pair(inputs_path: Path, targets_path: Path, settings: DataSettings) -> FileRows:
    """Rows pair up in order, so a gap in either file drops the row from both."""
    inputs = read_table(inputs_path, settings.inputs, settings.missing, settings.decimal)
    targets = read_table(
        targets_path,
        settings.targets,
        settings.missing,
        settings.decimal,
        label_column=_label_column(settings),
    )
    if len(inputs.kept) != len(targets.kept):
        raise InputError(
            f"{inputs_path} has {len(inputs.kept):,} rows, but {targets_path} has "
            f"{len(targets.kept):,}; each row of inputs needs its row of targets"
        )
    kept = inputs.kept & targets.kept
    x = _matrix(inputs, settings.inputs)[kept[inputs.kept]]
    y = _matrix(targets, settings.targets)[kept[targets.kept]]
    try:
        check_size(len(x), x.shape[1] + y.shape[1])
    except InputError as error:
        raise InputError(f"{inputs_path}: with its targets, {error}") from None
    return _file_rows(x, y, int((~kept).sum()), targets.labels)


def _matrix(table: Columns, names: Sequence[Name]) -> Floats:
    return np.hstack([table.columns[name] for name in names or table.columns])


def _file_rows(x: Floats, y: Floats, dropped: int, labels: Sequence[str]) -> FileRows:
    name = f"{x.shape[1]}-{y.shape[1]}-{digest(x, y, *labels)}"
    return FileRows(name, Samples(x, y), dropped, labels)
