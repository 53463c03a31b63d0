"""The trace format of docs/verify.md: what is read, and what can never pass."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware.jobs import check, make_job, trace_lines
from fixloop.errors import InputError
from fixloop.firmware.trace import printing_error
from fixloop.firmware.trace_text import parse_trace, read_trace
from fixloop.firmware.verify import verify

HEADER = 4
TENSORS = ["weight.0", "loss", "delta.0", "alpha"]


@cache
def sound():
    job = make_job(layers=[2, 2], batch=1, steps=4)
    return job, tuple(trace_lines(job, TENSORS))


@pytest.mark.parametrize("notation", ["codes", "hex", "real"])
@pytest.mark.parametrize("reference", ["engine", "oracle"])
def test_a_pass_counts_its_values(notation, reference):
    job = make_job(steps=10)
    result = check(job, trace_lines(job, ["bias.1", "input"], notation, every=4), reference)
    assert result.passed
    assert result.value_count == 3 * (2 + 9)
    assert f"33 values agree with the {reference} (2 tensors, 3 of the 10 steps" in result.outcome()


def test_steps_may_come_in_several_ranges():
    job, lines = sound()
    kept = [line for line in lines[HEADER:] if not line.startswith("1 ")]
    result = check(job, [lines[0], "steps 0 0", "steps 2 3", lines[3], *kept])
    assert (result.passed, result.trace.steps.tolist()) == (True, [0, 2, 3])


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "commas": lambda text: text.replace(" ", ",").replace("\n", ",,\n").encode(),
    "semicolons": lambda text: text.replace(" ", ";").encode(),
    "padded": lambda text: text.replace(" ", "     ").replace("\n", " \n\n  ").encode(),
    "capitals": lambda text: text.upper().encode(),
    "comments": lambda text: text.replace("\n", " # é\n# end\n").encode("cp1252"),
    "chatter": lambda text: f"Run 7\nVCD info: x\n{text}\nbench.v:40: $finish called".encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_trace_as_people_save_it(tmp_path, way):
    job, lines = sound()
    path = tmp_path / "my trace.txt"
    path.write_bytes(SAVED[way]("\n".join(lines)))
    result = verify(job, read_trace(path, job.loop, job.steps))
    assert (result.passed, result.value_count) == (True, 32)


def test_no_trace_that_is_cut_short_is_read():
    job, lines = sound()
    text = "\n".join(lines)
    for length in range(len(text)):
        with pytest.raises(InputError):
            parse_trace(text[:length].splitlines(), job.loop, job.steps)


def test_no_line_can_be_dropped_repeated_or_swapped():
    job, lines = sound()
    for n in range(HEADER, len(lines) - 1):
        before, line, following, after = lines[:n], lines[n], lines[n + 1], lines[n + 2 :]
        for middle in ([following], [line, line, following], [following, line]):
            with pytest.raises(InputError, match=r"^trace, line \d+: "):
                parse_trace([*before, *middle, *after], job.loop, job.steps)


@pytest.mark.parametrize(
    ("number", "line", "message"),
    [
        (0, "", "trace: has no line 'fixloop-trace 1'"),
        (0, "fixloop-trace 2", "line 1: expected 'fixloop-trace 1'"),
        (1, "values cdes", "line 2: unknown notation 'cdes'; did you mean 'codes'"),
        (1, "digits 0", "line 2: 'digits' takes one number from 1 to 17"),
        (1, "steps 0 1", "line 3: these steps must come after"),
        (2, "", "must declare 'steps' and 'tensors'"),
        (2, "steps 0 4", "declares step 4, but the run has steps 0 to 3"),
        (2, "steps 0 2", "expected 'end' after the declared steps"),
        (2, "steps 3 0", "expected 'steps FIRST LAST'"),
        (2, "steps 0 3 0", "expected 'steps FIRST LAST'"),
        (3, "tensors", "must declare 'steps' and 'tensors'"),
        (3, "tensors weights.0", "unknown tensor 'weights.0'; did you mean 'weight.0'"),
        (3, "tensors loss loss", "loss is declared twice"),
        (4, "0 weight.0 1 2 3", "line 5: weight.0 needs 4 and has 3 values"),
        (4, "0 weight.0 1 2 x 4", "line 5: weight.0: 'x' is not an integer code"),
        (4, "0 weight.0 1 0.5 3 4", "'0.5' is not an integer code"),
        (4, f"0 weight.0 1 2 3 {'9' * 400}", "is not an integer code"),
        (5, "0 loss 0,25", "line 6: loss needs 1 and has 2 values; a decimal comma"),
        (-1, "end\nfixloop-trace 1", "goes on after its 'end' line"),
        (-1, "end\n4 loss 1", "goes on after its 'end' line"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named(number, line, message):
    job, lines = sound()
    lines = list(lines)
    lines[number] = line
    with pytest.raises(InputError, match=message):
        parse_trace("\n".join(lines).splitlines(), job.loop, job.steps)


def test_a_trace_over_the_limit_is_refused_at_its_header():
    job, _ = sound()
    lines = ["fixloop-trace 1", "steps 0 999999999", "tensors loss", "0 loss 1"]
    with pytest.raises(InputError, match=r"1,000,000,000 values, over the limit .* trace fewer"):
        parse_trace(lines, job.loop, 10**9)


def test_declared_digits_allow_for_printing_and_no_more():
    job = make_job()
    lines = trace_lines(job, ["loss"])
    rounded = [f"{line.rsplit(' ', 1)[0]} {float(line.split()[2]):.4g}" for line in lines[4:-1]]
    outcomes = {
        digits: check(job, [*lines[:4], f"digits {digits}", *rounded, "end"]) for digits in (4, 5)
    }
    assert [outcome.passed for outcome in outcomes.values()] == [True, False]
    assert "compared at 4 digits" in outcomes[4].outcome()


@settings(derandomize=True, deadline=None)
@given(st.integers(-(2**47), 2**47), st.integers(-60, 10), st.integers(1, 17))
def test_printing_error_covers_what_printf_does(code, exponent, digits):
    value = code * 2.0**exponent
    printed = float(f"{value:.{digits}g}")
    assert abs(printed - value) <= printing_error(np.array(printed), digits)


KEYWORDS = "fixloop-trace values hex real digits steps tensors end loss weight.0 #"
NUMBERS = "0 1 3 -1 nan inf 1e999 ² ٣ 99999999999999999999"
WORDS = st.sampled_from(f"{KEYWORDS} {NUMBERS}".split()) | st.text(max_size=5)


def fuzz(edits):
    job, lines = sound()
    rows = [line.split() for line in lines]
    for row, start, removed, inserted in edits:
        rows[row % len(rows)][start : start + removed] = inserted
    try:
        result = check(job, [" ".join(row) for row in rows])
    except InputError as error:
        return str(error)
    assert result.as_dict()["values"] > 0
    return result.outcome().splitlines()[0]


EDITS = st.lists(
    st.tuples(
        st.integers(0, 20), st.integers(0, 5), st.integers(0, 2), st.lists(WORDS, max_size=2)
    ),
    max_size=3,
)


@pytest.mark.parametrize("examples", [300, pytest.param(20_000, marks=pytest.mark.nightly)])
def test_any_text_gives_an_outcome_or_a_one_line_error(examples):
    @settings(derandomize=True, deadline=None, max_examples=examples)
    @given(EDITS)
    def run(edits):
        assert len(fuzz(edits).splitlines()) == 1

    run()


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("fixloop-trace", "# fixloop-trace", "'fixloop-trace' on line 1 is commented out"),
        ("tensors", "# tensors", "'tensors' on line 4 is commented out"),
        ("values hex", "", "put 'values hex' in the header"),
        ("tensors weight.0", "tensors weight", "'weight' needs a layer, as in 'weight.0'"),
        ("values hex", "export", "'export' takes one word"),
    ],
)
def test_a_common_slip_gets_its_remedy(old, new, hint):
    job, _ = sound()
    with pytest.raises(InputError, match=hint):
        check(job, [line.replace(old, new) for line in trace_lines(job, TENSORS, "hex")])
