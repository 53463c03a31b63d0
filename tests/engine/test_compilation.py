"""The engine compiles once, shares its cache safely, and runs the same uncompiled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.engine.step import drive

RUNS = """
import json, numpy as np, fixloop
from fixloop.learners.controllers.registry import CONTROLLERS
x = np.random.default_rng(0).uniform(-3, 3, (20, 3))
results = []
for controller in CONTROLLERS:
    for precision in ("wide", "float", "ap_fixed<48,3,AP_RND_CONV,AP_WRAP>"):
        run = fixloop.train(x, x, layers=[3, 11, 3], batch=7, steps=3, learning_rate=0.5,
                            precision=precision, controller=controller)
        results.append([run.theta.tolist(), {k: v.tolist() for k, v in run.log.items()}])
print(json.dumps(results))
"""
CAST = "import fixloop; print(fixloop.quantize(0.3, 'ap_fixed<8,6>'))"


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out, errors


def test_uncompiled_source_gives_the_compiled_bits(capsys):
    uncompiled = start(RUNS, NUMBA_DISABLE_JIT="1")
    exec(RUNS, {})
    compiled = capsys.readouterr().out
    assert len(json.loads(compiled)) == 3 * len(CONTROLLERS)
    assert output_of(uncompiled) == (compiled, "")


def test_the_fast_paths_are_taken():
    tests = Path(__file__).with_name("test_fast_paths.py")
    code = f"import pytest; raise SystemExit(pytest.main(['-q', {str(tests)!r}]))"
    out, _ = output_of(start(code, NUMBA_DISABLE_JIT="1"))
    assert "passed" in out
    assert "skipped" not in out


@pytest.mark.skipif(not hasattr(drive, "signatures"), reason="compilation is switched off")
def test_one_compilation_serves_every_shape_format_and_controller():
    frozen = np.ones((4, 2))
    frozen.flags.writeable = False
    for controller in CONTROLLERS:
        for x, layers in ((frozen, [2, 2]), (np.ones((2, 2), int).T, [2, 1, 3, 2])):
            fixloop.train(x, x, layers=layers, steps=2, controller=controller, log="basic")
            fixloop.train(x, x, layers=layers, steps=2, precision="tight", bias=False)
    assert len(drive.signatures) == 1


def test_the_cache_notices_a_change_in_another_file(tmp_path):
    shutil.copytree(Path(fixloop.__file__).parent, tmp_path / "fixloop")
    cold = [start(CAST, PYTHONPATH=str(tmp_path)) for _ in range(2)]
    assert [output_of(process)[0] for process in cold] == ["0.25\n"] * 2
    casting = tmp_path / "fixloop/formats/casting.py"
    casting.write_text(
        casting.read_text("utf-8").replace("return nearest +", "return 1.0 + nearest +"), "utf-8"
    )
    assert output_of(start(CAST, PYTHONPATH=str(tmp_path)))[0] == "0.5\n"


@pytest.mark.nightly
def test_two_cold_processes_compile_the_engine_and_a_third_finds_it(tmp_path):
    cold = [start(RUNS, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    (first, notice), (second, _) = map(output_of, cold)
    assert "compiling the engine" in notice
    assert first == second
    assert output_of(start(RUNS, NUMBA_CACHE_DIR=str(tmp_path))) == (first, "")
