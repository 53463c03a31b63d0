"""Checkpoints of the transformer: its weights and the observer's state, as arrays (GATE-6)."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson

from fixloop.errors import InputError
from fixloop.gate import transformer
from fixloop.gate.recipe import Recipe
from fixloop.gate.trainer import State
from fixloop.learners.controllers.observer import GateSettings, state_size
from fixloop.readers.numpy_files import opened_numpy
from fixloop.settings import Settings
from fixloop.storage.files import to_json, whole_file

FILE = "checkpoint.npz"
_MOST_BYTES = 16 << 20  # a checkpoint takes 2.4 MB


class Header(Settings):
    version: Literal[1] = 1
    text: str
    text_sha256: str
    recipe: Recipe
    gate: GateSettings


class Checkpoint(NamedTuple):
    header: Header
    state: State


def save(path: Path, checkpoint: Checkpoint) -> None:
    header = np.frombuffer(to_json(checkpoint.header.model_dump()), np.uint8)
    with whole_file(path) as file:
        np.savez(file, header=header, allow_pickle=False, **checkpoint.state)


def load(place: Path) -> Checkpoint:
    """Read the checkpoint that is, or is in, `place`."""
    path = place / FILE if place.is_dir() else place
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        state = _arrays(path)
        header = Header.parse(orjson.loads(state.pop("header").tobytes()))
        _check(state)
    except KeyError as error:
        raise InputError(f"{path}: not a checkpoint of the gate: it lacks {error}") from None
    except ValueError as error:
        raise InputError(f"{path}: not a checkpoint of the gate: {error}") from None
    return Checkpoint(header, state)


def _arrays(path: Path) -> dict[str, Any]:
    with opened_numpy(path, _MOST_BYTES) as saved:
        return {name: np.asarray(saved[name]) for name in getattr(saved, "files", ())}


def _check(state: State) -> None:
    shapes = transformer.shapes()
    count = sum(int(np.prod(shape)) for shape in shapes.values())
    expected = {
        "steps_done": (),
        **{f"weights/{name}": shape for name, shape in shapes.items()},
        "gate/weights": (count,),
        "gate/observer": (state_size(count),),
    }
    for name, shape in expected.items():
        if state[name].shape != shape or state[name].dtype.kind not in "if":
            raise ValueError(f"{name} is not an array of numbers with the shape {shape}")
    if not 0 <= state["steps_done"] < 2**53:
        raise ValueError(f"steps_done is {state['steps_done']}")
    if np.ravel(state["gate/names"]).tolist() != list(shapes):
        raise ValueError("its observer belongs to other tensors")
