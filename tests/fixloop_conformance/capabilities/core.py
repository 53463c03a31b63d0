"""Casts and training. Keywords are those of `fixloop.train`, and bad input raises ValueError."""

import numpy as np

import fixloop
from fixloop_compare.learner import ArrayLearner
from fixloop_oracle import formats, hessian
from fixloop_oracle.arithmetic import Refusal, exact
from fixloop_oracle.loop import Loop

_TOTALS = ("theta", "stopped", "overflows", "lost_updates")


class Builtin:
    def quantize(self, values, format):
        """Q(values) for a 1-D array and a format's text."""
        return fixloop.quantize(values, format)

    def train(self, **call):
        """A run: {"theta", "log": {field: array}, "stopped", "overflows", "lost_updates"}."""
        run = fixloop.train(**call)
        return _result(run, run.log)

    def trace(self, **call):
        """The same run as a list of opened steps, {tensor: [array or None for each layer]}."""
        return _trace(_engine_learner, **call)

    def train_in_chunks(self, chunks, **call):
        """As `train`, but stopping and resuming after each of these numbers of steps."""
        return _in_chunks(_engine_learner, chunks, **call)

    def hessian(self, *, x, y, layers, theta, bias, loss):
        """The Hessian of the real-valued loss over all rows, as a P × P array."""
        from fixloop.engine.hessian import hessian
        from fixloop.engine.loop import Loop

        loop = Loop.build(layers=layers, bias=bias, loss=loss, learning_rate=1.0, batch=len(x))
        return hessian(loop, theta, x, y)

    def store_built_in_run(self, name, folder):
        """Run the named cell of the built-in study, and write its run.json and steps.jsonl."""
        from fixloop.studies.runner import run_cell
        from fixloop.studies.study import load_study
        from fixloop.sweeps.store import save_run

        save_run(run_cell(load_study(None).cell(name)), folder)


class Oracle:
    def quantize(self, values, format):
        quantizer = formats.Quantizer(formats.parse_format(format))
        results = [quantizer(exact(value)) for value in np.asarray(values).tolist()]
        floats = [float(result) for result in results]
        if floats != results:
            raise Refusal(f"a value of {format} does not fit binary64")
        return np.array(floats)

    def train(self, *, steps, **call):
        return _in_chunks(_oracle_learner, [steps], **call)

    def trace(self, **call):
        return _trace(_oracle_learner, **call)

    def train_in_chunks(self, chunks, **call):
        return _in_chunks(_oracle_learner, chunks, **call)

    def hessian(self, *, x, y, theta, **network):
        loop = Loop.build(**network, learning_rate=1)
        return np.array(hessian.hessian(loop, theta, x, y), dtype=float)


def _engine_learner(theta, log="full", log_every=1, hessian_every=0, **loop):
    from fixloop.engine.learner import Learner
    from fixloop.engine.loop import Loop

    return Learner(Loop.build(**loop), theta, log, log_every, hessian_every)


def _oracle_learner(theta, log="full", log_every=1, hessian_every=0, **loop):
    return ArrayLearner(loop, theta, log, log_every, hessian_every)


def _result(run, log):
    return {"log": log} | {name: getattr(run, name) for name in _TOTALS}


def _in_chunks(new_learner, chunks, *, x, y, **call):
    learner = new_learner(**call)
    logs = [learner.advance(x, y, steps) for steps in chunks]
    return _result(learner, {name: np.concatenate([log[name] for log in logs]) for name in logs[0]})


def _trace(new_learner, *, x, y, steps, **call):
    learner, batch = new_learner(**call), call["batch"]
    rows = np.arange(steps * batch).reshape(steps, batch) % len(x)
    opened = (learner.step(x[batch_rows], y[batch_rows]) for batch_rows in rows)
    return [step for step in opened if step is not None]
