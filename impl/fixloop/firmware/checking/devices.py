"""The device under test: a command, or a Python object. Each turns a case into a trace's text."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixloop.errors import InputError
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.deadlines import Overdue, deadline
from fixloop.firmware.checking.folders import TRACE, Export
from fixloop.firmware.codes import code_files
from fixloop.firmware.trace import open_text
from fixloop.firmware.trace_text import MARKER, VERSION

Codes = NDArray[np.int64]

MAX_TRACE_BYTES = 500_000_000
_LAST_WORDS = 600  # bytes of a failed command's output that are shown
# These name things in the scratch folder, even if the current one has them too.
_OWN_NAMES = {".", "trace", "export.json", "inputs.txt", "targets.txt", "weights.txt", "counts.txt"}


class Device(Protocol):
    def run(self, inputs: Codes, targets: Codes, weights: Codes) -> Mapping[str, ArrayLike]:
        """Train from `weights`, and return tensors by name: for each step, or after the last."""


class DeviceFailure(Exception):
    """It gave no trace. The message goes on from "the device"."""


class DeviceHang(DeviceFailure):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"did not finish in {seconds:g} s")


class CommandDevice:
    def __init__(self, export: Export, command: Sequence[str | Path], timeout: float) -> None:
        words = [os.fspath(it) for it in command]
        if not words:
            raise InputError("the device's command is empty")
        if not (program := shutil.which(words[0])):
            hint = f"; did you mean ./{words[0]}?" if shutil.which(f"./{words[0]}") else ""
            raise InputError(f"{words[0]}: is no program that can be run{hint}")
        self._export, self._timeout = export, timeout
        self._arguments = [str(Path(program).absolute()), *map(_anchored, words, words[1:])]
        searched = filter(None, [os.environ.get("PYTHONPATH"), str(Path.cwd())])
        self._environment = os.environ | {"PYTHONPATH": os.pathsep.join(searched)}

    def trace(self, case: Case) -> str:
        with TemporaryDirectory(prefix="fixloop-check-") as scratch, TemporaryFile() as output:
            self._export.write(case, folder := Path(scratch))
            if status := self._status(folder, output):
                how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
                raise DeviceFailure(how + _last_words(output))
            if not (folder / TRACE).is_file():
                raise DeviceFailure(f"wrote no {TRACE} in its working folder{_last_words(output)}")
            if (folder / TRACE).stat().st_size > MAX_TRACE_BYTES:
                raise DeviceFailure(f"wrote a trace of over {MAX_TRACE_BYTES:,} bytes")
            with open_text(folder / TRACE) as file:
                return file.read()

    def _status(self, folder: Path, output: IO[bytes]) -> int:
        with subprocess.Popen(
            self._arguments,
            cwd=folder,
            env=self._environment | {"PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process:
            try:
                return process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                raise DeviceHang(self._timeout) from None
            finally:
                _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With whatever it started, such as the simulator behind a script."""
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _anchored(before: str, word: str) -> str:
    """A word that names something in the current folder must still do so in the scratch one."""
    option, equals, path = word.rpartition("=") if not os.path.lexists(word) else ("", "", word)
    if before == "-m" or not os.path.lexists(path) or Path(path) == TRACE:
        return word
    return word if str(Path(path)) in _OWN_NAMES else f"{option}{equals}{Path(path).absolute()}"


def _last_words(output: IO[bytes]) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
    text = output.read().decode(errors="replace").strip()
    text = "".join(it for it in text if it.isprintable() or it == "\n")
    return text and f", after printing:\n{text}"


class ObjectDevice:
    def __init__(self, export: Export, device: Device, timeout: float) -> None:
        self._export, self._device, self._timeout = export, device, timeout

    def trace(self, case: Case) -> str:
        files = code_files(case.job(self._export.job))
        x, y, theta = (
            np.array(files[f"{it}.txt"].split(), np.int64)
            for it in ("inputs", "targets", "weights")
        )
        try:
            with deadline(self._timeout):
                tensors = self._device.run(x.reshape(case.x.shape), y.reshape(case.y.shape), theta)
            return _as_trace(tensors, case.steps)
        except Overdue:
            raise DeviceHang(self._timeout) from None
        except DeviceFailure:
            raise
        except (Exception, SystemExit) as error:
            raise DeviceFailure(f"raised {type(error).__name__}: {error}") from error


def _as_trace(tensors: Any, steps: int) -> str:
    if not isinstance(tensors, Mapping) or not tensors:
        raise DeviceFailure(f"returned {tensors!r:.40}, not a dict of tensors by name")
    counts = {len(rows) if np.ndim(rows) else 0 for rows in tensors.values()}
    if counts not in ({steps}, {1}):
        raise DeviceFailure(
            f"must return a list for each tensor, with an item for each of the {steps} steps or "
            "one item for the last"
        )
    first = steps - counts.pop()
    lines = [f"{MARKER} {VERSION}", f"steps {first} {steps - 1}", f"tensors {' '.join(tensors)}"]
    for step in range(first, steps):
        for name, rows in tensors.items():
            numbers = (str(it).removesuffix(".0") for it in np.ravel(rows[step - first]).tolist())
            lines.append(f"{step} {name} {' '.join(numbers)}")
    return "\n".join([*lines, "end\n"])
