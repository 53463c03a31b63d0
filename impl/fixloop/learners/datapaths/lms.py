"""An LMS filter that rounds η·e before it multiplies by the input (clause FIRMWARE-6)."""

from fixloop.learners.datapaths import default
from fixloop.learners.step import Step
from fixloop.program.tensor import Tensor
from fixloop.settings import Settings


class LmsOptions(Settings):
    pass


def step(t: Step, x: Tensor, y: Tensor, options: LmsOptions) -> None:
    t.require(len(t.layers) == 1, f"it has one layer, not {len(t.layers)}")
    t.require(t.batch == 1, f"its batch is 1, not {t.batch}")
    t.fix_loss("half_sse")
    (a,), output, target = default.forward(t, x, y, default.DefaultOptions())

    t.cite("FIRMWARE-6")
    delta = t.cast("gradient", output - target, "delta", counter="delta")
    scaled = t.cast("scaled_error", -t.rate() * delta, follows="update")
    t.name("weight_gradient", delta.T * a)
    t.cast("update", scaled.T * a, "raw_weight_update", pressed=False)
    if t.has_bias:
        t.name("bias_gradient", t.real(delta))
        t.cast("update", scaled, "raw_bias_update", pressed=False)
    default.apply_updates(t, t.parameters, default.DefaultOptions())
