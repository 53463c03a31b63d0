"""Threads share the tables that compiled code reads by their address."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fixloop
from fixloop.engine.machine_code import Places, places_of, workspace_of


def test_two_threads_that_build_one_table_at_once_get_the_same(monkeypatch):
    """The loser's table was once freed while its thread still used the address."""
    asked, of_record, joined = [], Places.of_record, Places._joined
    monkeypatch.setenv("FIXLOOP_EVALUATOR", "careful")
    monkeypatch.setattr(Places, "of_record", lambda *call: asked.append(call) or of_record(*call))
    places_of.cache_clear()
    workspace_of.cache_clear()
    x = np.random.default_rng(0).uniform(0, 1, (8, 4))
    fixloop.train(x, x[:, :2], layers=[4, 2], batch=8, steps=3, precision="wide")

    call, both_inside = asked[0], threading.Barrier(2, timeout=10)
    first_done = threading.Event()

    def joined_together(parts):
        if both_inside.wait():
            first_done.wait(10)
        return joined(parts)

    def table_of(thread):
        table = of_record(*call)
        first_done.set()
        return table

    call[0]._records.clear()
    workspace_of.cache_clear()  # its addresses are those of the tables just cleared
    monkeypatch.setattr(Places, "_joined", staticmethod(joined_together))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(table_of, range(2))
    assert first is second
