"""An hls4ml project as a model, with the types and tables that give its C simulation's bits."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number
from fixloop.models.hls4ml_sources import Call, Project
from fixloop.models.model import (
    SUPPORTED,
    Activation,
    Dense,
    Model,
    activated,
    check_depth,
    check_parameters,
    leaky_relu,
)

_TRAINING_PRESET = "wide"  # for the roles that inference does not have
_STRATEGIES = ("latency", "resource")


@dataclass
class _Network:
    project: Project
    layers: list[Dense] = field(default_factory=list)
    formats: list[dict[str, Format]] = field(default_factory=list)
    reuse: list[int] = field(default_factory=list)
    input: Format | None = None
    gives_logits: bool = False

    def add(self, call: Call) -> None:
        if self.gives_logits:
            raise InputError("is not supported after a softmax")
        if call.function == "dense":
            self._add_dense(call)
        elif call.function in ("relu", "leaky_relu", "tanh", "sigmoid"):
            self._add_activation(call)
        elif call.function in ("linear", "repack_stream"):
            self._add_cast(self.project.format(call.types[0]), self.project.format(call.types[1]))
        elif call.function == "softmax" and self.layers:
            self.gives_logits = True
        else:
            raise InputError(f"is not supported; {SUPPORTED}")

    def as_model(self) -> Model:
        model = Model.of(self.layers, self.gives_logits)
        reuse = self.reuse[0] if len(set(self.reuse)) == 1 else self.reuse
        datapath = {"reuse": reuse} if reuse != 1 else {}
        return replace(model, precision=self._precision(), datapath=datapath)

    def _add_dense(self, call: Call) -> None:
        config, format = call.config, self.project.format
        inputs, outputs, reuse = (int(config[key]) for key in ("n_in", "n_out", "reuse_factor"))
        _check_kernel(config)
        check_depth(len(self.layers) + 1)
        check_parameters(inputs * outputs + sum(it.weight.size for it in self.layers))
        flat = self.project.values(call.arguments[1], inputs * outputs)
        # hls4ml keeps weights in × out, but turns them round for its Resource strategy.
        resource = config["strategy"] == "resource"
        weight = flat.reshape(outputs, inputs) if resource else flat.reshape(inputs, outputs).T
        bias = self.project.values(call.arguments[2], outputs)
        has_bias = bias.any() or format(config["bias_t"]).width != 1
        self.layers.append(Dense(weight, bias if has_bias else None))
        self.input = self.input or format(call.types[0])
        self.reuse.append(reuse if resource and reuse < inputs else 1)
        types = {
            "weight": config["weight_t"],
            "bias": config["bias_t" if has_bias else "weight_t"],
            "accumulator": config["accum_t"],
            "activation": call.types[1],
        }
        self.formats.append({role: format(name) for role, name in types.items()})

    def _add_activation(self, call: Call) -> None:
        format, formats = self.project.format, {}
        activation: Activation = call.function
        if call.function == "leaky_relu":
            formats["activation_slope"] = format(call.types[1])
            slope, _ = cast_number(float(call.arguments[0]), formats["activation_slope"])
            activation = leaky_relu(slope)
        elif call.function != "relu":
            formats["activation_table"] = format(call.config["table_t"])
            activation = {"name": call.function, "table_size": int(call.config["table_size"])}
            activation |= {"always_table": True} if format(call.types[0]).is_float else {}
        if self.layers and self.layers[-1].activation == "linear":
            raise InputError("is not supported after a linear layer that rounds a second time")
        self.layers = list(activated(self.layers, activation))
        self.formats[-1] |= formats | {"activated": format(call.types[-1])}

    def _add_cast(self, source: Format, result: Format) -> None:
        """Of two casts in a row, one can go if it changes no value."""
        if _holds_all(result, source):
            return
        if not self.layers or self.layers[-1].activation:
            raise InputError(f"is not supported here, as it rounds {source} to {result}")
        formats = self.formats[-1]
        if _holds_all(formats["activation"], formats["accumulator"]):
            formats["activation"] = result
        else:
            self.layers = list(activated(self.layers, "linear"))
            formats["activated"] = result

    def _precision(self) -> dict[str, Any]:
        layers = {
            str(number): {
                role: str(format)
                for role, format in formats.items()
                if role != "activated" or format != formats["activation"]
            }
            for number, formats in enumerate(self.formats)
        }
        last = self.formats[-1]
        target = _target_format(last.get("activated", last["activation"]))
        ends = {"input": str(self.input), "target": str(target)}
        return {"preset": _TRAINING_PRESET, **ends, "layers": layers}


def read_hls4ml(path: Path) -> Model:
    network, previous = _Network(Project(path)), None
    for call in network.project.calls():
        try:
            if previous is None and call.source not in network.project.ports:
                raise InputError("comes first, but does not take the top function's input")
            if previous not in (None, call.source):
                raise InputError(f"is not supported on a branch; {SUPPORTED}")
            with np.errstate(all="ignore"):
                network.add(call)
            previous = call.result
        except InputError as error:
            raise InputError(f"nnet::{call.function} of {call.source}: {error}") from None
        except (ValueError, LookupError):
            raise InputError(
                f"nnet::{call.function} of {call.source}: its call, or its config in "
                "parameters.h, is not as hls4ml writes it"
            ) from None
    if previous and previous not in network.project.ports:
        raise InputError(
            f"its last layer gives {previous:.60}, which is not the top function's output"
        )
    return network.as_model()


def _check_kernel(config: dict[str, str]) -> None:
    if config["strategy"] not in _STRATEGIES:
        raise InputError(f"the strategy {config['strategy']:.40} is not supported")
    if (product := config["product"].partition("<")[0]) != "product::mult":
        raise InputError(f"{product:.40} is not supported; only plain multiplication is")
    inputs, reuse = int(config["n_in"]), int(config["reuse_factor"])
    if min(inputs, reuse) < 1 or (
        config["strategy"] == "resource" and max(inputs, reuse) % min(inputs, reuse)
    ):
        raise InputError(f"a reuse factor of {reuse} for {inputs} inputs is not supported")


def _holds_all(format: Format, other: Format) -> bool:
    if format.is_float or other.is_float:
        return format == other
    return format.lsb <= other.lsb and format.holds(other.lowest) and format.holds(other.highest)


def _target_format(output: Format) -> Format:
    """The output's step, with room for the 1 of a one-hot row. It rounds and saturates."""
    if output.is_float:
        return output
    integer = max(output.integer + (not output.signed), 2)
    width = max(output.width - output.integer, 0) + integer
    return Format(width, integer, True, "AP_RND", "AP_SAT")
