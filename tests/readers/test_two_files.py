"""Inputs and targets in files of their own, as hls4ml's test bench has them."""

import numpy as np
import pytest

from fixloop.errors import InputError
from fixloop.studies.loading import load_study

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [[0.5], [-2]]


@pytest.fixture
def load(tmp_path):
    np.savetxt(tmp_path / "x.txt.gz", X)
    np.save(tmp_path / "y.npy", Y.ravel())

    def load(keys, **options):
        path = tmp_path / "study.toml"
        path.write_text(f"layers = [2, 1]\nbatch = 2\npretraining.rows = 10\n[data]\n{keys}")
        return load_study(path, **options).cell().file

    return load


PAIR = 'file = "x.txt.gz"\ntargets_file = "y.npy"\n'


def test_both_paths_start_at_the_study_and_all_columns_are_used(load):
    samples = load(PAIR).samples
    assert (samples.x.tolist(), samples.y.tolist()) == (X.tolist(), Y.tolist())
    assert load(PAIR + "inputs = [1, 0]\ntargets = 0").samples.x.tolist() == X[:, ::-1].tolist()


def test_a_gap_in_either_file_drops_the_row_from_both(load, tmp_path):
    x, y = X.copy(), Y.copy()
    x[3, 1] = y[7] = -200
    np.savetxt(tmp_path / "x.txt.gz", x)
    np.save(tmp_path / "y.npy", y)
    file = load(PAIR + "missing = -200")
    assert file.dropped == 2
    assert file.samples.x.tolist() == np.delete(X, [3, 7], axis=0).tolist()
    assert file.samples.y.tolist() == np.delete(Y, [3, 7], axis=0).tolist()


def test_files_of_different_lengths_are_refused(load, tmp_path):
    np.save(tmp_path / "y.npy", Y[1:])
    with pytest.raises(InputError, match=r"x.txt.gz has 40 rows, but .*y.npy has 39"):
        load(PAIR)


def test_other_inputs_never_meet_the_old_targets(load, tmp_path):
    np.save(tmp_path / "x2.npy", -X)
    np.save(tmp_path / "y2.npy", -Y)
    with pytest.raises(InputError, match=r"also pass --set data\.targets_file"):
        load(PAIR, data=tmp_path / "x2.npy")
    file = load(PAIR, data=tmp_path / "x2.npy", changes={"data.targets_file": "y2.npy"})
    assert file.samples.y.tolist() == (-Y).tolist()


def test_one_file_needs_its_columns_named(load):
    with pytest.raises(InputError, match="needs `inputs` and `targets`"):
        load('file = "x.txt.gz"')


def test_a_folder_of_other_files_is_refused(load):
    with pytest.raises(InputError, match=r"is a folder, and has no tb_input_features\.dat"):
        load('file = "."')


def test_the_folder_that_hls4ml_writes(load, tmp_path):
    hls4ml = pytest.importorskip("hls4ml")
    np.save(tmp_path / "x.npy", X)
    config = {
        "OutputDir": str(tmp_path / "project"),
        "ProjectName": "project",
        "IOType": "io_parallel",
        "Backend": "Vivado",
        "InputData": str(tmp_path / "x.npy"),
        "OutputPredictions": str(tmp_path / "y.npy"),
        "HLSConfig": {"Model": {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1}},
    }
    layers = [
        {"class_name": "InputLayer", "name": "x", "input_shape": [2]},
        {"class_name": "Activation", "name": "y", "activation": "relu"},
    ]
    model = hls4ml.model.ModelGraph.from_layer_list(config, layers)
    (tmp_path / "project").mkdir()
    model.config.backend.writer.write_test_bench(model)
    for file in load('file = "project/tb_data"'), load('file = "-"', data=tmp_path / "project"):
        assert (file.samples.x.tolist(), file.samples.y.tolist()) == (X.tolist(), Y.tolist())
