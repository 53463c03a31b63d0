"""Times one case in fixloop and in its peers. They take turns, so that noise falls on all alike."""

import time
from functools import partial

import numpy as np

import fixloop
from benchmarks import peer_apytypes, peer_cpp

LOG_EVERY = 1000
ROUNDS = 5
# What is slower takes this fraction of a case's steps.
SHARES = {
    "basic": 1,
    "plain": 1,
    "full": 1 / 5,
    "ac_fixed": 1 / 20,
    "ap_fixed": 1 / 50,
    "apytypes": 1 / 200,
}


def _fixloop(case, **log):
    x, y, theta = case.data()
    return lambda steps: fixloop.train(x, y, theta=theta, steps=steps, **log, **case.settings).theta


def _runner(name, case, processor):
    if name == "basic":
        return _fixloop(case, log="basic", log_every=LOG_EVERY)
    if name == "full":
        return _fixloop(case, log="full")
    if name == "apytypes":
        return peer_apytypes.prepare(case)
    return peer_cpp.prepare(case, name, processor)


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def micros_a_step(case, names, processor):
    reference, calls, steps = _runner("basic", case, processor), {}, {}
    for name in names:
        steps[name] = max(int(case.steps * SHARES[name]), 10)
        calls[name] = partial(_runner(name, case, processor), steps[name])
        np.testing.assert_array_equal(calls[name](), reference(steps[name]), err_msg=name)
    rounds = [{name: _seconds(calls[name]) for name in names} for _ in range(ROUNDS)]
    return {name: 1e6 * min(it[name] for it in rounds) / steps[name] for name in names}
