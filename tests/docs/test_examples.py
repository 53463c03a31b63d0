"""Runs the manual.

On each page, in order and in one new folder that holds a copy of examples/: a `python` block is
executed; a `$ fixloop` line of a `console` block is run, and must print the lines shown under it;
a `toml` or `python` block that starts with `# NAME.toml` or `# NAME.py` is saved under that name.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from fixloop.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text("utf-8")


def run_console(block):
    for example in block.replace("\\\n", "").split("$ ")[1:]:
        command, *shown = example.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "fixloop"
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == (1 if "# exits with 1" in command else 0), result.output
        printed = " ".join(result.output.split())
        for line in shown:
            for part in line.split("..."):
                assert " ".join(part.split()) in printed, command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_examples_work_as_shown(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, block in BLOCK.findall(text_of(page)):
        if name := re.match(r"# (\S+\.(?:toml|py))\n", block):
            Path(name[1]).write_text(block, "utf-8")
        elif language == "python":
            exec(compile(block, str(page), "exec"), namespace)
        elif language == "console":
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page)):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []
