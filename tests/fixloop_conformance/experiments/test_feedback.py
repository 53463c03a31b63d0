"""Stagewise causal feedback, on networks and fits small enough for the oracle."""

from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from fixloop_conformance.capabilities.feedback import Oracle
from fixloop_conformance.harness import clause, count, scaled, seed, share, within

ROUNDED_BITS = 40
BATCHNORMS = ["fresh", "calibrated"]
METHODS = ["v6", "ridge", "context_probes"]


def generators(examples=1):
    count(scaled(examples))
    return [np.random.default_rng([seed(), example]) for example in range(scaled(examples))]


def leaves(value, name):
    """Each array in a nest of dicts and lists, with the way to it."""
    if isinstance(value, dict | list):
        for key in sorted(value) if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], f"{name}[{key!r}]")
    else:
        yield name, np.asarray(value, float)


def check_against_oracle(subject, capability, *arguments):
    """Hold each array of the result to the bound under "Accuracy". Return the subject's result."""
    sources = subject, Oracle(), Oracle(ROUNDED_BITS)
    results = [getattr(source, capability)(*arguments) for source in sources]
    arrays = (leaves(result, capability) for result in results)
    for (name, found), (_, exact), (_, rounded) in zip(*arrays, strict=True):
        assert found.shape == exact.shape, name
        bound = np.abs(rounded - exact).max() + 2.0**-ROUNDED_BITS * np.abs(exact).max()
        within(np.abs(found - exact).max(), bound, name)
    return results[0]


def tiny_weights(generator, widths, blocks):
    """Kernels lean positive, or in so narrow a network every unit of some layer would be off."""
    channels = [3, widths[0], *np.repeat(widths, 2 * blocks)]
    kernels = [generator.normal(0.05, 0.4, (out, inner, 3, 3)) for inner, out in pairwise(channels)]
    return [*kernels, generator.normal(0, 0.2, (3, widths[-1]))]


def tiny_case(generator, batchnorm="fresh", widths=(2, 3), blocks=1, size=3):
    """A network with a strided layer and both kinds of shortcut, feedback, and some examples."""
    examples = generator.normal(size=(size, 3, 4, 4)), generator.integers(0, 3, size)
    calibration = examples[0][:2] if batchnorm == "calibrated" else None
    weights, feedback = (tiny_weights(generator, widths, blocks) for _ in range(2))
    network = {"weights": weights, "blocks": blocks, "side": 4, "calibration": calibration}
    return network, feedback, examples


@cache
def stage_case(run_seed, batchnorm="calibrated"):
    """A network, feedback, and two batches of three examples."""
    network, feedback, (images, labels) = tiny_case(
        np.random.default_rng(run_seed), batchnorm, widths=(1, 2), size=6
    )
    return network, feedback, [(images[:3], labels[:3]), (images[3:], labels[3:])]


def edge_case(generator, stride, side=3):
    """Correlated contexts with channels of unlike size, as real ones are, and targets."""
    contexts = generator.normal(0.7, 1, (3, 2, side, side)) * [[[1.0]], [[0.03]]]
    return contexts, generator.normal(size=(3, 3, side * stride, side * stride))


def cifar_folder(folder, content):
    for name, part in (("data_batch_1.bin", content), ("test_batch.bin", content[::-1])):
        part.tofile(Path(folder, name))
    return Path(folder)


def cifar_records(images=5):
    records = np.random.default_rng(seed()).integers(0, 256, (images, 3073), np.uint8)
    records[:, 0] = 9 - np.arange(images)
    return records


@clause("FEEDBACK-1")
def test_images_are_the_first_of_each_file_normalised(subject):
    records = cifar_records()
    with TemporaryDirectory() as folder:
        found = subject.feedback_images(cifar_folder(folder, records), 3, 2)
    means, deviations = [0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]
    for (images, labels), expected in zip(found, (records[:3], records[::-1][:2]), strict=True):
        planes = expected[:, 1:].reshape(-1, 3, 32, 32) / 255
        pixels = (planes - np.reshape(means, (3, 1, 1))) / np.reshape(deviations, (3, 1, 1))
        assert np.array_equal(images, pixels.astype(np.float32))
        assert np.array_equal(labels, expected[:, 0])


@clause("FEEDBACK-1")
@pytest.mark.parametrize("fault", ["too few", "cut", "label"])
def test_a_wrong_file_is_refused(subject, fault):
    records = cifar_records()
    faulty = {"too few": records[:2], "cut": records.ravel()[:-1], "label": records + 1}[fault]
    with TemporaryDirectory() as folder, pytest.raises(ValueError, match="data_batch_1"):
        subject.feedback_images(cifar_folder(folder, faulty), 3, 2)


@clause("FEEDBACK-2")
@pytest.mark.parametrize("batchnorm", BATCHNORMS)
@pytest.mark.parametrize("blocks", [1, 2])
def test_forward_pass(subject, batchnorm, blocks):
    for generator in generators():
        network, _, examples = tiny_case(generator, batchnorm, blocks=blocks)
        check_against_oracle(subject, "feedback_forward", network, examples)


@clause("FEEDBACK-3")
def test_starting_weights(subject):
    generator = np.random.default_rng(seed())
    channels = [3] + [16] * 7 + [32] * 6 + [64] * 6
    shapes = [(out, inner, 3, 3) for inner, out in pairwise(channels)] + [(10, 64)]
    variances = [2 / (9 * inner) for inner in channels[:-1]] + [1 / 64]
    forward, feedback = subject.feedback_start(seed())
    for found, shape, variance in zip(forward + feedback, 2 * shapes, 2 * variances, strict=True):
        # Either side rounds a quotient, a root and a product.
        error = np.abs(found / (generator.standard_normal(shape) * variance**0.5) - 1).max()
        within(error, 7 * 2.0**-53, f"tensor shaped {shape}")


@clause("FEEDBACK-4")
def test_the_signal_of_a_confident_right_answer_keeps_its_digits(subject):
    for generator in generators():
        network, _, (images, _) = tiny_case(generator, "calibrated", size=2)
        example = images[:1], np.zeros(1, int)
        activity = Oracle().feedback_forward(network, example)["fields"][-1].mean()
        network["weights"][-1] = np.outer([10, -1, -2], np.ones(3)) / activity  # logits 30, −3, −6
        signals = check_against_oracle(subject, "feedback_forward", network, example)["signals"]
        assert 0 < signals[0][0] < 1e-14


@clause("FEEDBACK-4")
@pytest.mark.parametrize("batchnorm", BATCHNORMS)
def test_teaching_fields(subject, batchnorm):
    for generator in generators():
        check_against_oracle(subject, "feedback_teaching", *tiny_case(generator, batchnorm))


@clause("FEEDBACK-4")
def test_the_forward_weights_teach_the_negative_gradient(subject):
    """Against a central difference of the loss, which shares nothing with the recursion."""
    for generator in generators():
        network, _, examples = tiny_case(generator, "calibrated", size=2)
        taught = subject.feedback_teaching(network, network["weights"], examples)
        rounded = Oracle(ROUNDED_BITS).feedback_teaching(network, network["weights"], examples)
        for field, teaching in enumerate(taught):
            direction = generator.normal(size=teaching.shape)
            tiny = 2.0**-60  # at 170 bits, the difference errs by far less than binary64 can show
            exact = Oracle().feedback_event(network, examples, field, tiny * direction) / tiny
            found, coarse = (
                (t * direction).sum(axis=(1, 2, 3)) for t in (teaching, rounded[field])
            )
            bound = np.abs(coarse - exact).max() + 2.0**-ROUNDED_BITS * np.abs(exact).max()
            within(np.abs(found - exact).max(), bound, f"slope along field {field}")


@clause("FEEDBACK-5")
@pytest.mark.parametrize("field", range(5))
def test_event(subject, field):
    for generator in generators():
        network, _, examples = tiny_case(generator, "calibrated")
        probe = generator.choice([-1.0, 1.0], (3, 2, 4, 4) if field < 3 else (3, 3, 2, 2))
        check_against_oracle(subject, "feedback_event", network, examples, field, probe)


@clause("FEEDBACK-6")
def test_readout_fit(subject):
    for generator in generators(4):
        signals = generator.normal(size=(8, 4))
        signals -= signals.mean(axis=1, keepdims=True)  # as real ones, so only the ridge saves CᵀC
        targets = generator.normal(size=(8, 3))
        check_against_oracle(subject, "feedback_readout_fit", signals, targets)


@clause("FEEDBACK-7")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("side", [1, 2, 3])
def test_diagonal_fit(subject, stride, side):
    for generator in generators():
        kernel, case = generator.normal(size=(2, 3, 3, 3)), edge_case(generator, stride, side)
        check_against_oracle(subject, "feedback_diagonal_fit", kernel, *case, stride)


@clause("FEEDBACK-7")
@pytest.mark.parametrize("stride", [1, 2])
def test_whitened_eigenvalue(subject, stride):
    for generator in generators():
        contexts, _ = edge_case(generator, stride)
        check_against_oracle(subject, "feedback_eigenvalue", contexts, stride)


@clause("FEEDBACK-7", "FEEDBACK-9", "FEEDBACK-10")
def test_an_edge_with_no_context(subject):
    generator = np.random.default_rng(seed())
    kernel, (contexts, targets) = generator.normal(size=(2, 3, 3, 3)), edge_case(generator, 1)
    assert np.array_equal(subject.feedback_diagonal_fit(kernel, 0 * contexts, targets, 1), kernel)
    assert not subject.feedback_ridge_fit(0 * contexts, targets, 1).any()
    assert not subject.feedback_evidence_fit(np.zeros((3, 4)), np.ones(3)).any()
    assert not subject.feedback_evidence_fit(np.ones((3, 4)), np.zeros(3)).any()


@clause("FEEDBACK-8")
@pytest.mark.parametrize("method", METHODS)
def test_stage_sequence(subject, method):
    run = check_against_oracle(subject, "feedback_learn", *stage_case(seed()), method, seed())
    assert run["counts"] == {"events": 10, "queries": 20, "observations": 30}
    assert run["forward_unchanged"]


@clause("FEEDBACK-9")
@pytest.mark.parametrize("stride", [1, 2])
def test_ridge_fit(subject, stride):
    for generator in generators():
        check_against_oracle(subject, "feedback_ridge_fit", *edge_case(generator, stride), stride)


@clause("FEEDBACK-10")
@pytest.mark.parametrize("noise", [0, 0.3, 30])
def test_evidence_fit(subject, noise):
    for generator in generators():
        features = generator.normal(size=(7, 3)) * np.c_[[0, 1e-3, 0.1, 1, 1, 3, 10]]
        spread = noise * np.linalg.norm(features, axis=1)
        responses = generator.normal(features @ generator.normal(size=3), spread)
        check_against_oracle(subject, "feedback_evidence_fit", features, responses)


@clause("FEEDBACK-11")
def test_audit(subject):
    for generator in generators():
        case = tiny_case(generator, "calibrated", blocks=2, size=2)
        check_against_oracle(subject, "feedback_audit", *case)


@clause("FEEDBACK-11")
@pytest.mark.parametrize("factor", [1.0, 0.0])
def test_the_forward_weights_score_one_and_no_feedback_scores_zero(subject, factor):
    network, _, examples = tiny_case(np.random.default_rng(seed()), "calibrated")
    feedback = [factor * tensor for tensor in network["weights"]]
    for name, figures in subject.feedback_audit(network, feedback, examples).items():
        within(np.abs(figures - factor).max(), 2.0**-ROUNDED_BITS, name)


def fits_before_and_after_new_weights(subject):
    case = stage_case(seed())
    others = [tensor + 1 for tensor in case[0]["weights"]]
    runs = [subject.feedback_learn(*case, "v6", seed(), replaced_by=new) for new in (None, others)]
    assert not runs[1]["forward_unchanged"], "the weights were to be overwritten"
    return case[1], runs[0]["stages"], runs[1]["stages"]


@clause("FEEDBACK-12")
def test_mechanics_1_the_readout_fit_ignores_the_forward_weights(subject):
    start, before, after = fits_before_and_after_new_weights(subject)
    assert not np.array_equal(before[0][-1], start[-1])
    within(np.abs(after[0][-1] - before[0][-1]).max(), 1e-12, "change of R")


@clause("FEEDBACK-12", "FEEDBACK-8")
def test_mechanics_2_an_edge_fit_ignores_the_forward_weights_and_the_other_edges(subject):
    start, before, after = fits_before_and_after_new_weights(subject)
    for stage, (old, new) in enumerate(pairwise([start, *before])):
        selected = len(start) - 1 - stage
        changed = [at for at in range(len(start)) if not np.array_equal(old[at], new[at])]
        assert changed in ([selected], []), f"stage {stage} changed the tensors {changed}"
        share("stage changed its tensor", len(changed), at_least=0.5)
        error = np.abs(after[stage][selected] - new[selected]).max()
        within(error, 1e-12, f"change of tensor {selected}")


def spread_by(kernel, contexts, stride):
    """T(c; Q), written out."""
    side = contexts.shape[-1] * stride
    padded = np.zeros((len(contexts), kernel.shape[1], side + 2, side + 2))
    for y, x in np.ndindex(3, 3):
        part = np.einsum("eoyx,oi->eiyx", contexts, kernel[..., y, x])
        padded[..., y : y + side : stride, x : x + side : stride] += part
    return padded[..., 1:-1, 1:-1]


@clause("FEEDBACK-12")
@pytest.mark.parametrize("stride", [1, 2])
def test_mechanics_3_one_diagonal_fit_removes_most_of_the_held_out_error(subject, stride):
    for generator in generators():
        known, start = generator.normal(size=(2, 3, 2, 3, 3))
        contexts, held_out = generator.normal(size=(2, 48, 3, 4, 4))
        targets = spread_by(known, contexts, stride)
        fitted = subject.feedback_diagonal_fit(start, contexts, targets, stride)
        before, after = (
            np.mean(spread_by(q - known, held_out, stride) ** 2) for q in (start, fitted)
        )
        within(after, 0.2 * before, "held-out mean square error")


@clause("FEEDBACK-12")
@pytest.mark.parametrize("batchnorm", BATCHNORMS)
def test_mechanics_4_a_tiny_stage_sequence_is_finite(subject, batchnorm):
    stages = subject.feedback_learn(*stage_case(seed(), batchnorm), "v6", seed())["stages"]
    assert len(stages) == 5
    assert all(np.isfinite(tensor).all() for stage in stages for tensor in stage)


def barely_passing(fixed=(), final=(), counts=(), forward_unchanged=True):
    audit = {"early_cosine": 0.1, "all_cosine": 0.2, "norm_ratios": np.array([0.1, 1, 3])}
    spent = {"events": 380, "queries": 760, "observations": 48_640}
    return {
        "fixed": {**audit, "early_cosine": 0.02, **dict(fixed)},
        "final": {**audit, **dict(final)},
        "counts": {**spent, "weight_reads": 0, "reverse_passes": 0, **dict(counts)},
        "forward_unchanged": forward_unchanged,
    }


@clause("FEEDBACK-13")
@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"final": {"early_cosine": 0.0999}, "fixed": {"early_cosine": 0}}, [1]),
        ({"final": {"all_cosine": 0.1999}}, [2]),
        ({"fixed": {"early_cosine": 0.0201}}, [3]),
        ({"final": {"norm_ratios": np.array([0.0999, 1])}}, [4]),
        ({"final": {"norm_ratios": np.array([1, 3.001])}}, [4]),
        ({"final": {"norm_ratios": np.array([1, np.nan])}}, [4]),
        ({"counts": {"events": 379}}, [5]),
        ({"counts": {"queries": 761}}, [5]),
        ({"counts": {"observations": 48_641}}, [5]),
        ({"counts": {"weight_reads": 1}}, [5]),
        ({"counts": {"reverse_passes": 1}}, [5]),
        ({"fixed": {"all_cosine": np.nan}}, []),
        ({"final": {"all_cosine": np.inf}}, []),
        ({"forward_unchanged": False}, []),
    ],
)
def test_each_condition_alone_fails_the_capture_gate(subject, change, missed):
    met, passed = subject.feedback_judge(barely_passing(**change))
    assert list(met) == [number not in missed for number in range(1, 6)]
    assert not passed


@clause("FEEDBACK-13")
def test_figures_on_their_thresholds_pass_the_capture_gate(subject):
    met, passed = subject.feedback_judge(barely_passing())
    assert all(met)
    assert passed
