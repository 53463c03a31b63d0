"""From a sweep's rows to its results, and to the files that tell of them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from fixloop.results.study import Results
from fixloop.storage.files import write_file
from fixloop.studies.advice.advising import with_advice
from fixloop.studies.advice.baselines import RunCells
from fixloop.studies.enabol_questions import enabol_findings
from fixloop.studies.findings import findings
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run import RunRecord
from fixloop.studies.store import runs_with_logs, save_results, stored_runs
from fixloop.studies.study import Study
from fixloop.studies.summary import summary_csv
from fixloop.sweeps.work import Sweep
from fixloop.sweeps.workers import forked_map


def publish(work: Sweep, folder: Path, report: bool, run_baselines: RunCells | None) -> Results:
    """The files tell of every finished run in the folder, and the result of the study's."""
    study, whole, rows = work.study, work.study.whole(), work.rows
    # Writing the summary first also clears away any results that were to be replaced.
    summary = summary_csv([rows[it] for it in whole.names if it in rows], work.lines)
    write_file(folder / "summary.csv", summary)
    with_logs = runs_with_logs(folder)

    def kept(names: Iterable[str]) -> Mapping[str, RunRecord]:
        finished = (name for name in names if name in rows and rows[name]["verdict"])
        return stored_runs(folder, (name for name in finished if name in with_logs))

    everything = results_of(whole, rows, kept(whole.names), run_baselines)
    save_results(everything, folder)
    if report:
        from fixloop.reports.study.page import write_report  # Matplotlib is slow to import

        write_report(
            everything, folder / "report.html", work.curves, forked_map if work.workers > 1 else map
        )
    if len(everything.rows) == len(study.names):
        return everything
    return results_of(study, rows, kept(study.names), None)


def results_of(
    study: Study,
    rows: Mapping[str, Row],
    runs: Mapping[str, RunRecord],
    run_baselines: RunCells | None,
) -> Results:
    ordered = [rows[name] for name in study.names if name in rows]
    taken = {axis.name: {row[axis.name] for row in ordered} for axis in study.axes}
    axes = {
        axis.name: [choice.value for choice in axis.choices if choice.value in taken[axis.name]]
        for axis in study.axes
    }
    results = StudyRecord(study.heading.name, study.as_dict(), axes, ordered, runs=runs)
    results.findings = findings(results)
    if study.is_built_in:
        results.findings = [*enabol_findings(results), *results.findings]
    elif len(ordered) == len(study.whole().names):
        results = with_advice(results, study, run_baselines)
    return Results.of(results)
