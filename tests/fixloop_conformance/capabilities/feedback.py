"""Stagewise causal feedback. Everything here runs in binary64, the forward pass included.

Fields are examples × channels × rows × columns. *Weights*, forward or feedback, are a list: the
kernel of each layer from 0, then the readout. A `network` is a dict of `weights`, `blocks`, `side`
and `calibration` (images, or None for fresh BatchNorm). `examples` are (images, labels).
"""

from collections import Counter
from functools import wraps

import numpy as np


class Builtin:
    def feedback_images(self, folder, training, test):
        """The first training and test examples of a CIFAR-10 folder."""
        from fixloop.feedback.images import read_cifar

        return [(_planes(one.pixels), one.labels) for one in read_cifar(folder, training, test)]

    def feedback_start(self, seed):
        """ResNet-20's forward weights and starting feedback."""
        from fixloop.feedback.architecture import Architecture

        return [[*kernels, readout] for kernels, readout in Architecture().start(seed)]

    def feedback_forward(self, network, examples):
        """{"fields": h_0 … h_N, "losses": L, "signals": C}."""
        from fixloop.feedback.network import cross_entropy, output_signal

        built, images = _network(network), _images(examples)
        fields = built.extend({-1: images.pixels}, built.architecture.last)
        logits = built.logits(fields)
        return {
            "fields": [_planes(fields[field]) for field in range(len(fields) - 1)],
            "losses": cross_entropy(logits, images.labels),
            "signals": list(output_signal(logits, images.labels)),
        }

    def feedback_teaching(self, network, feedback, examples):
        """t_0 … t_N."""
        from fixloop.feedback.teaching import teaching_fields

        asked = _responder(_network(network), [examples]).queries()
        masks = [asked.mask(0, field) for field in range(asked.architecture.last + 1)]
        given = _weights(feedback), asked.signal(0), masks, asked.gains
        return [_planes(field) for field in teaching_fields(asked.architecture, *given)][::-1]

    def feedback_event(self, network, examples, field, probe):
        """a for each example."""
        return _responder(_network(network), [examples]).queries().event(0, field, _pixels(probe))

    def feedback_readout_fit(self, signals, targets):
        """R, from the rows of C and Y."""
        from fixloop.feedback.fits import readout_fit

        return readout_fit(signals, targets)

    def feedback_diagonal_fit(self, kernel, contexts, targets, stride):
        """Q after V6's update. `targets` are q − s."""
        from fixloop.feedback.fits import diagonal_fit

        return diagonal_fit(kernel, _edge_sums(contexts, targets, stride))

    def feedback_ridge_fit(self, contexts, targets, stride):
        """The ridge method's Q. `targets` are q − s."""
        from fixloop.feedback.fits import ridge_fit

        return ridge_fit(_edge_sums(contexts, targets, stride))

    def feedback_evidence_fit(self, features, responses):
        """The context probes' flattened Q, from the rows φ and the responses y, both undivided."""
        from fixloop.feedback.fits import evidence_fit

        return evidence_fit(features @ features.T, responses)[0] @ features

    def feedback_eigenvalue(self, contexts, stride):
        """The whitened eigenvalue."""
        from fixloop.feedback.convolution import gram
        from fixloop.feedback.fits import whitened_eigenvalue

        return whitened_eigenvalue(gram(_pixels(contexts), stride))

    def feedback_learn(self, network, feedback, batches, method, seed, replaced_by=None):
        """{"stages": the feedback after each, "counts": events, queries and observations,
        "forward_unchanged": bool}.

        With `replaced_by`, store a whole run's observations, overwrite the forward weights with
        these, and give the stages of a second run on the stored observations.
        """
        from fixloop.feedback.methods import METHODS
        from fixloop.feedback.stages import learn, probe_generator

        built = _network(network)
        responder, before = _responder(built, batches), built.digest()
        queries = responder.queries()
        queries = queries._replace(event=_stored(queries.event))

        def stages():
            run = learn(METHODS[method], queries, _weights(feedback), probe_generator(seed))
            return [[*stage.feedback.kernels, stage.feedback.readout] for stage in run]

        learned = stages()
        if replaced_by is not None:
            for live, new in zip(
                [*built.weights.kernels, built.weights.readout], replaced_by, strict=True
            ):
                live[...] = new
            learned = stages()
        unchanged = built.digest() == before
        return {"stages": learned, "counts": dict(responder.counts), "forward_unchanged": unchanged}

    def feedback_audit(self, network, feedback, examples):
        """{"cosines": by field, "means": [early_cosine, all_cosine], "norm_ratios": R's last}."""
        from fixloop.feedback.audit import audit

        found = audit(_network(network), _weights(feedback), _images(examples))
        means = np.array([found.early_cosine, found.all_cosine])
        return {"cosines": found.cosines, "means": means, "norm_ratios": found.norm_ratios}

    def feedback_judge(self, run):
        """(Whether each criterion is met, whether the gate is passed).

        `run` has `counts`, `forward_unchanged`, and the audits `fixed` and `final`, each with
        `early_cosine`, `all_cosine` and `norm_ratios`.
        """
        from fixloop.feedback.audit import Audit
        from fixloop.feedback.capture import GATE
        from fixloop.feedback.criteria import judge

        audits = (Audit(**run[name], cosines=np.empty(0)) for name in ("fixed", "final"))
        judged = judge(*audits, run["counts"], GATE.budget, run["forward_unchanged"])
        return [criterion.met for criterion in judged.criteria], judged.passed


def _pixels(fields):
    return np.moveaxis(fields, 1, -1)


def _planes(fields):
    return np.moveaxis(fields, -1, 1)


def _weights(tensors):
    from fixloop.feedback.architecture import Weights

    return Weights(list(tensors[:-1]), tensors[-1])


def _images(examples):
    from fixloop.feedback.images import Images

    return Images(_pixels(examples[0]), examples[1])


def _network(network):
    from fixloop.feedback.architecture import Architecture
    from fixloop.feedback.network import Network

    weights, blocks, calibration = network["weights"], network["blocks"], network["calibration"]
    widths = tuple(len(kernel) for kernel in weights[1 : -1 : 2 * blocks])
    architecture = Architecture(network["side"], widths, blocks, classes=len(weights[-1]))
    images = None if calibration is None else _pixels(calibration)
    return Network(architecture, _weights(weights), images, np.float64)


def _responder(built, batches):
    from fixloop.feedback.queries import Responder

    return Responder(built, [_images(batch) for batch in batches])


def _edge_sums(contexts, targets, stride):
    from fixloop.feedback.methods import edge_sums

    return edge_sums(_pixels(targets), None, _pixels(contexts), stride)


def _stored(ask):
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

        learner.observe = _stored(counted)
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
