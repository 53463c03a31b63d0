"""Baselines: a design run again with no controller, at a ladder of lower rates."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fixloop.studies.advice.designs import Designs
from fixloop.studies.advice.ranking import Design, standing
from fixloop.studies.cell import Cell
from fixloop.studies.grouping import spread
from fixloop.studies.plan import outline
from fixloop.studies.pretraining import brief_steps
from fixloop.studies.results import Row

RunCells = Callable[[Sequence[Cell]], list[Row]]
"""Does these runs, and gives their rows in the same order."""

DIVISORS = (1, 2, 5, 10, 20, 50)
MOST_CASES = 24
_OWN_RATES = 4
_FREE_WORK = 200  # in units of `brief_steps`, so roughly 20 seconds
_SHARE_OF_STUDY = 0.25


def plain_designs(designs: Designs, like: Design) -> list[Design]:
    """The study's own designs that are `like` this one, with no controller and a constant rate."""
    hardware = designs.hardware(like)
    plain = filter(designs.is_plain, designs.candidates)
    return [design for design in plain if designs.hardware(design) == hardware]


def affordable_runs(designs: Designs, design: Design) -> int:
    """How many more runs of this design may be made."""
    cell = designs.cell(design.sample)
    loop, steps = outline(cell.recipe, cell.file)
    free = _FREE_WORK * brief_steps(loop) / steps
    return int(max(free, _SHARE_OF_STUDY * len(designs.study.names)))


def ladder(designs: Designs, design: Design, run: RunCells) -> list[Design]:
    """A design for each rate that the study lacks. All take the same cases."""
    rates = _missing_rates(designs, design)
    count = min(affordable_runs(designs, design) // max(len(rates), 1), MOST_CASES)
    made = [case for case, row in design.runs.items() if row["verdict"]]
    cases = spread(made, count) if count > 1 else made[-1:] * count
    jobs = [(case, rate) for case in cases for rate in rates]
    cells = [_renamed(designs.cell(design.runs[case], rate), rate) for case, rate in jobs]
    rows = dict(zip(jobs, run(cells), strict=True))
    rungs = (Design({case: rows[case, rate] for case in cases}, rate) for rate in rates)
    # The rate's format may be too coarse for a rung, whose runs are then refused.
    return [it for it in rungs if cases and all(row["verdict"] for row in it.runs.values())]


def _missing_rates(designs: Designs, design: Design) -> list[float]:
    own = {designs.rate(it): it for it in plain_designs(designs, design)}
    if len(own) >= _OWN_RATES and min(own, key=lambda rate: standing(own[rate])) > min(own):
        return []  # the study has its own ladder, and it reaches below its best rate
    rates = (float(f"{designs.rate(design) / divisor:.6g}") for divisor in DIVISORS)
    return [rate for rate in rates if rate not in own]


def _renamed(cell: Cell, rate: float) -> Cell:
    return replace(cell, name=f"rate{rate:g}-for-{cell.name}")
