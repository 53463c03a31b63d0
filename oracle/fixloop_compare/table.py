"""The table of a step: what it computes, in which order, in which format and by which clause."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fixloop_compare.clauses import DATAPATH_CLAUSES, RAIL_CLAUSES, chosen_clause, law_clause
from fixloop_oracle import additions, shift, shift_registers
from fixloop_oracle.loop import Loop

Opened = dict[str, Any]  # what `Learner.step` returns


class Entry(NamedTuple):
    """A tensor of one layer, or with no layer a value of the whole step."""

    name: str
    layer: int | None
    format: Any  # its text, or an object that prints as its text
    clause: str

    def value_in(self, opened: Opened) -> Any:
        """None for a tensor that this run lacks, such as a bias, or that is not offered."""
        if self.name not in opened:
            return opened["log"].get(self.name) if self.layer is None else None
        return opened[self.name] if self.layer is None else opened[self.name][self.layer]


StepTable = Sequence[Entry]
"""In the order of computing, so that the first entry that differs is the cause."""


def entry_at(table: StepTable, name: str, layer: int | None) -> Entry:
    return {(entry.name, entry.layer): entry for entry in table}[name, layer]


def loop_table(loop: Loop) -> StepTable:
    """The step of any datapath that the oracle has, with what the run's choices add to it."""
    table = [_as_chosen(loop, entry) for entry in _datapath_table(loop)]
    for entry in _added_tensors(loop):
        table.insert(_place_of(entry, table), entry)
    before_alpha = table.index(entry_at(table, "alpha_least", None))
    table[before_alpha:before_alpha] = _shift_registers(loop)
    return tuple(table)


def _shift_registers(loop: Loop) -> Iterator[Entry]:
    if loop.controller["name"] != shift_registers.LAW:
        return
    for name, layers in shift.layers_with(loop).items():
        yield from (Entry(name, layer, loop.format(name, layer), "SHIFT-1") for layer in layers)
    for name in shift_registers.DEMANDS[: 1 + (loop.batch > 1)]:
        format = loop.format("stiffness", 0)
        yield from (Entry(name, layer, format, "SHIFT-2") for layer in loop.learning_layers)


def _added_tensors(loop: Loop) -> Iterator[Entry]:
    if "schedule" in loop.choices.changed():
        yield Entry(
            "learning_rate", None, loop.format(loop.design.learning_rate_role, 0), "OPTIMIZER-6"
        )
    for name, added in additions.tensors(loop).items():
        for layer in range(len(loop.precision)):
            is_uncast = name == "probability" and not additions.has_tabled_softmax(loop)
            format = "float" if is_uncast else loop.format(added.role, layer)
            yield Entry(name, layer, format, added.clause)


def _place_of(added: Entry, table: StepTable) -> int:
    """Just after its layer's z, or else just before the first tensor that it bears on."""
    places = [(entry.name, entry.layer) for entry in table]
    if added.name in ("activated", "probability", "softmax_sum"):
        return places.index(("activation", added.layer)) + 1
    if added.name.endswith("_residual"):
        return len(table)
    effect = {"learning_rate": "input", "energy": "scaled_error"}.get(
        added.name, "raw_weight_update"
    )
    return places.index((effect, 0))


def _as_chosen(loop: Loop, entry: Entry) -> Entry:
    """With the clause, and the format, that the run's choices put in place of the datapath's."""
    part = "bias" if "bias" in entry.name and loop.bias else "weight"
    if entry.name.endswith("_update") and "weight_rounding" in loop.choices.changed():
        entry = entry._replace(format=loop.format(f"fine_{part}_update", entry.layer or 0))
    return entry._replace(clause=chosen_clause(loop, entry.name, entry.layer) or entry.clause)


def _datapath_table(loop: Loop) -> StepTable:
    law = loop.controller["name"]
    if loop.datapath["name"] == "default":
        return default_table(loop.precision, law)
    tensors = list(_named_tensors(loop))
    scaled = ("weight_update", "bias_update", "weight", "bias")
    return (
        *(entry for entry in tensors if entry.name not in scaled),
        *_steering(loop.rate_format, law),
        *(entry for entry in tensors if entry.name in scaled),
    )


def _named_tensors(loop: Loop) -> Iterator[Entry]:
    casts, design = loop.casts(), loop.design
    clause, last = DATAPATH_CLAUSES[loop.datapath["name"]], len(casts) - 1
    places = [(name, layer) for name in design.tensors(True) for layer in range(last + 1)]
    for name, layer in sorted(places, key=_computing_order):
        if counter := design.tensors(layer == last)[name]:
            word = casts[layer].named[counter]
        else:  # ECLAIR's hidden δ, or a Δ_raw
            word = casts[layer + 1].weight if name == "delta" else casts[layer].update
        yield Entry(name, layer, word.format, clause)


def _computing_order(place: tuple[str, int]) -> tuple[int, int]:
    """The data, then the forward pass up the layers, δ down them, and the rest as listed."""
    name, layer = place
    if name in ("accumulator", "activation", "sample_loss"):
        return 1, layer
    return {"input": (0, 0), "target": (0, 0), "delta": (2, -layer)}.get(name, (3, 0))


def default_table(precision: Sequence[Mapping[str, Any]], law: str) -> StepTable:
    """The step of datapath.md, for each layer's format by role and a controller's name."""
    return (
        *_forward_and_back(precision),
        *_parameters(precision, "{}_gradient", "gradient", "BACKPASS-4"),
        *_parameters(precision, "raw_{}_update", "update", "DATAPATH-6"),
        *_steering(precision[0]["rate"], law),
        *_parameters(precision, "{}_update", "update", "DATAPATH-7"),
        *_parameters(precision, "{}", None, _new_theta_clause(law)),
        Entry("input_gradient", None, precision[0]["gradient"], "BACKPASS-3"),
    )


def _forward_and_back(precision: Sequence[Mapping[str, Any]]) -> Iterator[Entry]:
    last = len(precision) - 1
    yield Entry("input", 0, precision[0]["input"], "DATAPATH-2")
    yield Entry("target", last, precision[last]["target"], "DATAPATH-2")
    for layer, roles in enumerate(precision):
        yield Entry("accumulator", layer, roles["accumulator"], "DATAPATH-3")
        yield Entry("activation", layer, roles["activation"], "DATAPATH-4")
    yield Entry("delta", last, precision[last]["gradient"], "BACKPASS-1")
    for layer in reversed(range(last)):
        yield Entry("delta", layer, precision[layer]["gradient"], "BACKPASS-2")


def _parameters(
    precision: Sequence[Mapping[str, Any]], pattern: str, role: str | None, clause: str
) -> Iterator[Entry]:
    """Tensors shaped like θ. With no `role`, weights and biases each keep their own."""
    for part in ("weight", "bias"):
        for layer, roles in enumerate(precision):
            yield Entry(pattern.format(part), layer, roles[role or part], clause)


def _steering(rate: Any, law: str) -> Iterator[Entry]:
    yield Entry("loss", None, "float", "DATAPATH-5")
    yield Entry("curvature", None, "float", "CURVATURE-1")
    yield Entry("instability", None, "float", "CURVATURE-2")
    for name in ("alpha_least", "alpha_greatest", "alpha"):
        yield Entry(name, None, rate, law_clause(law))


def _new_theta_clause(law: str) -> str:
    return f"DATAPATH-8 or {RAIL_CLAUSES[law]}" if law in RAIL_CLAUSES else "DATAPATH-8"
