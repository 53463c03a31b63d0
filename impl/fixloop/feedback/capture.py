"""One run of the capture gate: build the network, let a method learn, then audit the result."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field
from threadpoolctl import threadpool_limits

from fixloop.cores import available_cores
from fixloop.feedback.architecture import Architecture, Weights
from fixloop.feedback.audit import Audit, audit
from fixloop.feedback.images import Images, generate_images, read_cifar
from fixloop.feedback.methods import METHODS
from fixloop.feedback.network import Network
from fixloop.feedback.queries import Responder
from fixloop.feedback.stages import Mapper, Method, learn, probe_generator
from fixloop.progress import Progress
from fixloop.settings import Settings

MOST_THREADS = 8  # each holds about 100 MB, and a stage has only 20 batches to share out


class CaptureSettings(Settings):
    method: Literal["v6", "ridge", "context_probes"] = "v6"
    batchnorm: Literal["fresh", "calibrated"] = "fresh"
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def name(self) -> str:
        return f"{self.method}-{self.batchnorm}-seed{self.seed}"


class Protocol(NamedTuple):
    """The sizes of a run. Only `GATE` gives a gate result."""

    architecture: Architecture
    batches: int
    batch: int
    audited: int

    @property
    def budget(self) -> dict[str, int]:
        events = (self.architecture.last + 1) * self.batches
        spent = {"events": events, "queries": 2 * events, "observations": events * self.batch}
        return {**spent, "weight_reads": 0, "reverse_passes": 0}


GATE = Protocol(Architecture(), batches=20, batch=128, audited=64)
DEMO = Protocol(Architecture(side=8, widths=(8, 16, 32), blocks=1), batches=8, batch=64, audited=64)


@dataclass(frozen=True)
class Capture:
    settings: CaptureSettings
    protocol: Protocol
    fixed_feedback: Weights
    feedback: Weights
    fixed: Audit
    final: Audit
    figures: dict[int, dict[str, float]]  # by edge
    counts: dict[str, int]  # measured; the keys of the budget
    digests: dict[str, str]
    seconds: float
    cpu_seconds: float


def load_images(protocol: Protocol, data: Path | None) -> tuple[Images, Images]:
    """Training and audit images, from the CIFAR-10 files in `data`, or else generated."""
    training = protocol.batches * protocol.batch
    if data is not None:
        return read_cifar(data, training, protocol.audited)
    pixels, labels = generate_images(protocol.architecture, training + protocol.audited, seed=0)
    first, rest = slice(training), slice(training, None)
    return Images(pixels[first], labels[first]), Images(pixels[rest], labels[rest])


def capture(
    settings: CaptureSettings,
    protocol: Protocol,
    training: Images,
    test: Images,
    *,
    method: Method | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Capture:
    """`method`, if given, learns in place of the one that `settings` names."""
    started, cpu_started = time.perf_counter(), time.process_time()
    batches = training.split(protocol.batches)
    network, initial = _build(settings, protocol.architecture, batches[0])
    digests = {"training": training.digest(), "test": test.digest(), "before": network.digest()}
    total = protocol.budget["events"]
    responder = Responder(network, batches, progress and (lambda done: progress(done, total)))
    probes = probe_generator(settings.seed)
    learner = method or METHODS[settings.method]
    with _workers(threads) as mapper:
        fixed = audit(network, initial, test)
        network.uses.clear()
        *_, learned = learn(learner, responder.queries(), initial, probes, mapper)
        spent = responder.counts + network.uses
        final = audit(network, learned.feedback, test)
    return Capture(
        settings=settings,
        protocol=protocol,
        fixed_feedback=initial,
        feedback=learned.feedback,
        fixed=fixed,
        final=final,
        figures=learned.figures,
        counts={name: spent[name] for name in protocol.budget},
        digests={**digests, "after": network.digest()},
        seconds=time.perf_counter() - started,
        cpu_seconds=time.process_time() - cpu_started,
    )


def _build(
    settings: CaptureSettings, architecture: Architecture, first_batch: Images
) -> tuple[Network, Weights]:
    forward, feedback = architecture.start(settings.seed)
    calibration = first_batch.pixels if settings.batchnorm == "calibrated" else None
    return Network(architecture, forward, calibration), feedback


@contextmanager
def _workers(threads: int | None) -> Iterator[Mapper]:
    """Threads share out whole batches. BLAS keeps to one, or its sums would follow the count."""
    count = threads or min(available_cores(), MOST_THREADS)
    pool = ThreadPoolExecutor(count)
    with threadpool_limits(1):
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
