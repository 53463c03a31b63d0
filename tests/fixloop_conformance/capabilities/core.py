"""Casts and training on the oracle, and the ways of driving a learner that both subjects share."""

import numpy as np

from fixloop_compare.learner import ArrayLearner
from fixloop_oracle import formats, hessian
from fixloop_oracle.arithmetic import Refusal, exact
from fixloop_oracle.loop import Loop

_TOTALS = ("theta", "stopped", "overflows", "underflows", "lost_updates")


class Oracle:
    def quantize(self, values, format):
        quantizer = formats.Quantizer(formats.parse_format(format))
        results = [quantizer(exact(value)) for value in np.asarray(values).tolist()]
        floats = [float(result) for result in results]
        if floats != results:
            raise Refusal(f"a value of {format} does not fit binary64")
        return np.array(floats)

    def train(self, *, steps, **call):
        return run_in_chunks(_oracle_learner, [steps], **call)

    def trace(self, **call):
        return open_steps(_oracle_learner, **call)

    def train_in_chunks(self, chunks, **call):
        return run_in_chunks(_oracle_learner, chunks, **call)

    def datapath_state(self, **call):
        return final_state(_oracle_learner, **call)["datapath"]

    def hessian(self, *, x, y, theta, **network):
        loop = Loop.build(**network, learning_rate=1)
        return np.array(hessian.hessian(loop, theta, x, y), dtype=float)


def _oracle_learner(theta, log="full", log_every=1, hessian_every=0, **loop):
    return ArrayLearner(loop, theta, log, log_every, hessian_every)


def result_of(run, log):
    return {"log": log} | {name: getattr(run, name) for name in _TOTALS}


def run_in_chunks(new_learner, chunks, *, x, y, **call):
    learner = new_learner(**call)
    logs = [learner.advance(x, y, steps) for steps in chunks]
    return result_of(
        learner, {name: np.concatenate([log[name] for log in logs]) for name in logs[0]}
    )


def final_state(new_learner, *, x, y, steps, **call):
    learner = new_learner(**call)
    learner.advance(x, y, steps)
    return learner.state


def open_steps(new_learner, *, x, y, steps, **call):
    learner, batch = new_learner(**call), call["batch"]
    rows = np.arange(steps * batch).reshape(steps, batch) % len(x)
    opened = (learner.step(x[batch_rows], y[batch_rows]) for batch_rows in rows)
    return [step for step in opened if step is not None]
