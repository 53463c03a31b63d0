import shutil

import numpy as np
import pytest

from firmware.toolchain import require_compiler
from fixloop import InputError
from fixloop.models.reading import ModelFile
from models.projects import write_project

SIZES = (4, 8, 6, 4, 3)
EVERY_KIND = ["tanh", "leaky_relu", "relu", "sigmoid"]
AUTO = {"accum": "auto", "result": "auto"}
SATURATING = {"accum": "fixed<10,3,RND,SAT>"}
OWN_TYPES = {
    "x": {"result": "fixed<12,4,RND,SAT>"},
    "dense0": {"weight": "fixed<8,3,RND_CONV,SAT>", "bias": "fixed<6,2>", **AUTO},
    "tanh0": {"result": "fixed<11,1,RND,SAT>", "table": "fixed<12,2,RND,SAT>"},
    "dense1": {"accum": "fixed<12,3,RND,SAT>", "result": "fixed<10,4,RND_INF,SAT_SYM>"},
    "leaky_relu1": {"param": "ufixed<5,0>", "result": "fixed<9,3>"},
    "relu2": {"result": "ufixed<8,3,RND_CONV,SAT>"},
}
CASES = {
    "default types": {},
    "Vivado": {"backend": "Vivado", "types": OWN_TYPES},
    "streams": {"io_type": "io_stream", "types": OWN_TYPES},
    "resource": {"strategy": "Resource", "reuse": 2, "types": {"dense1": SATURATING}},
    "a reuse factor for each layer": {
        "strategy": "Resource",
        "reuse": 4,
        "types": {f"dense{n}": SATURATING for n in range(4)},
    },
    "reuse beyond the inputs": {
        "strategy": "Resource",
        "reuse": 24,
        "default": "fixed<10,3,RND,SAT>",
    },
    "small tables": {"table_size": 64},
    "large tables": {"table_size": 8192, "default": "fixed<24,8>"},
    "wide table entries": {
        "default": "fixed<32,6>",
        "types": {name: {"table": "fixed<32,2>"} for name in ("tanh0", "sigmoid3")},
    },
    "coarse words": {"default": "fixed<7,4>"},
    "wrapping": {"default": "fixed<12,2>"},
    "inferred types": {"types": {f"dense{n}": AUTO for n in range(4)}},
    "integer weights": {"types": {"dense1": {"weight": "int<4>", "bias": "int<3>"}}},
    "some biases": {"biases": [True, False, False, True]},
    "no biases": {"biases": [False] * 4},
    "binary32": {"default": "float", "activations": ["relu", "leaky_relu", "", ""]},
    "binary32 with tables": {"default": "float"},
    "headers alone": {"writer": {"WriteWeightsTxt": False, "Namespace": "mine"}},
    "linear layers": {
        "activations": ["linear relu", "linear", "linear tanh", "linear"],
        "types": {
            "dense0": AUTO,
            "linear0": {"result": "fixed<9,4,RND,SAT>"},
            "linear1": {"result": "fixed<10,5,RND,SAT>"},
            "linear2": {"result": "fixed<20,8>"},
            "dense3": {"accum": "fixed<24,8>"},
            "linear3": {"result": "fixed<8,4,RND,SAT>"},
        },
    },
}


def read(path):
    return ModelFile.of(path).read()


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"types": OWN_TYPES}, id="own types"),
        *(pytest.param(case, id=name, marks=pytest.mark.nightly) for name, case in CASES.items()),
    ],
)
def test_the_forward_pass_is_the_c_simulation_in_every_bit(case, tmp_path, draws, untrained):
    require_compiler()
    project = write_project(tmp_path, SIZES, **{"activations": EVERY_KIND, **case})
    project.compile()
    x = draws.normal(size=(2000, 4)) * draws.choice([0.01, 0.3, 1, 5], (2000, 1))
    expected = project.predict(x)
    assert len(np.unique(expected)) > 4
    assert np.array_equal(untrained(tmp_path, 4, 3).predict(x), expected)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hls4ml")
    write_project(folder, SIZES, ["tanh", "leaky_relu", "relu", "softmax"], OWN_TYPES)
    return folder


@pytest.fixture
def project(written, tmp_path):
    library = shutil.ignore_patterns("ap_types", "nnet_utils")
    return shutil.copytree(written, tmp_path / "project", ignore=library)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_layer_has_its_own_types(project, untrained):
    settings = untrained(project, 4, 3).settings
    precision = settings["precision"]
    assert (settings["layers"], settings["loss"]) == (list(SIZES), "cross_entropy")
    assert precision["input"] == "ap_fixed<12,4,AP_RND,AP_SAT>"
    assert precision["weight"] == "ap_fixed<8,3,AP_RND_CONV,AP_SAT>"
    assert precision["layers"]["1"]["weight"] == "ap_fixed<16,6,AP_TRN,AP_WRAP>"
    assert precision["layers"]["2"]["activated"] == "ap_ufixed<8,3,AP_RND_CONV,AP_SAT>"


def test_a_given_precision_replaces_the_types_unless_it_starts_from_them(project, untrained):
    assert set(untrained(project, 4, 3, precision="float").settings["precision"].values()) >= {
        "float"
    }
    word = "ap_fixed<18,4,AP_RND,AP_SAT>"
    given = {"preset": "model", "weight": word, "layers": {1: {"bias": word}}}
    precision = untrained(project, 4, 3, precision=given).settings["precision"]
    assert precision["weight"] == precision["layers"]["1"]["bias"] == word
    assert not any("weight" in layer for layer in precision["layers"].values())
    assert precision["bias"] == "ap_fixed<6,2,AP_TRN,AP_WRAP>"


def test_its_float_is_binary32(project):
    edit(project / "firmware/defines.h", "ap_fixed<16,6> model_default_t", "float model_default_t")
    assert read(project).precision["layers"]["1"]["weight"] == "float32"


def test_a_config_leads_to_its_project_and_its_tags_are_never_run(project):
    marker = project / "made"
    tags = f"KerasModel: !keras_model m.keras\nX: !!python/object/apply:os.mkdir ['{marker}']\n"
    (project.parent / "mine.yml").write_text(f"{tags}OutputDir: project\n")
    for path in (project / "firmware", project / "hls4ml_config.yml", project.parent / "mine.yml"):
        assert read(path).digest == read(project).digest
    assert not marker.exists()


def test_windows_line_ends_and_comments_change_nothing(project):
    before = read(project).digest
    edit(project / "firmware/myproject.cpp", "// dense0", "/* nnet::elu<a, b, c>(d, e); */")
    for path in (it for it in project.glob("firmware/**/*") if it.is_file()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read(project).digest == before


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("myproject.cpp", "nnet::tanh", "nnet::normalize", "nnet::normalize of .* not supported"),
        ("myproject.cpp", "(layer3_out, layer4_out", "(x, layer4_out", "on a branch"),
        ("myproject.cpp", "nnet::dense<input_t", "// nnet::dense<input_t", "does not take the top"),
        ("myproject.cpp", "nnet::softmax", "// nnet::softmax", "not the top function's output"),
        ("myproject.cpp", "// dense0", "layer2_out[0] = 0;", r"'layer2_out\[0\] = 0' is not"),
        ("parameters.h", "nnet::latency", "nnet::resource_unrolled", "resource_unrolled"),
        ("parameters.h", "product::mult", "product::both_binary", "both_binary"),
        ("parameters.h", "n_out = 8", "n_out = 9", r"w2\.txt: has 32 values, but .* 36"),
        ("parameters.h", "n_out = 8", "n_out = 8000000", "over the limit"),
        ("parameters.h", "n_out = 8", "n_out = N", "not as hls4ml writes it"),
        ("weights/w2.txt", "0.", "x.", r"w2\.txt: could not convert"),
        ("defines.h", "ap_fixed<16,6> model", "half model", "unknown type 'half'"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(project, file, old, new, message):
    edit(project / "firmware" / file, old, new)
    with pytest.raises(InputError, match=message):
        read(project)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("OutputDir: absent", "write the project first"),
        ("a: [", "not valid YAML"),
        ("", "no hls4ml"),
    ],
)
def test_a_config_without_a_project(text, message, tmp_path):
    (tmp_path / "config.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "config.yml")
