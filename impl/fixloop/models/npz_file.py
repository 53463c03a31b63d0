"""Weights that were saved with `numpy.savez`, under the names that frameworks give them."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.models.model import MAX_BYTES, SUPPORTED, Dense, Model, numbers_of
from fixloop.readers.numpy_files import opened_numpy
from fixloop.readers.text import natural_order

Orientation = Literal["in_out", "out_in"]

_MAX_ARRAYS = 1000
_ONE_NAME_EACH = "save each array under a name of its own, as in numpy.savez(file, **state_dict)"
_KIND = re.compile(
    r"(?<![a-z])(weights?|kernels?|coefs?|w|bias(?:es)?|intercepts?|b)(?![a-z])(?!.*[a-z])"
)
_ORIENTATIONS: dict[str, Orientation] = {
    r".*\.weight|weight": "out_in",  # PyTorch
    r"(.*[/._])?kernel(:0)?": "in_out",  # Keras and Flax
    r"coefs_?\d+": "in_out",  # scikit-learn's MLP
    r"coef_": "out_in",  # scikit-learn's linear models
}


class _Stored(NamedTuple):
    name: str
    matrix: Floats
    bias: Floats | None = None


def read_npz(path: Path, orientation: Orientation | None) -> Model:
    stored = _in_order(_paired(_arrays(path)))
    chosen = orientation or _orientation(stored)
    layers = [Dense(it.matrix if chosen == "out_in" else it.matrix.T, it.bias) for it in stored]
    return replace(Model.of(layers), activations=None)


def _arrays(path: Path) -> dict[str, Floats]:
    with opened_numpy(path, MAX_BYTES, f", so {_ONE_NAME_EACH}") as archive:
        if isinstance(archive, np.ndarray):
            raise InputError(f"holds one array without a name; {_ONE_NAME_EACH}")
        if (count := len(archive.files)) > _MAX_ARRAYS:
            raise InputError(f"has {count:,} arrays, over the limit of {_MAX_ARRAYS:,}")
        return {name: numbers_of(repr(name), archive[name]) for name in archive.files}


def _paired(arrays: dict[str, Floats]) -> list[_Stored]:
    if all(re.fullmatch(r"arr_\d+", name) for name in arrays):
        return _paired_by_place(arrays)
    matrices: dict[str, str] = {}
    biases: dict[str, str] = {}
    for name, array in arrays.items():
        kind = _KIND.search(name.lower())
        group = biases if kind and kind[1][0] in "bi" else matrices
        layer = _KIND.sub("*", name.lower())
        if not kind or layer in group or (group is matrices and array.ndim != 2):
            raise _stray(name, array)
        group[layer] = name
    if strays := [name for layer, name in biases.items() if layer not in matrices]:
        raise InputError(f"{strays[0]!r} is a bias, but no weights have a name to match")
    return [
        _Stored(name, arrays[name], _vector(biases[layer], arrays) if layer in biases else None)
        for layer, name in matrices.items()
    ]


def _paired_by_place(arrays: dict[str, Floats]) -> list[_Stored]:
    stored: list[_Stored] = []
    for name in sorted(arrays, key=natural_order):
        if arrays[name].ndim == 2:
            stored.append(_Stored(name, arrays[name]))
        elif stored and stored[-1].bias is None:
            stored[-1] = stored[-1]._replace(bias=_vector(name, arrays))
        else:
            raise _stray(name, arrays[name])
    return stored


def _vector(name: str, arrays: dict[str, Floats]) -> Floats:
    if arrays[name].squeeze().ndim > 1:
        raise _stray(name, arrays[name])
    return arrays[name].ravel()


def _stray(name: str, array: Floats) -> InputError:
    return InputError(
        f"{name!r:.80}, of shape {array.shape}, is not the weight or bias of a dense layer; "
        f"{SUPPORTED}"
    )


def _in_order(stored: list[_Stored]) -> list[_Stored]:
    """By number if the names differ in nothing else, and otherwise as they were saved."""
    if len({re.sub(r"_?\d+", "", it.name) for it in stored}) > 1:
        return stored
    return sorted(stored, key=lambda it: natural_order(it.name.replace("_", "~")))


def _orientation(stored: list[_Stored]) -> Orientation:
    for pattern, orientation in _ORIENTATIONS.items():
        if all(re.fullmatch(pattern, it.name) for it in stored):
            return orientation
    by_rows, by_columns = _fits(stored, 0), _fits(stored, 1)
    if by_rows != by_columns:
        return "out_in" if by_rows else "in_out"
    if by_rows and all(it.matrix.size == 1 for it in stored):
        return "out_in"
    if by_rows:
        raise InputError(
            "its matrices fit either way round; give the model as {file = ..., weights = ...}, "
            'with "in_out" for Keras\'s order or "out_in" for PyTorch\'s'
        )
    shapes = ", ".join(f"{it.name} {it.matrix.shape}" for it in stored[:8])
    raise InputError(f"its matrices and biases do not form a chain either way round: {shapes}")


def _fits(stored: list[_Stored], output_axis: int) -> bool:
    return all(
        it.bias is None or len(it.bias) == it.matrix.shape[output_axis] for it in stored
    ) and all(
        first.matrix.shape[output_axis] == second.matrix.shape[1 - output_axis]
        for first, second in pairwise(stored)
    )
