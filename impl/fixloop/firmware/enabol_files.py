"""The files that ENABOL's hls4ml fork writes: `# Key: value` lines, a header row, then rows."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.trace import open_text
from fixloop.formats.arrays import Floats
from fixloop.program.program import Place
from fixloop.readers.tables import read_table
from fixloop.readers.text import natural_order

SAMPLE_FILES = {"loss.dat": "loss", "alpha.dat": "alpha"}
LAYER_FILES = {"weights.dat": "weight", "biases.dat": "bias"}

_COUNTERS = ("epoch", "sample", "global_step", "sample_index")
_HEAD_LINES = 100
_FLAT_COLUMN = re.compile(r"(\w+)_(weight|bias)_\d+")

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


class _Layer(NamedTuple):
    """A layer as the trace shows it. Biases alone give 0 inputs."""

    where: str
    inputs: int
    outputs: int


def find_folders(path: Path) -> list[Path]:
    """The folders of traces, given one, a file in it, tb_data, or the hls4ml project."""
    if path.is_file():
        return [path.parent] if path.name.lower() in SAMPLE_FILES else []
    folders = (path, path / "training", path / "tb_data" / "training")
    return [it for it in folders if it.is_dir() and _named(it, SAMPLE_FILES)]


def read_files(folder: Path, loop: Loop) -> list[TraceFile]:
    """One entry for each tensor that a file holds."""
    wanted = {path: {Place(name): [name]} for name, path in _named(folder, SAMPLE_FILES).items()}
    wanted |= _columns_in_layer_folders(folder, loop)
    if flat := _named(folder, LAYER_FILES).get("weight"):
        wanted[flat] = _columns_in_flat_file(flat, loop)
    return [file for path, columns in wanted.items() for file in _read(path, columns)]


def _named(folder: Path, tensors: dict[str, str]) -> dict[str, Path]:
    found = {path.name.lower(): path for path in folder.iterdir()}
    return {tensor: found[name] for name, tensor in tensors.items() if name in found}


def _head(path: Path) -> str:
    with open_text(path) as file:
        return "".join(islice(file, _HEAD_LINES)).lower()


def _value_columns(path: Path) -> list[str]:
    """The names in the header row, without the counters."""
    header = re.search(r"(?m)^[^#\n]*global_step.*", _head(path))
    names = re.findall(r"\w+", header[0]) if header else []
    return [name for name in names if name not in _COUNTERS]


def _read(path: Path, columns: dict[Place, list[str]]) -> list[TraceFile]:
    names = [name for group in columns.values() for name in group]
    table = read_table(path, [*_COUNTERS, *names], suggest_keys=False)
    if table.dropped:
        raise InputError(f"{path}: is cut short or damaged: a row lacks a value")
    if unread := Counter(_value_columns(path)) - Counter(names):
        raise InputError(f"{path}: the column {next(iter(unread))!r:.60} would go unchecked")
    if not names:
        raise InputError(f"{path}: has no column of weights")
    counters = np.hstack([table.columns[name] for name in _COUNTERS])
    if (counters % 1).any() or np.abs(counters).max() > 2**40:
        raise InputError(f"{path}: {', '.join(_COUNTERS)} must be whole numbers below 2^40")
    settings = dict(re.findall(r'(?m)^[\s"]*#\s*(\w+)\s*:\s*([\w.+-]+(?:,\d+)?)', _head(path)))
    epoch, sample, global_step, sample_index = counters.astype(np.int64).T
    counted = (epoch, sample, global_step, sample_index)
    return [
        TraceFile(path, place, settings, *counted, np.hstack([table.columns[it] for it in group]))
        for place, group in columns.items()
    ]


def _columns_in_layer_folders(folder: Path, loop: Loop) -> dict[Path, dict[Place, list[str]]]:
    """Folders bear the layers' names. Shape tells which is which, and then the order of names."""
    subfolders = [it for it in folder.iterdir() if it.is_dir()]
    subfolders.sort(key=lambda it: natural_order(it.name.lower()))
    traced = [paths for it in subfolders if (paths := _named(it, LAYER_FILES))]
    wanted: dict[Path, dict[Place, list[str]]] = {}
    for paths, layer in zip(traced, _matched(list(map(_folder_layer, traced)), loop), strict=True):
        inputs, outputs = loop.layers[layer : layer + 2]
        columns = {
            "weight": [f"weight_{i}_{j}" for j in range(outputs) for i in range(inputs)],
            "bias": [f"bias_{j}" for j in range(outputs)],
        }
        wanted |= {path: {Place(name, layer): columns[name]} for name, path in paths.items()}
    return wanted


def _columns_in_flat_file(path: Path, loop: Loop) -> dict[Place, list[str]]:
    """The fork's earlier layout: all layers in one file, with the weights input by input."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for match in filter(None, map(_FLAT_COLUMN.fullmatch, _value_columns(path))):
        counts[match[1]][match[2]] += 1
    traced = [
        _Layer(f"{path}, {name}", it["weight"] // max(it["bias"], 1), it["bias"])
        for name, it in counts.items()
    ]
    columns = {}
    for name, layer in zip(counts, _matched(traced, loop), strict=True):
        inputs, outputs = loop.layers[layer : layer + 2]
        order = np.arange(inputs * outputs).reshape(inputs, outputs).T.ravel()
        columns[Place("weight", layer)] = [f"{name}_weight_{k}" for k in order]
        columns[Place("bias", layer)] = [f"{name}_bias_{j}" for j in range(outputs)]
    return columns


def _matched(traced: list[_Layer], loop: Loop) -> list[int]:
    """The run's layer for each traced one: the first of its shape that is still free."""
    layers: list[int] = []
    for it in traced:
        fitting = [n for n in range(len(loop.precision)) if _fits(it, loop.layers[n : n + 2])]
        free = [layer for layer in fitting if layer not in layers]
        shape = f"{it.inputs or 'some'} inputs and {it.outputs} outputs"
        holds = f"{it.where}: holds a layer with {shape}"
        among = f"of the layers of {list(loop.layers)}"
        if not free:
            raise InputError(f"{holds}, which is none {among}{' left' if fitting else ''}")
        if len(fitting) > sum(other[1:] == it[1:] for other in traced):
            raise InputError(f"{holds}, which is more than one {among}")
        layers.append(free[0])
    return layers


def _folder_layer(paths: dict[str, Path]) -> _Layer:
    head = "".join(map(_head, paths.values()))
    inputs = re.findall(r"weight_(\d{1,9})_\d", head)
    outputs = re.findall(r"(?:weight_\d+|bias)_(\d{1,9})", head)
    sizes = (max(map(int, indices), default=-1) + 1 for indices in (inputs, outputs))
    return _Layer(str(next(iter(paths.values())).parent), *sizes)


def _fits(layer: _Layer, sizes: tuple[int, ...]) -> bool:
    return layer.inputs in (0, sizes[0]) and layer.outputs == sizes[1]
