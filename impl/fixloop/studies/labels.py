"""From class labels to one-hot targets (DRIFT-10 and DRIFT-11)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats

Label = str | int | float
_SHOWN = 12


def one_hot(numbers: NDArray[Any], classes: int) -> Floats:
    return np.asarray(numbers[:, None] == np.arange(classes), np.float64)


def shifted(truth: Floats, shifts: NDArray[Any]) -> Floats:
    """Each one-hot row, so many classes further on, going round."""
    classes = truth.shape[1]
    return one_hot((truth.argmax(axis=1) + shifts) % classes, classes)


def labelled(
    y: Floats, texts: Sequence[str], given: Sequence[Label], outputs: int
) -> tuple[Floats, tuple[Label, ...]]:
    """A file's targets as one-hot rows, and the label of each output.

    With `texts`, y holds places in it. `given` is `data.classes`, and may be empty.
    """
    if y.shape[1] > 1:
        return _from_scores(y, outputs), tuple(given)
    values, places = np.unique(y[:, 0], return_inverse=True)
    found: list[Label] = [texts[int(it)] if texts else _number(it) for it in values.tolist()]
    classes = tuple(given) or _classes_of(found, outputs)
    output_of = {str(_number(label)): output for output, label in enumerate(classes)}
    if strays := [label for label in found if str(label) not in output_of]:
        row = np.flatnonzero(places == found.index(strays[0]))[0] + 1
        raise InputError(
            f"data.classes lacks the {_listed(strays)}, first in full row {row:,}; "
            "correct it, add it to data.classes, or add it to data.missing"
        )
    return one_hot(np.array([output_of[str(it)] for it in found])[places], outputs), classes


def unordered(labels: Sequence[Label]) -> InputError:
    """A trained model's outputs already have their classes, so any guess may be wrong."""
    return InputError(
        f"the model does not say which output each of the {_listed(labels)} has; list them in "
        "data.classes, in the order of its outputs"
    )


def _from_scores(y: Floats, outputs: int) -> Floats:
    if y.shape[1] != outputs:
        raise InputError(
            f"has {y.shape[1]} target columns for {outputs} outputs; a classifier takes one column "
            "of labels, or one column a class"
        )
    tied = np.flatnonzero((y == y.max(axis=1, keepdims=True)).sum(axis=1) > 1)
    if tied.size:
        raise InputError(f"the targets of full row {tied[0] + 1} name no single class")
    return one_hot(y.argmax(axis=1), outputs)


def _classes_of(found: Sequence[Any], outputs: int) -> tuple[Label, ...]:
    if all(isinstance(it, int) and 0 <= it < outputs for it in found):
        return tuple(range(outputs))
    if len(found) != outputs:
        raise InputError(
            f"has {_listed(sorted(found))}, but the network has {outputs} outputs; give it one "
            "a class, or list every class in data.classes"
        )
    return tuple(sorted(found))


def _number(label: Label) -> Label:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _listed(labels: Sequence[Label]) -> str:
    shown = ", ".join(f"{it!r:.30}" for it in labels[:_SHOWN]) + ", ..." * (len(labels) > _SHOWN)
    return f"{len(labels):,} labels ({shown})" if len(labels) > 1 else f"label {shown}"
