"""When code is compiled. The choice changes no bit, so these tests watch it with idle kernels."""

from types import SimpleNamespace

import pytest

from fixloop.engine import choosing
from fixloop.errors import InputError
from fixloop.formats.fixed import parse_format
from fixloop.program.tracing import Draft, Tracer

COMPILE_SECONDS = 0.5
# Runs whose steps take this share of that time in NumPy.
TRIFLE, SHORT, LONG = 0.03, 0.4, 1.5


@pytest.fixture
def engine(monkeypatch):
    """`kernels(width)` are those of one program in other formats, which share the general one."""
    loaded, on_disk = set(), set()

    def kernel(_lowered, formats, style):
        name = style if style == "general" else f"{style} {formats[0].width}"
        return SimpleNamespace(name=name, compilable=True, build=lambda: loaded.add(name))

    def find(name):
        loaded.update({name} & on_disk)
        return 1 if name in loaded else None

    monkeypatch.setattr(choosing, "Kernel", kernel)
    cache = SimpleNamespace(find=find, most_lanes=lambda: 8, is_loaded=loaded.__contains__)
    monkeypatch.setattr(choosing, "compiling", cache)
    t = Tracer(Draft())
    t.mac("ap_fixed<16,6>", t.setting("a", (30, 5)), t.setting("b", (5, 40)), "product")
    program = t.draft.finish()
    monkeypatch.setattr(choosing, "_COMPILING_A_NODE", COMPILE_SECONDS / len(program.nodes))

    def kernels(width=16):
        return choosing.Kernels(program, (parse_format(f"ap_fixed<{width},6>"),))

    def choose(own, share, style="fast", eager=False, compiled=False):
        steps = round(share * COMPILE_SECONDS / own.step_seconds(compiled))
        chosen = own.choose(steps, style, eager, "auto")
        return chosen.name if chosen else "numpy"

    return SimpleNamespace(kernels=kernels, choose=choose, on_disk=on_disk, loaded=loaded)


def test_a_step_is_estimated_from_its_products(engine):
    """To a factor of two: 0.5 ms in NumPy and 2 µs in compiled code, for 6,000 products."""
    own = engine.kernels()
    assert 2e-4 < own.step_seconds(compiled=False) < 1e-3
    assert 1e-6 < own.step_seconds(compiled=True) < 4e-6


def test_short_runs_are_compiled_once_together_they_would_have_paid_for_it(engine):
    chosen = [engine.choose(engine.kernels(width), SHORT) for width in range(8, 12)]
    assert chosen == ["numpy", "numpy", "general", "general"]
    assert engine.choose(engine.kernels(), TRIFLE) == "general"


@pytest.mark.parametrize(
    ("share", "style", "eager", "chosen"),
    [
        (SHORT, "fast", True, "numpy"),
        (LONG, "fast", True, "fast 16"),
        (LONG, "fast", False, "general"),
        (LONG, "fitted", True, "fitted 16"),
        (LONG, "narrow", True, "narrow 16"),
    ],
)
def test_a_first_run(engine, share, style, eager, chosen):
    assert engine.choose(engine.kernels(), share, style, eager) == chosen
    assert engine.loaded == {chosen} - {"numpy"}


@pytest.mark.parametrize("name", ["general", "fast 16"])
def test_code_on_disk_is_used_unless_even_loading_it_takes_longer(engine, name):
    engine.on_disk.add(name)
    assert [engine.choose(engine.kernels(), TRIFLE) for _ in range(2)] == ["numpy", name]


def test_a_run_moves_to_the_fast_kernel_once_that_would_have_paid(engine):
    own = engine.kernels()
    chosen = [engine.choose(own, SHORT, compiled=True) for _ in range(3)]
    assert chosen == ["general", "general", "fast 16"]


def test_a_search_looks_for_fast_code_only_in_its_longer_runs(engine):
    engine.choose(engine.kernels(8), LONG)
    engine.on_disk.add("fast 16")
    chosen = [engine.choose(engine.kernels(), share, compiled=True) for share in (0.002, 0.008)]
    assert chosen == ["general", "fast 16"]


def test_an_eager_caller_who_tries_many_formats_ends_up_with_the_general_kernel(engine):
    chosen = [engine.choose(engine.kernels(width), LONG, eager=True) for width in range(8, 18)]
    assert chosen == [*(f"fast {width}" for width in range(8, 16)), "general", "general"]


@pytest.mark.parametrize(("expected", "chosen"), [(0.2, "numpy"), (LONG, "general")])
def test_steps_that_are_announced_count_from_the_first(engine, expected, chosen):
    own = engine.kernels()
    own.expect(round(expected * COMPILE_SECONDS / own.step_seconds(compiled=False)))
    assert engine.choose(own, TRIFLE) == chosen


def test_an_unknown_evaluator_is_refused(monkeypatch):
    monkeypatch.setenv("FIXLOOP_EVALUATOR", "carefull")
    with pytest.raises(InputError, match=r"FIXLOOP_EVALUATOR: .*did you mean 'careful'"):
        choosing.forced_evaluator()
