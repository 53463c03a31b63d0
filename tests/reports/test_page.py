import os
import re
import shutil

import pytest
from markupsafe import escape

import fixloop
from fixloop.reports.study.overlays import settings_with_logs
from fixloop.results.study import Results

TITLE = "<script>document.title='run'</script> & co"
VARIANT = r"_<b>$\frac{a$"
STUDY = {
    "name": TITLE,
    "seeds": 2,
    "layers": [2, 1],
    "steps": 300,
    "batch": 4,
    "precision": "wide",
    "drift": {"step": 20, "gain": 3},
    "pretraining": {"steps": 50},
    "sweep": {
        "learning_rate": [0.01, 0.5],
        "variant": {
            VARIANT: {"controller": "none"},
            "stuck": {
                "controller": {"name": "dynamic_global_throttle", "beta": 1e9, "alpha_min": 0.25}
            },
        },
    },
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "my results"
    fixloop.sweep(STUDY, out=out, workers=1)
    return out


@pytest.fixture(scope="module")
def page(folder):
    return (folder / "report.html").read_text("utf-8")


def test_the_answer_comes_first_then_the_findings_the_matrix_the_map_and_the_overlays(folder, page):
    assert re.findall("<h2.*?>(.*)</h2>", page) == [
        "Which configuration should I use?",
        "Findings",
        "Matrix",
        "The whole stream",
        "Stability map: variant against learning_rate",
        "Variants overlaid",
        "Details",
    ]
    for finding in fixloop.load(folder).findings:
        assert all(escape(line) in page for line in finding.answer.split("\n"))


def test_shares_over_seeds_come_with_their_interval(page):
    assert "2/2 (34–100%)" in page
    assert "Share recovered by variant against learning_rate" in page


def test_only_the_controller_that_held_one_value_is_flagged(page):
    flag = page[page.index('<div class="flag" id="held">') :].partition("</div>")[0]
    assert len(re.findall(r"<li>\S*stuck\S* held the scale 0.25 for 99", flag)) == 4
    assert flag.count("<li>") == 4


def test_summaries_alone_and_failed_runs_give_a_page(tmp_path):
    rows = [{"name": "a", "seed": 1, "verdict": None, "error": "the disk was <full>"}]
    Results("One", {}, {}, rows).write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "a: the disk was &lt;full&gt;" in page
    assert "kept no logs" in page


@pytest.fixture
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_in_a_browser_it_stands_alone_fits_any_width_and_keeps_names_as_text(browser, folder):
    tab, requests, complaints = browser.new_page(offline=True), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto((folder / "report.html").as_uri())
    assert (requests, complaints) == ([(folder / "report.html").as_uri()], [])
    assert tab.title() == tab.inner_text("h1") == TITLE
    assert tab.locator("script, b").count() == 0
    assert VARIANT in tab.locator(".legend").last.inner_text()
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        images = tab.evaluate("[...document.images].map(i => [i.naturalWidth, i.width, i.alt])")
        assert len(images) == 1 + 2 + 2 * 3
        assert all(decoded > 0 and shown >= 300 and alt for decoded, shown, alt in images)


def test_each_fixed_point_overlay_also_shows_the_float_reference():
    axes = {"precision": ["float", "wide"], "controller": ["none", "clip_norm"]}
    results = fixloop.sweep({"layers": [2, 1], "steps": 5, "seeds": 2, "sweep": axes}, workers=1)
    shown = {
        title: [variant.row["name"] for variant in variants]
        for title, variants in settings_with_logs(results).items()
    }
    assert shown == {
        "precision float, seed 1": ["float-none-seed1", "float-clip_norm-seed1"],
        "precision wide, seed 1": ["wide-none-seed1", "wide-clip_norm-seed1", "float-none-seed1"],
    }


def test_terms_are_explained_before_the_findings_and_only_those_in_use(page):
    note = page[page.index('id="terms"') : page.index('<section class="findings">')]
    assert re.findall("<em>(.*?)</em>", note) == ["Wide", "final error", "cosine"]
    assert "16-bit weights and 20-bit updates" in note


def test_drift_marks_are_mentioned_only_if_there_are_any(page, tmp_path):
    fixloop.sweep({"layers": [1, 1], "steps": 20}).write_report(tmp_path / "calm.html")
    assert "grey dashed" in page
    assert "grey dashed" not in (tmp_path / "calm.html").read_text("utf-8")
