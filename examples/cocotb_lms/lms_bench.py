"""The cocotb bench. One simulation serves every case of the check."""

import os

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import FallingEdge

import fixloop

TAPS, SAMPLE_BITS, WEIGHT_BITS = 4, 8, 10


def packed(codes, bits):
    return sum(int(code) % 2**bits << bits * place for place, code in enumerate(codes))


def unpacked(word, bits):
    return [word[bits * (place + 1) - 1 : bits * place].to_signed() for place in range(TAPS)]


class Filter:
    """The device. It shows fixloop nothing but its weights."""

    def __init__(self, dut):
        self.dut = dut

    @resume  # lets fixloop, which knows nothing of cocotb, call this and wait for it
    async def run(self, inputs, targets, weights):
        dut, trace = self.dut, []
        dut.load.value, dut.weights_in.value = 1, packed(weights, WEIGHT_BITS)
        await FallingEdge(dut.clock)
        dut.load.value = 0
        for x, y in zip(inputs, targets, strict=True):
            dut.x.value, dut.y.value = packed(x[0], SAMPLE_BITS), packed(y[0], SAMPLE_BITS)
            await FallingEdge(dut.clock)
            trace.append(unpacked(dut.weights.value, WEIGHT_BITS))
        return {"weight.0": trace}


@cocotb.test()
async def agrees_with_its_design(dut):
    Clock(dut.clock, 10, "ns").start()
    await FallingEdge(dut.clock)
    design, out = os.environ["DESIGN"], os.environ["REPORT"]
    report = await bridge(fixloop.check)(design, Filter(dut), out=out, effort=0.05)
    cocotb.log.info(report)
    assert report.passed
