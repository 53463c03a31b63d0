"""Stagewise causal feedback. Everything here runs in binary64, the forward pass included.

Fields are examples × channels × rows × columns. *Weights*, forward or feedback, are a list: the
kernel of each layer from 0, then the readout. A `network` is a dict of `weights`, `blocks`, `side`
and `calibration` (images, or None for fresh BatchNorm). `examples` are (images, labels).
"""

import numpy as np

from fixloop_conformance.capabilities.feedback import remembering

GROUP = "experiments"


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
        queries = queries._replace(event=remembering(queries.event))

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
