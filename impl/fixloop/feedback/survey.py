"""The ten full runs behind the published figures, and their summary.

`python -m fixloop.feedback.survey FOLDER [--data CIFAR_DIR]` summarises the records in FOLDER.
With data it first makes them all again, which takes a quarter of an hour of processor time.
"""

from pathlib import Path
from typing import Any

import click
from matplotlib.figure import Figure

from fixloop.errors import InputError
from fixloop.feedback.capture import GATE, CaptureSettings, capture, load_images
from fixloop.feedback.record import KIND, describe
from fixloop.feedback.report import METHOD_NAMES, Record, label_cosines, marked
from fixloop.reports.figures import figure, save
from fixloop.storage.files import write_file
from fixloop.storage.reading import read_run
from fixloop.storage.writing import write_record

BATCHNORMS = ("fresh", "calibrated")
# Context probes and ridge were tuned on seeds 0 to 9, so the target is judged on others.
SEEDS = {"v6": (0,), "ridge": (0,), "context_probes": (10, 11, 12)}
TARGET_COSINE = 0.40
RUNS = [
    CaptureSettings.parse({"method": method, "batchnorm": batchnorm, "seed": seed})
    for method, seeds in SEEDS.items()
    for batchnorm in BATCHNORMS
    for seed in seeds
]


def survey(folder: Path, data: Path | None) -> str:
    """Write README.md and cosines.png from the records in `folder`, and give the text."""
    for settings in RUNS:
        if data is not None:
            click.echo(f"Running {settings.name}", err=True)
            run = capture(settings, GATE, *load_images(GATE, data))
            write_record(folder / settings.name, KIND, describe(run))
    runs = [read_run(folder / settings.name / "run.json", KIND) for settings in RUNS]
    save(_plot(runs), folder / "cosines.png")
    write_file(folder / "README.md", text := _summary(runs))
    return text


def meets_target(run: Record) -> bool:
    return bool(run["passed"] and run["all_cosine"] >= TARGET_COSINE)


def _summary(runs: list[dict[str, Any]]) -> str:
    targeted = [run for run in runs if run["method"] == "context_probes"]
    header = "method | BatchNorm | seed | early cosine | all cosine | norm ratios | gate | CPU s"
    return "\n".join([
        "# Causal feedback: the capture gate on CIFAR-10\n",
        "Made by `python -m fixloop.feedback.survey reports/feedback --data CIFAR_DIR`.",
        "V6 is a reconstruction; the other two methods are fixloop's own.",
        "[The manual](../../docs/feedback.md) explains the figures.\n",
        f"| {header} |",
        "|---" * 8 + "|",
        *(f"| {' | '.join(_row(run))} |" for run in runs),
        f"\nContext probes pass with an all-layer cosine of at least {TARGET_COSINE:.2f}",
        f"in {sum(map(meets_target, targeted))} of {len(targeted)} runs.",
        "Nothing was tuned on their seeds.\n",
        *(f"V6, {run['batchnorm']} BatchNorm: {run['cause']}\n" for run in runs if run["cause"]),
        "![Cosine at each field, by method and BatchNorm setting](cosines.png)\n",
    ])  # fmt: skip


def _row(run: Record) -> list[str]:
    early, overall, _, ratios, _ = (criterion["measured"] for criterion in run["criteria"])
    missed = [str(number) for number, one in enumerate(run["criteria"], 1) if not one["met"]]
    gate = "passed" if run["passed"] else f"failed {', '.join(missed)}"
    settings = [METHOD_NAMES[run["method"]], run["batchnorm"], str(run["seed"])]
    return [*settings, early, overall, ratios, gate, f"{run['cpu_seconds']:.0f}"]


def _plot(runs: list[dict[str, Any]]) -> Figure:
    with figure(1, len(BATCHNORMS), size=(9.6, 3.4), sharey=True) as (drawn, axes):
        for run in runs:
            seeds, name = SEEDS[run["method"]], METHOD_NAMES[run["method"]]
            label = (
                f"{name}, seed {', '.join(map(str, seeds))}" if run["seed"] == seeds[0] else None
            )
            panel = axes[0, BATCHNORMS.index(run["batchnorm"])]
            panel.plot(
                run["final"]["cosines"], label=label, **marked(list(SEEDS).index(run["method"]))
            )
        for panel, batchnorm in zip(axes[0], BATCHNORMS, strict=True):
            label_cosines(panel, GATE.architecture.last + 1)
            panel.set(title=f"{batchnorm} BatchNorm", xlabel="field (0 is nearest the input)")
        drawn.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return drawn


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), help="Folder of CIFAR-10's binary files.")
def _command(folder: Path, data: Path | None) -> None:
    try:
        click.echo(survey(folder, data))
    except InputError as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    _command()
