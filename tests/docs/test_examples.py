"""Runs the manual.

Each page runs in order, in a new folder that holds a copy of examples/:

- A block whose first line is a comment with a file's name is saved under that name.
- Any other `python` block is executed.
- Each `$` line of a `console` block is run, and must print the lines shown under it. There, `...`
  stands for any text. A block that builds or runs firmware is left to the nightly run.
"""

import os
import re
import shlex
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pytest
from click.testing import CliRunner

from fixloop.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = ("diffing.md", "gate.md", "sizing.md")
BLOCK = re.compile(r"^```(python|console|toml|cpp)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\S+\.(?:toml|py|cpp))\n")
FIRMWARE = re.compile(r"^\$ (?!fixloop )|^\$ fixloop check ", re.MULTILINE)


def text_of(page):
    return page.read_text("utf-8")


def pages_with(pattern):
    chosen = [page for page in PAGES if re.search(pattern, text_of(page))]
    marked = [pytest.param(it, marks=[pytest.mark.nightly] * (it.name in SLOW)) for it in chosen]
    return pytest.mark.parametrize("page", marked, ids=lambda page: page.name)


def run_fixloop(command):
    result = CliRunner().invoke(
        main, shlex.split(command, comments=True)[1:], catch_exceptions=False
    )
    return result.exit_code, result.output


def run_in_shell(command):
    headers = distribution("hls4ml").locate_file("hls4ml/templates/vivado/ap_types")
    environment = os.environ | {"AP_TYPES": str(headers)}
    result = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def run_console(block):
    for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        run = run_fixloop if command.startswith("fixloop ") else run_in_shell
        status, output = run(command)
        assert status == (1 if "# exits with 1" in command else 0), output
        for line in shown:
            for part in line.split("..."):
                assert " ".join(part.split()) in " ".join(output.split()), f"{command}\n{output}"


def run_page(page, with_firmware):
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {}
    for language, block in BLOCK.findall(text_of(page)):
        if name := FILE_NAME.match(block):
            Path(name[1]).write_text(block, "utf-8")
        elif language == "python":
            exec(compile(block, str(page), "exec"), namespace)
        elif language == "console" and (with_firmware or not FIRMWARE.search(block)):
            run_console(block)


@pages_with(r"```(python|console)\n")
def test_examples_work_as_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, with_firmware=False)


@pytest.mark.nightly
@pytest.mark.skipif(
    not (shutil.which("g++") and shutil.which("iverilog")), reason="needs g++ and Icarus Verilog"
)
@pages_with(FIRMWARE)
def test_examples_that_build_firmware_work_as_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, with_firmware=True)


def anchors_of(page):
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []
