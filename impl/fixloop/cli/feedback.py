"""`fixloop feedback`: run the capture gate of stagewise causal feedback."""

from pathlib import Path
from typing import Any

import click

from fixloop.cli.console import exit_unless, print_json, print_report_path, print_table, progress
from fixloop.cli.options import (
    PATH,
    json_option,
    out_option,
    overwrite_option,
)
from fixloop.errors import InputError


@click.command("feedback", short_help="Fit ResNet-20's feedback path from loss queries alone.")
@click.option(
    "--data",
    type=PATH,
    metavar="CIFAR_DIR",
    help="Folder with CIFAR-10's data_batch_1.bin and test_batch.bin.",
)
@click.option("--demo", is_flag=True, help="Run a small network on generated images instead.")
@click.option(
    "--method",
    type=click.Choice(["v6", "ridge", "context_probes"], case_sensitive=False),
    default="v6",
    show_default=True,
    help="The reconstructed V6, or one of fixloop's own two methods.",
)
@click.option(
    "--batchnorm",
    type=click.Choice(["fresh", "calibrated"], case_sensitive=False),
    default="fresh",
    show_default=True,
    help="Freeze BatchNorm at mean 0 and variance 1, or at the first batch's statistics.",
)
@click.option("--seed", default=0, show_default=True, help="Seed of the weights and the probes.")
@out_option("results/feedback-METHOD-BATCHNORM-seedN")
@overwrite_option
@json_option
def command(
    data: Path | None, demo: bool, out: Path | None, overwrite: bool, as_json: bool, **chosen: Any
) -> None:
    """Fit a frozen ResNet-20's feedback path from loss queries, and judge it by the capture gate.

    Exit status is 1 if the gate fails, as V6 does. A demo gives no gate result.
    """
    if demo == (data is not None):
        raise InputError("give either --data CIFAR_DIR, to run the gate, or --demo")

    from fixloop.feedback.capture import DEMO, GATE, CaptureSettings, capture, load_images
    from fixloop.feedback.record import KIND, describe, write_results
    from fixloop.storage.output import output_folder

    settings = CaptureSettings.parse(chosen)
    protocol = DEMO if demo else GATE
    training, test = load_images(protocol, data)
    folder = out or Path("results", f"feedback-{'demo-' if demo else ''}{settings.name}")
    images = {"training": training.digest(), "test": test.digest()}
    identity = {"demo": demo, **settings.model_dump(), "images": images}
    with output_folder(folder, KIND, identity, overwrite=overwrite):
        with progress("Events") as report:
            run = capture(settings, protocol, training, test, progress=report)
        described = describe(run)
        write_results(folder, run, described)
    if as_json:
        print_json({**described, "out": str(folder)})
    else:
        _show(described, folder)
    exit_unless(demo or described["passed"])


def _show(run: dict[str, Any], folder: Path) -> None:
    from fixloop.feedback import report
    from fixloop.reports.pages import REPORT

    click.echo(report.title(run))
    print_table(*report.layer_table(run))
    print_table(*report.criteria_table(run))
    for line in filter(None, (report.outcome(run), run["cause"])):
        click.echo(line)
    print_report_path(folder / REPORT)
