"""Faults that an ordinary run does not show, in a device that traces only its weights."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import fixloop
from firmware.check_faults import DESIGNS, ODD_FORMATS, Recorder, campaign, is_caught, quiet_job
from firmware.faults import FAULTS, faulty_job, plant
from firmware.integer_device import LATE, Fault, IntegerDevice
from firmware.toolchain import simulate
from fixloop.firmware.checking import checking
from fixloop.firmware.export import export

DESIGN = {"layers": [3, 3, 2], "batch": 3, "precision": ODD_FORMATS}
RARE_FAULTS = [
    Fault("accumulator.0 products", "wraps above"),
    Fault("accumulator.0 sums", LATE),
    Fault("accumulator.1 sums", "wraps below"),
    Fault("activation.0", "lets a carry wrap"),
    Fault("activation.1", "is symmetric"),
    Fault("delta.1", "overflows to zero"),
    Fault("backward_sum.1 sums", "wraps above"),
    Fault("weight_sum.0 sums", LATE),
    Fault("weight_gradient.1", "wraps below"),
    Fault("weight.0", "lets a carry wrap"),
    Fault("bias.1", "is symmetric"),
]


@cache
def recorded(effort=0.1):
    job = quiet_job(**DESIGN)
    recorder = Recorder(job.loop)
    with TemporaryDirectory() as folder:
        export(job, Path(folder))
        assert fixloop.check(folder, recorder, effort=effort).passed
    return job.loop, recorder.cases


@pytest.mark.parametrize("fault", RARE_FAULTS, ids=str)
def test_a_fault_that_the_ordinary_run_passes_is_caught(fault):
    loop, (ordinary, *others) = recorded()
    assert not is_caught(loop, fault, [ordinary])
    assert is_caught(loop, fault, others[::-1])


@pytest.mark.nightly
def test_a_fault_in_one_cast_is_named(tmp_path):
    export(job := quiet_job(**DESIGN), tmp_path)
    failure = fixloop.check(tmp_path, IntegerDevice(job.loop, RARE_FAULTS[1])).record["failure"]
    assert failure["steps"] == 1
    assert any("sums of accumulator.0" in it and "comes back" in it for it in failure["suspects"])


@pytest.mark.nightly
def test_every_fault_is_caught_or_proved_harmless():
    """`make check-report` does the same for two more designs."""
    _, found = campaign(**DESIGNS["3-4-2, batch 2, `tight`"])
    assert found["open"] == []


class OneElement(IntegerDevice):
    """Only one of the 9 weights of its first layer has the fault."""

    def __init__(self, loop, way, element):
        super().__init__(loop, Fault("weight.0", way))
        self._element = element

    def _way(self, site):
        return super()._way(site) if (self.sites[site] - 1) % 9 == self._element else None


@pytest.mark.nightly
@pytest.mark.parametrize("way", ["wraps above", "wraps below", "is symmetric"])
def test_a_fault_in_any_one_weight_is_caught(way):
    """Not so for a carry, which is too narrow a corner to survive every rotation."""
    loop, cases = recorded(effort=1)
    for element in range(9):
        device = OneElement(loop, way, element)
        assert any(device.run(*case) != sound for case, sound in cases[::-1]), element


@pytest.mark.nightly
@pytest.mark.parametrize("fault", FAULTS[::4], ids=str)
def test_a_fault_in_the_exported_cpp_is_caught(fault, tmp_path, monkeypatch):
    """Shrinking and explaining would take most of the time, and have their own tests."""
    monkeypatch.setattr(checking, "shrunk", lambda bench, failure, progress: failure)
    monkeypatch.setattr(checking, "diagnosis", lambda failure, *_: {"kind": failure.kind})
    export(faulty_job(fault), tmp_path)
    plant(fault, tmp_path)
    simulate(tmp_path)
    assert fixloop.check(tmp_path, [tmp_path / "sim"]).record["failure"]["kind"] == "mismatch"
