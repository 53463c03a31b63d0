import pytest
import tomli_w

from fixloop.studies.loading import load_study

SMALL = {
    "layers": [3, 4, 2],
    "batch": 3,
    "steps": 12,
    "learning_rate": 0.25,
    "precision": "wide",
    "controller": "dynamic_global_throttle",
    "pretraining": {"steps": 0},
    "drift": {"step": 4, "gain": 3},
}


@pytest.fixture(autouse=True)
def _without_compiling(request, monkeypatch):
    """Each new program costs two compiles, so only tests that ask get every evaluator."""
    if "every_evaluator" not in request.fixturenames:
        monkeypatch.setenv("FIXLOOP_EVALUATOR", "numpy")


@pytest.fixture
def every_evaluator(monkeypatch):
    monkeypatch.delenv("FIXLOOP_EVALUATOR", raising=False)


@pytest.fixture
def small_study():
    return lambda **changes: load_study(SMALL | changes)


@pytest.fixture
def study_file(tmp_path):
    def write(**changes):
        path = tmp_path / "my study.toml"
        path.write_text(tomli_w.dumps(SMALL | changes), encoding="utf-8")
        return str(path)

    return write
