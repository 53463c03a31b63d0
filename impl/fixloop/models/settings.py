"""The settings that a model stands for, laid under those that the user gave."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.models.model import Activation, Model

OWN_TYPES = "model"
"""The name of the preset that holds a model's own formats."""


def with_model(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` holds only the keys that the user set, and not `model`."""
    if "theta" in given:
        raise InputError("theta: the model gives θ; leave one of the two out")
    if model.ends_in_one_probability and given.get("loss") == "cross_entropy":
        model = model.as_two_classes()
    _check_same(given, "layers", list(model.layers))
    _check_same(given, "bias", model.bias)
    own = {"layers": model.layers, "bias": model.bias, "theta": model.theta_values}
    loss = {"loss": "cross_entropy"} if model.gives_logits else {}
    scaling = {"input_scaling": model.scaling.as_dict()} if model.scaling else {}
    if scaling and "input_scaling" in given:
        raise InputError("input_scaling: the model scales its inputs itself; leave it out")
    parts = _activations(model, given) | _precision(model, given) | _datapath(model, given)
    return {**loss, **given, **own, **scaling, **parts, **_classes(model, given)}


def _classes(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """A study's file may lack a class, so its labels alone do not say which output each has."""
    data = given.get("data")
    if not (model.classes and isinstance(data, dict) and data.get("file")):
        return {}
    if not isinstance(data.get("classes"), list | tuple | np.ndarray):
        return {"data": data | {"classes": model.classes}}
    _check_class_order(data["classes"], model.classes)
    return {}


def _check_class_order(listed: Iterable[Any], own: tuple[str | int, ...]) -> None:
    """A file may name or number the classes otherwise, but a name keeps its output."""
    output_of = {label: output for output, label in enumerate(own)}
    for output, label in enumerate(listed):
        if isinstance(label, str) and output_of.get(label, output) != output:
            raise InputError(
                f"data.classes: {label!r:.40} is output {output}, but the model's output "
                f"{output_of[label]}; leave data.classes out, as the model holds its labels"
            )


def _check_same(given: Mapping[str, Any], key: str, own: Any) -> None:
    if key in given and np.array(given[key], dtype=object).tolist() != own:
        raise _conflict(key, given[key], own)


def _conflict(key: str, given: Any, own: Any) -> InputError:
    return InputError(f"{key} is {given!r:.80}, but the model's is {own!r:.120}; leave `{key}` out")


def _activations(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    if model.activations is None:
        return {}
    settings: dict[str, Any] = {}
    if own := list(model.activations):
        asked = given.get("activation", own)
        each = asked if isinstance(asked, list | tuple) else [asked] * len(own)
        if len(each) != len(own) or not all(map(_agrees, each, own)):
            raise _conflict("activation", asked, own)
        merged = list(map(_merged, each, own))
        settings["activation"] = merged[0] if merged == merged[:1] * len(own) else merged
    last, asked = model.output_activation, given.get("output_activation", model.output_activation)
    if not _agrees(asked, last):
        raise _conflict("output_activation", asked, last)
    return settings | ({"output_activation": _merged(asked, last)} if last else {})


def _options(activation: Any) -> dict[str, Any]:
    return dict(activation) if isinstance(activation, Mapping) else {"name": activation}


def _agrees(asked: Any, own: Activation | None) -> bool:
    """The user may add options, such as the size of a table, but change none."""
    return all(_options(asked).get(key, value) == value for key, value in _options(own).items())


def _merged(asked: Any, own: Activation) -> Activation:
    options = _options(asked) | _options(own)
    return options if len(options) > 1 else own


def _precision(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    asked = given.get("precision", OWN_TYPES if model.precision else "float")
    changes = dict(asked) if isinstance(asked, Mapping) else {"preset": asked}
    if changes.pop("preset", None) != OWN_TYPES:
        return {}
    if not model.precision:
        raise InputError(f'precision: "{OWN_TYPES}" needs a model with types, as hls4ml\'s have')
    overrides = changes.pop("layers", {})
    if not isinstance(overrides, Mapping) or not all(
        isinstance(it, Mapping) for it in overrides.values()
    ):
        raise InputError("precision: layers: expected layer numbers, each with a table of roles")
    layers = {
        number: {role: format for role, format in formats.items() if role not in changes}
        for number, formats in model.precision["layers"].items()
    }
    for number, formats in overrides.items():
        layers[str(number)] = {**layers.get(str(number), {}), **formats}
    return {"precision": {**model.precision, **changes, "layers": layers}}


def _datapath(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    asked = _options(given.get("datapath", "default"))
    is_default = asked.get("name") == "default"
    return {"datapath": {**model.datapath, **asked}} if is_default and model.datapath else {}
