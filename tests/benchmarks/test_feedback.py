"""Causal feedback, on generated images. A gate run has 20 batches where the first case has one."""

import pytest

from fixloop.feedback.capture import DEMO, GATE, CaptureSettings, capture, load_images


@pytest.mark.parametrize(
    ("size", "protocol"),
    [("ResNet-20, one batch of 128", GATE._replace(batches=1)), ("the demo's network", DEMO)],
    ids=["resnet20", "demo"],
)
def test_v6(benchmark, one_core, size, protocol):
    """V6 through every stage: {size}."""
    capture(CaptureSettings(), DEMO, *load_images(DEMO, None))  # compiles
    arguments = CaptureSettings(), protocol, *load_images(protocol, None)
    run = benchmark.pedantic(capture, arguments, {"threads": 1}, rounds=2)
    assert run.counts == protocol.budget
