"""The files that ENABOL's hls4ml fork writes: `# Key: value` lines, a header row, then rows."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fixloop.compiler.record import Floats
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.trace import Place, open_text
from fixloop.readers.tables import read_table

SAMPLE_FILES = {"loss.dat": "loss", "alpha.dat": "alpha"}
LAYER_FILES = {"weights.dat": "weight", "biases.dat": "bias"}

_COUNTERS = ("epoch", "sample", "global_step", "sample_index")
_HEAD_LINES = 100

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class TraceFile:
    path: Path
    place: Place
    settings: dict[str, str]  # by key in lower case
    epoch: Counts
    sample: Counts
    global_step: Counts
    sample_index: Counts
    values: Floats  # a row for each of the file's, in the order of the spec


def find_folder(path: Path) -> Path | None:
    """The folder of traces, given it, a file in it, tb_data, or the hls4ml project."""
    if path.is_file():
        return path.parent if path.name.lower() in SAMPLE_FILES else None
    folders = (path, path / "training", path / "tb_data" / "training")
    return next((it for it in folders if it.is_dir() and _named(it, SAMPLE_FILES)), None)


def read_files(folder: Path, loop: Loop) -> list[TraceFile]:
    files = [
        _read(path, Place(name), [name]) for name, path in _named(folder, SAMPLE_FILES).items()
    ]
    for layer, paths in _layers(folder, loop).items():
        inputs, outputs = loop.layers[layer : layer + 2]
        columns = {
            "weight": [f"weight_{i}_{j}" for j in range(outputs) for i in range(inputs)],
            "bias": [f"bias_{j}" for j in range(outputs)],
        }
        files += [_read(path, Place(name, layer), columns[name]) for name, path in paths.items()]
    return files


def _named(folder: Path, tensors: dict[str, str]) -> dict[str, Path]:
    found = {path.name.lower(): path for path in folder.iterdir()}
    return {tensor: found[name] for name, tensor in tensors.items() if name in found}


def _head(path: Path) -> str:
    with open_text(path) as file:
        return "".join(islice(file, _HEAD_LINES)).lower()


def _read(path: Path, place: Place, names: list[str]) -> TraceFile:
    table = read_table(path, [*_COUNTERS, *names], suggest_keys=False)
    if table.dropped:
        raise InputError(f"{path}: is cut short or damaged: a row lacks a value")
    counters = np.hstack([table.columns[name] for name in _COUNTERS])
    if (counters % 1).any() or np.abs(counters).max() > 2**40:
        raise InputError(f"{path}: {', '.join(_COUNTERS)} must be whole numbers below 2^40")
    settings = dict(re.findall(r'(?m)^[\s"]*#\s*(\w+)\s*:\s*([\w.+-]+(?:,\d+)?)', _head(path)))
    epoch, sample, global_step, sample_index = counters.astype(np.int64).T
    values = np.hstack([table.columns[name] for name in names])
    return TraceFile(path, place, settings, epoch, sample, global_step, sample_index, values)


def _layers(folder: Path, loop: Loop) -> dict[int, dict[str, Path]]:
    """Folders bear the layers' names. Shape tells which is which, and then the order of names."""
    subfolders = sorted((it for it in folder.iterdir() if it.is_dir()), key=_natural_order)
    traced = [paths for it in subfolders if (paths := _named(it, LAYER_FILES))]
    shapes = [_shape(paths) for paths in traced]
    layers: dict[int, dict[str, Path]] = {}
    for paths, shape in zip(traced, shapes, strict=True):
        fitting = [n for n in range(len(loop.precision)) if _fits(shape, loop.layers[n : n + 2])]
        free = [layer for layer in fitting if layer not in layers]
        holds = (
            f"{next(iter(paths.values())).parent}: holds a layer with {shape[0] or 'some'} "
            f"inputs and {shape[1]} outputs"
        )
        among = f"of the layers of {list(loop.layers)}"
        if not free:
            raise InputError(f"{holds}, which is none {among}{' left' if fitting else ''}")
        if len(fitting) > shapes.count(shape):
            raise InputError(f"{holds}, which is more than one {among}")
        layers[free[0]] = paths
    return layers


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.lower())


def _shape(paths: dict[str, Path]) -> tuple[int, int]:
    """Inputs and outputs, from the names of the columns. Biases alone give 0 inputs."""
    head = "".join(map(_head, paths.values()))
    inputs = re.findall(r"weight_(\d{1,9})_\d", head)
    outputs = re.findall(r"(?:weight_\d+|bias)_(\d{1,9})", head)
    return max(map(int, inputs), default=-1) + 1, max(map(int, outputs), default=-1) + 1


def _fits(shape: tuple[int, int], sizes: tuple[int, ...]) -> bool:
    return shape[0] in (0, sizes[0]) and shape[1] == sizes[1]
