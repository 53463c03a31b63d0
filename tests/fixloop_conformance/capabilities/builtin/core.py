"""Casts and training. Keywords are those of `fixloop.train`, and bad input raises ValueError."""

import fixloop
from fixloop_conformance.capabilities.core import final_state, open_steps, result_of, run_in_chunks

GROUP = "core"


class Builtin:
    def quantize(self, values, format):
        """Q(values) for a 1-D array and a format's text."""
        return fixloop.quantize(values, format)

    def train(self, **call):
        """A run: {"theta", "log": {field: array}, "stopped", "overflows", "lost_updates"}."""
        run = fixloop.train(**call)
        return result_of(run, run.log)

    def trace(self, **call):
        """The same run as a list of opened steps, {tensor: [array or None for each layer]}."""
        return open_steps(_engine_learner, **call)

    def train_in_chunks(self, chunks, **call):
        """As `train`, but stopping and resuming after each of these numbers of steps."""
        return run_in_chunks(_engine_learner, chunks, **call)

    def datapath_state(self, **call):
        """The list of CONTROL-5 after the same run, as a flat array."""
        return final_state(_engine_learner, **call)["datapath"]

    def hessian(self, *, x, y, layers, theta, bias, loss):
        """The Hessian of the real-valued loss over all rows, as a P × P array."""
        from fixloop.engine.hessian import hessian
        from fixloop.engine.loop import Loop

        loop = Loop.build(layers=layers, bias=bias, loss=loss, learning_rate=1.0, batch=len(x))
        return hessian(loop, theta, x, y)


def _engine_learner(theta, log="full", log_every=1, hessian_every=0, **loop):
    from fixloop.engine.learner import Learner
    from fixloop.engine.loop import Loop

    return Learner(Loop.build(**loop), theta, log, log_every, hessian_every)
