"""Writes the files of this folder with the frameworks' own exporters.

Run `python make.py pytorch`, `scikit` or `keras` here. Beside each NAME.onnx goes NAME.json, with a
few inputs and what the framework itself answers. The files were made with torch 2.13.0,
scikit-learn 1.9.1, skl2onnx 1.20.0, Keras 3.16.0, TensorFlow 2.22.1 and tf2onnx 1.17.0.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

draws = np.random.default_rng(0)


def finish(name, x, y):
    """Keep the answers, and drop the exporter's notes, which hold paths of this machine."""
    answers = {"x": np.reshape(x, (len(x), -1)).tolist(), "y": np.asarray(y).tolist()}
    Path(f"{name}.json").write_text(json.dumps(answers) + "\n")
    model = onnx.load(f"{name}.onnx", load_external_data=False)
    for node in model.graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    Path(f"{name}.onnx").write_bytes(model.SerializeToString())


def pytorch():
    import torch
    from torch import nn

    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(6, 5, bias=False), nn.Linear(5, 3, bias=False)

        def forward(self, x):
            hidden = torch.sigmoid(self.first((x.view(x.size(0), -1) - 0.5) / 0.25))
            return torch.log_softmax(self.second(hidden), dim=1)

    torch.manual_seed(0)
    hidden = [nn.Linear(6, 48), nn.LeakyReLU(0.1), nn.Dropout(), nn.Linear(48, 4), nn.Tanh()]
    plain = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(4, 3), nn.Softmax(dim=1))
    x = torch.randn(3, 2, 3)
    newer = {"dynamic_shapes": ({0: "rows"},)}
    older = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    for name, network in (("sequential", plain.eval()), ("view", Viewing().eval())):
        for exporter, options in (("dynamo", newer), ("script", older)):
            torch.onnx.export(network, (x,), f"pytorch_{exporter}_{name}.onnx", **options)
            finish(f"pytorch_{exporter}_{name}", x.numpy(), network(x).detach())


def scikit():
    from skl2onnx import to_onnx
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    x = draws.normal(10, 3, (60, 4)).astype(np.float32)
    three = np.array(["cat", "dog", "eel"])[x[:, :3].argmax(axis=1)]
    two, numbers = (x[:, 0] > x[:, 1]).astype(int), x[:, :2] - x[:, 2:]
    small = {"hidden_layer_sizes": [5], "random_state": 0}
    for name, steps, y in (
        ("classifier", [StandardScaler(), MLPClassifier(**small)], three),
        ("binary", [MLPClassifier(activation="tanh", **small)], two),
        ("regressor", [MinMaxScaler(), MLPRegressor(activation="logistic", **small)], numbers),
        ("logistic", [StandardScaler(), LogisticRegression()], three),
        ("logistic_binary", [LogisticRegression()], two),
        ("linear", [LinearRegression()], numbers),
    ):
        fitted = make_pipeline(*steps).fit(x, y)
        onnx.save(to_onnx(fitted, x[:1]), f"scikit_{name}.onnx")
        finish(f"scikit_{name}", x[:3], getattr(fitted, "predict_proba", fitted.predict)(x[:3]))


def keras():
    import keras
    import tensorflow as tf
    import tf2onnx
    from keras import layers

    keras.utils.set_random_seed(0)
    start = {"bias_initializer": "random_normal"}
    classifier = [
        keras.Input((2, 3)),
        layers.Flatten(),
        layers.Rescaling(0.5, offset=-1),
        layers.Dense(5, "relu", **start),
        layers.Dropout(0.2),
        layers.Dense(4, use_bias=False),
        layers.LeakyReLU(0.25),
        layers.Dense(3, "softmax", **start),
    ]
    binary = [keras.Input((2, 3)), layers.Reshape((6,)), layers.Dense(4, "tanh", **start)]
    binary.append(layers.Dense(1, "sigmoid", **start))
    x = draws.normal(size=(3, 2, 3)).astype(np.float32)
    for name, stack in (("classifier", classifier), ("binary", binary)):
        network = keras.Sequential(stack)
        y = network(x)
        network.export(f"keras_export_{name}.onnx", format="onnx")
        finish(f"keras_export_{name}", x, y)
        signature = [tf.TensorSpec((None, 2, 3))]
        traced = tf.function(network)
        tf2onnx.convert.from_function(traced, signature, output_path=f"keras_tf2onnx_{name}.onnx")
        finish(f"keras_tf2onnx_{name}", x, y)


if __name__ == "__main__":
    {"pytorch": pytorch, "scikit": scikit, "keras": keras}[sys.argv[1]]()
