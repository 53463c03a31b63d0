"""Images: read from the CIFAR-10 binary files (FEEDBACK-1), or generated for the demonstration."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fixloop.errors import InputError
from fixloop.feedback.architecture import IMAGE_CHANNELS, Architecture
from fixloop.feedback.product import Array
from fixloop.storage.digests import digest

TRAINING_FILE, TEST_FILE = "data_batch_1.bin", "test_batch.bin"
ARCHIVE_FOLDER = "cifar-10-batches-bin"
CLASSES = 10
RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (IMAGE_CHANNELS, 32, 32))])
CHANNEL_MEANS = (0.4914, 0.4822, 0.4465)
CHANNEL_DEVIATIONS = (0.2470, 0.2435, 0.2616)


class Images(NamedTuple):
    pixels: Array  # examples × rows × columns × channels, normalised
    labels: Array

    def split(self, batches: int) -> list["Images"]:
        return list(map(Images, np.split(self.pixels, batches), np.split(self.labels, batches)))

    def digest(self) -> str:
        return digest(self.pixels, self.labels)


def read_cifar(folder: Path, training: int, test: int) -> tuple[Images, Images]:
    """The first training and test images, from the unpacked archive or the folder around it."""
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}; give the unpacked folder that holds {TRAINING_FILE}")
    if (folder / ARCHIVE_FOLDER).is_dir():
        folder /= ARCHIVE_FOLDER
    return _read_first(folder / TRAINING_FILE, training), _read_first(folder / TEST_FILE, test)


def _read_first(path: Path, count: int) -> Images:
    if not path.is_file():
        raise InputError(
            f"{path}: no such file; it is part of CIFAR-10's binary version "
            "(cifar-10-binary.tar.gz), not of the Python or Matlab one"
        )
    whole_images, spare = divmod(path.stat().st_size, RECORD.itemsize)
    if spare:
        raise InputError(
            f"{path}: ends {spare:,} bytes into image {whole_images + 1:,}; it is cut short, "
            f"or is not CIFAR-10 binary data ({RECORD.itemsize:,} bytes an image)"
        )
    if whole_images < count:
        raise InputError(f"{path}: holds {whole_images:,} images, and the run needs {count:,}")
    records = np.fromfile(path, RECORD, count)
    _check_labels(path, records["label"])
    pixels = records["planes"].transpose(0, 2, 3, 1) / 255
    normalised = (pixels - CHANNEL_MEANS) / CHANNEL_DEVIATIONS
    return Images(normalised.astype(np.float32, order="C"), records["label"].astype(np.int64))


def _check_labels(path: Path, labels: Array) -> None:
    if (strays := np.flatnonzero(labels >= CLASSES)).size:
        raise InputError(
            f"{path}: image {strays[0] + 1:,} has label {labels[strays[0]]}, "
            f"but CIFAR-10's run from 0 to {CLASSES - 1}"
        )
    if (labels == labels[0]).all():
        raise InputError(f"{path}: every label is {labels[0]}, so this is not CIFAR-10 data")


def generate_images(architecture: Architecture, count: int, seed: int) -> Images:
    """A blocky pattern a class, under noise. Neighbouring pixels correlate, as in photographs."""
    generator = np.random.default_rng(seed)
    half = architecture.side // 2
    patterns = generator.standard_normal((architecture.classes, half, half, IMAGE_CHANNELS))
    labels = generator.integers(0, architecture.classes, count)
    pixels = patterns[labels].repeat(2, axis=1).repeat(2, axis=2)
    return Images(
        (pixels + 0.5 * generator.standard_normal(pixels.shape)).astype(np.float32), labels
    )
