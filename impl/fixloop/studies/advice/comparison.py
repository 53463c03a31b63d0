"""The recommended design, and the others that it is measured against."""

from dataclasses import dataclass

from fixloop.studies.advice.baselines import RunCells, ladder, plain_designs
from fixloop.studies.advice.designs import Designs
from fixloop.studies.advice.ranking import Design, is_clearly_worse, recommended, standing


@dataclass(frozen=True)
class Comparison:
    designs: Designs
    chosen: Design
    rivals: list[Design]
    """Every design that could have been chosen, the best first."""
    plain: list[Design]
    """The chosen design at each constant rate with no controller, all in the same cases."""

    @property
    def best_plain(self) -> Design | None:
        """None unless there was more than one rate to choose from."""
        return min(self.plain, key=standing) if len(self.plain) > 1 else None

    @property
    def best_controlled(self) -> Design | None:
        return next((it for it in self.rivals if it.has_controller), None)

    @property
    def best_float(self) -> Design | None:
        others = (it for it in self.designs.all if it.runs.keys() == self.chosen.runs.keys())
        floats = [it for it in others if it.sample["arithmetic"] == "float"]
        fixed = self.chosen.sample["arithmetic"] == "fixed"
        return min(floats, key=standing) if floats and fixed else None

    @property
    def counterpart(self) -> Design | None:
        """The best on the other side of the question whether to have a controller."""
        return self.best_controlled if self.designs.is_plain(self.chosen) else self.best_plain

    def beats_frozen(self, column: str) -> bool:
        return is_clearly_worse(self.chosen.errors(f"frozen_{column}"), self.chosen.errors(column))


def compare(designs: Designs, run: RunCells | None) -> Comparison:
    """`run` makes the baselines. One of them can be chosen only if it ran in every case."""
    rivals = designs.candidates
    chosen = recommended(rivals, designs.cost)
    rungs = ladder(designs, chosen, run) if run else []
    plain = plain_designs(designs, chosen)
    if rungs and len(rungs[0].runs) < len(chosen.runs):
        plain = [design.within(rungs[0].runs) for design in plain]
        plain = [it for it in plain if any(row["verdict"] for row in it.runs.values())]
    elif rungs:
        rivals = [*rivals, *rungs]
        chosen = recommended(rivals, designs.cost)
        if designs.hardware(chosen) != designs.hardware(rungs[0]):  # a rung raised the bar
            chosen = recommended([*plain, *rungs], designs.cost)
    by_rate = sorted([*plain, *rungs], key=designs.rate, reverse=True)
    return Comparison(designs, chosen, sorted(rivals, key=standing), by_rate)
