"""The APyTypes peer: the same step on whole arrays, as its manual teaches.

Its accumulator context casts each product. The bias joins after the sum and norms come from
NumPy, which is faster and gives the spec's bits until an accumulator overflows.
"""

import math
from functools import partial

import apytypes
import numpy as np
from apytypes import APyFixed, APyFixedAccumulatorContext, APyFixedArray

from fixloop import quantize
from fixloop.engine.learner import Learner

ROUNDING = {"AP_TRN": apytypes.QuantizationMode.TRN, "AP_RND": apytypes.QuantizationMode.RND}
OVERFLOW = {"AP_WRAP": apytypes.OverflowMode.WRAP, "AP_SAT": apytypes.OverflowMode.SAT}


class Role:
    def __init__(self, fmt):
        self.fmt = fmt
        self.bits = (fmt.integer, fmt.width - fmt.integer)
        self.modes = (*self.bits, ROUNDING[fmt.rounding], OVERFLOW[fmt.overflow])

    def load(self, values):
        return APyFixedArray.from_float(quantize(values, str(self.fmt)), *self.bits)

    def scalar(self, value):
        return APyFixed.from_float(value, 8, 54).cast(*self.modes)

    def product(self, left, right):
        integer, fraction, rounding, overflow = self.modes
        with APyFixedAccumulatorContext(integer, fraction, rounding, overflow):
            return left @ right


def divide(values, count, role):
    if count & (count - 1) == 0:
        return (values >> count.bit_length() - 1).cast(*role.modes)
    guard = count.bit_length() + max(role.bits[1] + 1 - values.frac_bits, 0)
    # A quotient gains as many fraction bits as its divisor has integer bits.
    divisor = APyFixed.from_float(count, guard + 1, 0)
    return (values / divisor).cast(*role.modes)


def gradients(roles, parameters, x, y):
    """G as a list of W and b, layer by layer."""
    inputs, masks = [x], []
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        z = roles["accumulator"].product(inputs[-1], weight.T) + bias
        z = z.cast(*roles["activation"].modes)
        if len(inputs) < len(parameters) // 2:
            masks.append(APyFixedArray.from_array((z > 0).view(np.int8), 2, 0))
            inputs.append((z * masks[-1]).cast(*roles["activation"].bits))
    delta = divide((z - y) << 1, y.shape[1], roles["gradient"])
    found = []
    for weight, a in zip(parameters[-2::-2], inputs[::-1], strict=True):
        sums = (roles["batch_accumulator"].product(delta.T, a), delta.sum(0))
        found[:0] = [divide(total, x.shape[0], roles["gradient"]) for total in sums]
        if masks:
            delta = roles["accumulator"].product(delta, weight) * masks.pop()
            delta = delta.cast(*roles["gradient"].modes)
    return found


def flat(tensors):
    return np.concatenate([tensor.to_numpy() for tensor in tensors], axis=None)


def distance(u, v):
    difference = u - v
    return math.sqrt(difference @ difference)


def train(roles, throttle, learning_rate, parameters, batches, steps):
    descent = -roles["rate"].scalar(learning_rate)
    update, weight = roles["update"].modes, roles["weight"].modes
    previous, instability = None, 0.0
    for step in range(steps):
        found = gradients(roles, parameters, *batches[step % len(batches)])
        theta, gradient = flat(parameters), flat(found)
        if previous:
            moved = distance(theta, previous[0]) + throttle["epsilon"]
            instability += throttle["ema"] * (distance(gradient, previous[1]) / moved - instability)
        previous = theta, gradient
        alpha = max(1 / (1 + throttle["beta"] * instability), throttle["alpha_min"])
        alpha = roles["rate"].scalar(alpha)
        parameters = [
            (w + ((g * descent).cast(*update) * alpha).cast(*update)).cast(*weight)
            for w, g in zip(parameters, found, strict=True)
        ]
    return flat(parameters)


def prepare(case):
    """Return `train(steps)`, which gives the final θ. Batches are cast and cut beforehand."""
    apytypes.reset_thread_pool(1)
    loop, (x, y, theta) = case.loop, case.data()
    roles = {role: Role(fmt) for role, fmt in loop.precision[0].items()}
    parameters = [roles["weight"].load(part) for pair in loop.unpack(theta) for part in pair]
    distinct = len(x) // math.gcd(len(x), loop.batch)
    rows = np.arange(distinct * loop.batch).reshape(distinct, -1) % len(x)
    batches = [(roles["input"].load(x[batch]), roles["target"].load(y[batch])) for batch in rows]
    throttle = Learner(loop, theta).controller
    return partial(train, roles, throttle, loop.learning_rate, parameters, batches)
