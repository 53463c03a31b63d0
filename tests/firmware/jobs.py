"""Small runs, and their traces as a faithful implementation would print them."""

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.firmware.job import Job, Phase
from fixloop.firmware.trace import trace_table
from fixloop.firmware.trace_text import parse_trace
from fixloop.firmware.verify import verify

SETTINGS = {
    "layers": [3, 5, 2],
    "batch": 3,
    "learning_rate": 0.05,
    "precision": "wide",
    "controller": "dynamic_global_throttle",
}


def make_job(seed=0, steps=20, gain=4, rows=17, **settings):
    """Random data, whose inputs grow `gain` times for the second half of the run."""
    loop, rng = Loop.build(**SETTINGS | settings), np.random.default_rng(seed)
    x, y = (rng.uniform(-1, 1, (rows, loop.layers[end])) for end in (0, -1))
    if loop.loss == "cross_entropy":
        y = np.eye(loop.layers[-1])[y.argmax(axis=1)]
    phases = Phase(x, y, steps // 2), Phase(gain * x, y, steps - steps // 2)
    return Job("small", loop, rng.uniform(-1, 1, loop.parameter_count), phases).resolved()


def opened_steps(job):
    learner, batch = Learner(job.loop, job.theta, log="basic"), job.loop.batch
    for x, y, steps in job.phases:
        for step in range(steps):
            rows = np.arange(step * batch, (step + 1) * batch) % len(x)
            yield learner.step(x[rows], y[rows])


def spelled(value, format, notation):
    if format.is_float or notation == "real":
        return repr(value)
    code = int(value / format.lsb)
    return str(code) if notation == "codes" else f"{code % 2**format.width:x}"


def trace_lines(job, tensors=None, notation="codes", every=1):
    known = {str(place): entry for place, entry in trace_table(job.loop).items()}
    tensors = tensors or list(known)
    lines = ["fixloop-trace 1", f"values {notation}", f"steps 0 {job.steps - 1} {every}"]
    lines.append(f"tensors {' '.join(tensors)}")
    for step, opened in list(enumerate(opened_steps(job)))[::every]:
        for name in tensors:
            tensor, layer = known[name].place
            values = np.ravel(opened[tensor] if layer is None else opened[tensor][layer])
            words = [spelled(value, known[name].format, notation) for value in values.tolist()]
            lines.append(f"{step} {name} {' '.join(words)}")
    return [*lines, "end"]


def check(job, lines, reference="engine"):
    return verify(job, parse_trace(lines, job.loop, job.steps), reference)
