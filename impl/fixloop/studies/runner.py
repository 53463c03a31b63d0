"""Running cells to their verdicts: one with its log, or several for their rows of the summary."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from fixloop.engine.learner import Learner
from fixloop.progress import Progress
from fixloop.storage.writing import Log, joined
from fixloop.studies.cell import Cell
from fixloop.studies.plan import Plan
from fixloop.studies.results import Row
from fixloop.studies.run import RunRecord
from fixloop.studies.stepping import Sink
from fixloop.studies.summary import summary_rows
from fixloop.studies.trials import Engine, Trials, runs_side_by_side


def run_cell(
    cell: Cell,
    *,
    logs: bool = True,
    engine: Engine = Learner,
    sink: Sink | None = None,
    tick: Progress | None = None,
) -> RunRecord:
    """Run one cell to its verdict.

    Args:
        logs: without them `run.log` is empty and `run.settings` too, and the run is faster.
        sink: takes the log chunk by chunk, in place of `run.log`.
        tick: called with the steps done and the steps in all, several times a second.
    """
    plan, chunks = _pretrained(cell, tick), list[Log]()
    (trial,) = Trials(plan, (), engine, (sink or chunks.append) if logs else None, tick).run()
    (row,), learner = summary_rows([cell], plan, [trial]), trial.learner
    return RunRecord(
        theta=learner.theta,
        log=joined(chunks),
        settings={**plan.as_dict(), "controller": learner.controller} if logs else {},
        steps=learner.steps_done,
        stopped=learner.stopped,
        overflows=learner.overflows,
        lost_updates=learner.lost_updates,
        underflows=getattr(learner, "underflows", {}),  # another engine need not count these
        name=cell.name,
        verdict=row["verdict"],
        drift_steps=plan.drift_steps,
        evidence=row["evidence"],
        summary=row,
        scaling=plan.data.scaling,
    )


def run_family(cells: Sequence[Cell], engine: Engine, tick: Progress | None) -> Iterator[list[Row]]:
    """The summaries of cells of one family, in order, a few at a time. They share one plan."""
    plan = _pretrained(cells[0], tick)
    most = runs_side_by_side(plan, engine)
    tuned = ((cell, plan.tuned_loop(cell.settings)) for cell in cells)
    for _, alike in groupby(tuned, key=lambda pair: pair[1].program):
        members, loops = zip(*alike, strict=True)
        own = plan.under(loops[0], plan.theta)
        for start in range(0, len(loops), most):
            trials = Trials(own, loops[start : start + most], engine, tick=tick).run()
            yield list(summary_rows(members[start : start + most], own, trials))


def _pretrained(cell: Cell, tick: Progress | None) -> Plan:
    plan = cell.plan()
    plan.pretrain(tick and (lambda: tick(0, plan.steps)))
    return plan
