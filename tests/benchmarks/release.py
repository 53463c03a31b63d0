"""Release 0.1.0, whose times on this machine set the targets of whole commands."""

import subprocess
import sys
from pathlib import Path

COMMIT = "d482d27"
ROOT = Path(__file__).parents[2]
FOLDER = ROOT / ".benchmarks" / COMMIT


def installed():
    """The Python of an environment that has it, built once from the repository's history."""
    python, source, done = FOLDER / "venv/bin/python", FOLDER / "source", FOLDER / "installed"
    if not done.exists():
        source.mkdir(parents=True, exist_ok=True)
        for command in (
            ["git", "-C", ROOT, "archive", "-o", FOLDER / "source.tar", COMMIT],
            ["tar", "-xf", FOLDER / "source.tar", "-C", source],
            [sys.executable, "-m", "venv", FOLDER / "venv"],
            [python, "-m", "pip", "install", "-q", "-c", source / "constraints.txt", source],
        ):
            subprocess.run(command, check=True)
        done.touch()
    return python
