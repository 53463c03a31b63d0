"""DRIFT-1 to DRIFT-11: what a step sees of a row. All of it is binary64.

A drift is a mapping with the keys of its clause and a `kind`. A `teacher` drift holds its new
`teacher`: a list of (W, b), with b None or empty where there is no bias.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Drift: TypeAlias = Mapping[str, Any]
Row: TypeAlias = list[float]
Teacher: TypeAlias = Sequence[tuple[Sequence[Sequence[float]], Sequence[float] | None]]


class Sample(NamedTuple):
    x: Row
    y: Row


def acts_at(drift: Drift, step: int) -> bool:
    """A spike lasts one step (DRIFT-3), and every other drift stays."""
    return bool(step == drift["step"] if drift.get("kind") == "spike" else step >= drift["step"])


def for_each_input(setting: float | Sequence[float], count: int) -> Row:
    return list(setting) if isinstance(setting, Sequence) else [setting] * count


def ramp_progress(drift: Drift, step: int) -> float:
    """DRIFT-2: p."""
    return float((step - drift["step"] + 1) / drift["length"])


def gains_and_offsets(drift: Drift, step: int, count: int) -> tuple[Row, Row]:
    gains = for_each_input(drift.get("gain", 1.0), count)
    offsets = for_each_input(drift.get("offset", 0.0), count)
    if drift.get("kind") == "ramp" and (p := ramp_progress(drift, step)) < 1:
        return [1 + p * (gain - 1) for gain in gains], [p * offset for offset in offsets]
    return gains, offsets


def affine(value: float, gain: float, offset: float, clip: Sequence[float] | None) -> float:
    """DRIFT-1."""
    moved = gain * value + offset
    return moved if clip is None else min(max(moved, clip[0]), clip[1])


def kill_inputs(drift: Drift, row: Row) -> Row:
    """DRIFT-4."""
    return [drift.get("value", 0.0) if i in drift["inputs"] else x for i, x in enumerate(row)]


def drift_row(drift: Drift, step: int, row: Row) -> Row:
    if drift.get("kind") == "dead_input":
        return kill_inputs(drift, row)
    terms = zip(row, *gains_and_offsets(drift, step, len(row)), strict=True)
    return [affine(value, gain, offset, drift.get("clip")) for value, gain, offset in terms]


def moves_source(drift: Drift) -> bool:
    """DRIFT-5."""
    return bool(drift.get("targets", "stay") == "follow")


def weighted_sum(bias: float, weights: Sequence[float], inputs: Row) -> float:
    total = bias
    for weight, value in zip(weights, inputs, strict=True):
        total = total + weight * value
    return total


def teach(teacher: Teacher, source: Row) -> Row:
    """DRIFT-5: the teacher's output."""
    z = source
    for number, (weight, bias) in enumerate(teacher):
        a = [max(value, 0.0) for value in z] if number else z
        z = [weighted_sum(bias[j] if bias else 0.0, row, a) for j, row in enumerate(weight)]
    return z


def seen_at(
    drifts: Sequence[Drift],
    step: int,
    sample: Sample,
    teacher: Teacher = (),
    noise: Sequence[float] | None = None,
    shift: int | None = None,
) -> Sample:
    """DRIFT-5: the input and target that a step takes in place of `sample`."""
    x, source, retaught = sample.x, sample.x, False
    for drift in (drift for drift in drifts if acts_at(drift, step)):
        if drift.get("kind") == "teacher":
            teacher, retaught = drift["teacher"], True
            continue
        x = drift_row(drift, step, x)
        if moves_source(drift):
            source, retaught = drift_row(drift, step, source), True
    if not retaught:
        return Sample(x, sample.y)
    y = teach(teacher, source)
    if shift is not None:
        return Sample(x, taught_class(y, shift))
    return Sample(x, y if noise is None else [a + n for a, n in zip(y, noise, strict=True)])


def probe(
    drifts: Sequence[Drift],
    steps: int,
    sample: Sample,
    teacher: Teacher = (),
    noise: Sequence[float] | None = None,
    shift: int | None = None,
) -> Sample:
    """DRIFT-6: a row as the last of `steps` steps would see it, without spikes."""
    lasting = [drift for drift in drifts if drift.get("kind") != "spike"]
    return seen_at(lasting, steps - 1, sample, teacher, noise, shift)


def fitted(scaling: str, column: Row, pretraining_rows: int) -> tuple[float, float]:
    """DRIFT-7: a column's offset and divisor."""
    if scaling == "none":
        return 0.0, 1.0
    first = column[:pretraining_rows] or column
    if scaling == "power_of_two":
        return 0.0, full_scale(first if any(first) else column)
    if min(first) == max(first):
        return first[0], late_divisor(scaling, column)
    if scaling == "standard":
        return statistics.mean(first), statistics.pstdev(first)
    return min(first), max(first) - min(first)


def full_scale(values: Row) -> float:
    """DRIFT-7: the least power of two that no magnitude exceeds."""
    peak, power = max(map(abs, values)) or 1.0, 1.0
    while power < peak:
        power *= 2
    while power / 2 >= peak:
        power /= 2
    return power


def late_divisor(scaling: str, column: Row) -> float:
    """DRIFT-7: for a column whose fitted rows hold one value."""
    squares = [(value - column[0]) ** 2 for value in column if value != column[0]]
    if not squares:
        return abs(column[0]) or 1.0
    return (
        math.sqrt(statistics.mean(squares)) if scaling == "standard" else max(column) - min(column)
    )


def scaled(row: Row, fits: Sequence[tuple[float, float]]) -> Row:
    return [(value - offset) / divisor for value, (offset, divisor) in zip(row, fits, strict=True)]


def file_inputs(
    drifts: Sequence[Drift], step: int, readings: Row, fits: Sequence[tuple[float, float]]
) -> Row:
    """DRIFT-7: first the drift, and then the scaling."""
    return scaled(seen_at(drifts, step, Sample(readings, [])).x, fits)


def tapped(table: Sequence[Row], row: int, taps: int, at_rest: Row) -> Row:
    """DRIFT-9."""
    return [
        table[row - age][column] if age <= row else at_rest[column]
        for column in range(len(at_rest))
        for age in range(taps)
    ]


def classifies(study: Mapping[str, Any]) -> bool:
    """DRIFT-10."""
    return study.get("loss") == "cross_entropy" or bool(study["data"].get("classes"))


def labels_of(column: Sequence[Any], classes: Any, outputs: int) -> list[Any]:
    """DRIFT-10: the label of each output."""
    if isinstance(classes, list):
        return classes
    numbers = list(range(outputs))
    return numbers if all(label in numbers for label in column) else sorted(set(column))


def one_hot(number: int, outputs: int) -> Row:
    return [float(output == number) for output in range(outputs)]


def taught_class(outputs: Row, shift: int) -> Row:
    """DRIFT-11: the target for these outputs of the teacher, with the row's label noise."""
    return one_hot((outputs.index(max(outputs)) + shift) % len(outputs), len(outputs))


def gives_model(study: Mapping[str, Any]) -> bool:
    """DRIFT-8."""
    return isinstance(study.get("theta"), list)


def pretrains(study: Mapping[str, Any]) -> bool:
    """DRIFT-8."""
    given = study.get("pretraining", {})
    if 0 in (given.get("steps"), given.get("rows")):
        return False
    return not gives_model(study) or any(key != "rows" for key in given)


def scaling_of(study: Mapping[str, Any]) -> str:
    """DRIFT-8 and DRIFT-9."""
    datapath = study.get("datapath")
    name = datapath["name"] if isinstance(datapath, Mapping) else datapath
    default = "power_of_two" if name == "lms" and study["data"].get("taps", 1) > 1 else "standard"
    return str(study["data"].get("scaling", "none" if gives_model(study) else default))


def pretraining_rows(study: Mapping[str, Any]) -> int:
    """DRIFT-8, for a file."""
    needed = pretrains(study) or scaling_of(study) != "none"
    return int(study.get("pretraining", {}).get("rows", 1000 if needed else 0))
