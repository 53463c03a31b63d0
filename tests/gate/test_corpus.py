import numpy as np
import pytest

from fixloop import InputError
from fixloop.gate import corpus
from fixloop.gate.corpus import Corpus, load_corpus

TEXT = "Größe zählt nicht, sagte der Fuchs.\n" * 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_way_a_text_was_saved_does_not_matter(tmp_path, encoding, line_end):
    (tmp_path / "t.txt").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert load_corpus(tmp_path / "t.txt").text == TEXT.encode()


def test_a_legacy_encoding_keeps_its_bytes(tmp_path):
    (tmp_path / "t.txt").write_bytes(TEXT.encode("cp1252"))
    assert load_corpus(tmp_path / "t.txt").text == TEXT.encode("cp1252")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "0 bytes of text are too few"),
        (b"x" * 63, "63 bytes of text are too few"),
        (b"PK\3\4\0" * 40, "not a text file: byte 4 is zero"),
        (b"\xff\xfe" + b"a\0" * 70 + b"a", "not a text file"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"t.txt: {message}"):
        load_corpus(tmp_path / "t.txt")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "t.txt").open("wb") as file:
        file.truncate(corpus.MOST_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 100 MB"):
        load_corpus(tmp_path / "t.txt")


@pytest.mark.parametrize("size", [64, 65, 250])
def test_training_uses_all_the_text_that_is_not_held_out(size):
    text, rng = Corpus("counting", bytes(range(size))), np.random.default_rng(0)
    trained = {int(byte) for _ in range(2000) for byte in text.training_window(rng)}
    assert sorted([*trained, *np.unique(text.held_out)]) == list(range(size))


def test_the_generated_text_has_2000_sentences_and_32_held_out_windows():
    generated = load_corpus(None)
    assert generated.text.count(b".\n") == 2000
    assert generated.held_out.shape == (32, 32)


def test_the_name_that_results_store_has_no_folder(tmp_path):
    (tmp_path / "t.txt").write_text(TEXT, "utf-8")
    assert load_corpus(tmp_path / "t.txt").name == "t.txt"
