"""The SGD kernels of Rosetta's spam filter (github.com/cornell-zhang/rosetta), without the sigmoid.

Use it as datapath = "rosetta.py:step", with bias = false and batch = 1.
"""


def step(t, x, y):
    t.require(t.batch == 1, "its batch is 1")
    t.fix_loss("half_sse")
    t.role("DataType", follows="input")
    t.role("FeatureType", follows="accumulator")
    w = t.parameter("weight", "FeatureType")

    a = t.cast("DataType", x, "input")
    target = t.cast("FeatureType", y, "target")
    output = t.mac("FeatureType", a, w.T, "activation")
    t.output(output, target)

    delta = t.cast("FeatureType", output - target, "delta")
    gradient = t.cast("FeatureType", delta.T * a, "weight_gradient")
    t.assign(w, w - t.rate("FeatureType") * gradient)
