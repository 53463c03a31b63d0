"""The engine's speed rests on choices that change no bit, so no other test can see them.

They can only be watched uncompiled: test_compilation.py runs this file that way.
"""

import numba
import numpy as np
import pytest

import fixloop
from fixloop.engine import hessian, percentiles
from fixloop.engine.loop import Loop
from fixloop.formats import elementwise, exact, mac
from fixloop.formats.arrays import as_floats
from fixloop.formats.casting import Tensor, tensor_fields
from fixloop.formats.fixed import parse_format
from fixloop.formats.network import build_network, values_of
from fixloop.formats.shortcut import shortcut

pytestmark = pytest.mark.skipif(not numba.config.DISABLE_JIT, reason="needs NUMBA_DISABLE_JIT=1")

X = np.random.default_rng(0).uniform(-1, 1, (9, 3))


def calls_to(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


def train(precision):
    controllers = ("clip_value", {"name": "legacy_row_col_projection", "kappa": 0.5})
    for controller in controllers:
        fixloop.train(
            X, X, layers=[3, 9, 3], batch=9, steps=1, precision=precision, controller=controller
        )


@pytest.mark.parametrize("precision", ["wide", "float", "ap_fixed<20,8,AP_TRN,AP_WRAP>"])
def test_runs_that_cannot_overflow_make_no_full_cast(monkeypatch, precision):
    checked_sums = calls_to(monkeypatch, mac, "_accumulate_checked")
    full_casts = calls_to(monkeypatch, elementwise, "cast")
    train({"preset": "wide", "weight": precision} if "<" in precision else precision)
    assert (len(checked_sums), len(full_casts)) == (0, 0)


def test_short_words_recover_no_lost_bits(monkeypatch):
    stand_ins = calls_to(monkeypatch, exact, "_stand_in")
    checked_sums = calls_to(monkeypatch, mac, "_accumulate_checked")
    word = "ap_fixed<12,4,AP_RND_CONV,AP_SAT>"
    train(
        dict.fromkeys(("activation", "weight", "accumulator", "gradient", "update", "rate"), word)
    )
    assert checked_sums
    assert not stand_ins


@pytest.mark.parametrize("grid", [2.0**-30, 0.25, 8.0])
def test_binary64_is_trusted_up_to_49_bits(grid):
    assert exact.is_exact((2**49 - 1) * grid, grid)
    assert not exact.is_exact(2**49 * grid, grid)


@pytest.mark.parametrize("divisor", [1.0, 3.0])
def test_the_shortcut_reaches_to_one_lsb_under_the_rail(divisor):
    word = parse_format("ap_fixed<8,4,AP_RND,AP_SAT>")
    (tensor,) = np.array([tensor_fields(word)], Tensor.dtype())
    edge, grid = (word.highest - word.lsb) * divisor, 2.0**-8
    assert shortcut(edge, grid, divisor, tensor).applies
    assert not shortcut(edge + grid, grid, divisor, tensor).applies


@pytest.mark.parametrize("size", [18, 63, 100])
def test_the_pivot_follows_the_wanted_rank_and_is_never_an_extreme(size):
    values = np.random.default_rng(size).permutation(size).astype(float)
    sample = np.sort(values[:: size // 9][:9])
    pivots = [percentiles._pivot(values, rank) for rank in range(size)]
    assert (
        pivots
        == np.repeat(sample[1:8], np.diff(np.ceil(np.arange(8) * size / 7)).astype(int)).tolist()
    )


def test_selection_reads_each_value_only_a_few_times(monkeypatch):
    passes = calls_to(monkeypatch, percentiles, "_count_around")
    ranked = calls_to(monkeypatch, percentiles, "_rank")
    values = np.random.default_rng(0).normal(size=1000)
    percentiles.percentiles(values, np.empty(2000))
    assert sum(len(given[0]) for given in passes) <= 3 * 3 * len(values)
    assert max(len(given[0]) for given in ranked) <= 16


@pytest.mark.parametrize("batch", range(1, 12))
def test_tensors_start_on_a_cache_line_and_waste_less_than_one(batch):
    loop = Loop.build(layers=[3, 5], batch=batch)
    network = build_network(loop.layers, True, batch, loop.precision)
    views = [values_of(network, 0, name) for name in ("input", "target", "accumulator", "weight")]
    assert [view.ctypes.data % 64 for view in views] == [0] * 4
    assert network.theta.ctypes.data == network.memory.ctypes.data
    assert views[1].ctypes.data - views[0].ctypes.data - views[0].nbytes in range(64)


def test_long_products_are_recovered_only_on_a_boundary(monkeypatch):
    recovered = calls_to(monkeypatch, exact, "_recover_product")
    (tensor,) = np.array([tensor_fields(parse_format("ap_fixed<8,4>"))], Tensor.dtype())
    left = np.array([0, 1 / 3, -1 / 3, 0.1, -0.1, 0.7, 0, 1])
    exact.product_stand_in(left, np.array([0.3, 0, 1, 1, 1, 1, 0, 0.9]), tensor)
    assert not recovered
    exact.product_stand_in(left, np.full(8, 1 / 32), tensor)
    assert recovered


def test_the_hessian_takes_as_many_samples_at_once_as_its_memory_allows(monkeypatch):
    blocks = calls_to(monkeypatch, hessian, "_half_sse_hessian")
    loop = Loop.build(layers=[40, 16, 2])
    hessian.hessian(loop, np.ones(690), np.ones((200, 40)), np.ones((200, 2)))
    assert [len(given[2]) for given in blocks] == [189, 11]  # 2^21 values / (690 × 16)


def test_kernels_get_arrays_of_one_type():
    for values in (np.ones((2, 2)), np.ones((2, 2), int).T):
        flags = as_floats("x", values).flags
        assert flags.c_contiguous
        assert not flags.writeable
