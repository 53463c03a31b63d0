"""Projects written by the hls4ml package, from layer lists so that no framework is needed."""

from itertools import pairwise

import numpy as np
from hls4ml.converters import create_config
from hls4ml.model.graph import ModelGraph

DEFAULT = "fixed<16,6>"


def write_project(
    folder,
    sizes,
    activations,
    types=None,
    *,
    default=DEFAULT,
    strategy="Latency",
    reuse=1,
    biases=None,
    table_size=1024,
    seed=0,
    writer=None,
    **options,
):
    """Dense layer n is `dense{n}`, and is followed by the layers that `activations[n]` names."""
    draws = np.random.default_rng(seed)
    layers = [{"class_name": "InputLayer", "name": "x", "input_shape": [sizes[0]]}]
    for number, shape in enumerate(pairwise(sizes)):
        layers.append(_dense(f"dense{number}", shape, not biases or biases[number], draws))
        layers += [_activation(it, number, table_size) for it in activations[number].split()]
    config = create_config(output_dir=str(folder), **{"backend": "Vitis", **options})
    config["WriterConfig"] |= writer or {}
    config["HLSConfig"] = {
        "Model": {"Precision": {"default": default}, "ReuseFactor": reuse, "Strategy": strategy},
        "LayerName": {name: {"Precision": own} for name, own in (types or {}).items()},
    }
    project = ModelGraph.from_layer_list(config, layers)
    project.write()
    return project


def _dense(name, shape, has_bias, draws):
    return {
        "class_name": "Dense",
        "name": name,
        "n_in": shape[0],
        "n_out": shape[1],
        "weight_data": draws.normal(size=shape),
        "bias_data": draws.normal(size=shape[1]) if has_bias else None,
        "use_bias": has_bias,
    }


def _activation(kind, number, table_size):
    layer = {"class_name": "Activation", "name": f"{kind}{number}", "activation": kind}
    special = {
        "leaky_relu": {"class_name": "LeakyReLU", "activation": "LeakyReLU", "activ_param": 0.3},
        "softmax": {"class_name": "Softmax", "axis": -1},
    }
    return layer | {"table_size": table_size} | special.get(kind, {})
