"""Stagewise causal feedback, on the oracle."""

from collections import Counter
from functools import wraps

import numpy as np


def remembering(ask):
    """Ask once for each choice of the arguments before the last, which is the probe."""
    answers = {}

    def recall(*arguments):
        if arguments[:-1] not in answers:
            answers[arguments[:-1]] = ask(*arguments)
        return answers[arguments[:-1]]

    return recall


def _at_precision(method):
    @wraps(method)
    def call(self, *arguments, **keywords):
        from mpmath import workprec

        with workprec(self._bits):
            return method(self, *arguments, **keywords)

    return call


class Oracle:
    def __init__(self, bits=170):
        self._bits = bits

    @_at_precision
    def feedback_forward(self, network, examples):
        built = _exact_network(network)
        passes = _passes(built, examples)
        return {
            "fields": [_stack(f[field] for f, _ in passes) for field in range(built.last + 1)],
            "losses": np.array([built.loss(*one) for one in passes], float),
            "signals": [_array(built.signal(*one)) for one in passes],
        }

    @_at_precision
    def feedback_teaching(self, network, feedback, examples):
        built, tensors = _exact_network(network), _tensors(feedback)
        taught = [built.teach(tensors, f, built.signal(f, y)) for f, y in _passes(built, examples)]
        return [_stack(one[field].field for one in taught) for field in range(built.last + 1)]

    @_at_precision
    def feedback_event(self, network, examples, field, probe):
        from fixloop_oracle.feedback import Learner

        learner = Learner(_exact_network(network), [_examples(*examples)])
        return np.array(learner.observe(field, _tensors(probe)), float)

    @_at_precision
    def feedback_readout_fit(self, signals, targets):
        from fixloop_oracle.feedback_fits import readout_fit

        return _array(readout_fit(_tensors(signals), _tensors(targets)))

    @_at_precision
    def feedback_diagonal_fit(self, kernel, contexts, targets, stride):
        from fixloop_oracle.feedback_fits import diagonal_fit

        return _array(
            diagonal_fit(*_tensors([kernel]), _tensors(contexts), _tensors(targets), stride)
        )

    @_at_precision
    def feedback_ridge_fit(self, contexts, targets, stride):
        from fixloop_oracle.feedback_fits import ridge_fit

        return _array(ridge_fit(_tensors(contexts), _tensors(targets), stride))

    @_at_precision
    def feedback_evidence_fit(self, features, responses):
        from fixloop_oracle.feedback_fits import evidence_fit

        return _array(evidence_fit(_tensors(features), responses.tolist()))

    @_at_precision
    def feedback_eigenvalue(self, contexts, stride):
        from fixloop_oracle.feedback_fits import whitened_eigenvalue

        return float(whitened_eigenvalue(_tensors(contexts), stride))

    @_at_precision
    def feedback_learn(self, network, feedback, batches, method, seed, replaced_by=None):
        from fixloop_oracle.feedback import Learner

        built = _exact_network(network)
        learner = Learner(built, [_examples(*batch) for batch in batches])
        observe, counts = learner.observe, Counter()

        def counted(field, probes):
            counts.update(events=len(batches), queries=2 * len(batches), observations=len(probes))
            return observe(field, probes)

        def stages():
            run = learner.stages(method, _tensors(feedback), _signs(seed))
            return [list(map(_array, stage)) for stage in run]

        learner.observe = remembering(counted)
        learned = stages()
        if replaced_by is not None:
            built.weights[:] = _tensors(replaced_by)
            learned = stages()
        unchanged = built.weights == _tensors(network["weights"])
        return {"stages": learned, "counts": dict(counts), "forward_unchanged": unchanged}

    @_at_precision
    def feedback_audit(self, network, feedback, examples):
        found = _exact_network(network).audit(_tensors(feedback), _examples(*examples))
        return {name: np.array(figures, float) for name, figures in found.items()}

    def feedback_judge(self, run):
        from fixloop_oracle.feedback import criteria, passed

        return criteria(run), passed(run)


def _tensors(arrays):
    from fixloop_oracle.feedback_tensors import from_lists

    return [from_lists(array.tolist()) for array in arrays]


def _array(tensor):
    return np.array(list(tensor.values()), float).reshape(np.add(max(tensor), 1))


def _stack(tensors):
    return np.array([_array(tensor) for tensor in tensors])


def _examples(images, labels):
    from fixloop_oracle.feedback_network import Example

    return list(map(Example, _tensors(images), labels.tolist()))


def _exact_network(network):
    from fixloop_oracle.feedback_network import Network

    calibration = [] if network["calibration"] is None else _tensors(network["calibration"])
    return Network(_tensors(network["weights"]), network["blocks"], calibration)


def _passes(built, examples):
    return [(built.forward({-1: image}), label) for image, label in _examples(*examples)]


def _signs(seed):
    generator = np.random.default_rng(5000 + seed)
    return lambda n, shape: _tensors(2 * generator.integers(0, 2, (n, *shape), np.int8) - 1)
