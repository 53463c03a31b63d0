"""A quicker trial, for a search that only asks whether a run recovers, and with what error."""

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.studies.plan import Plan
from fixloop.studies.runner import Trial
from fixloop.studies.scoring import Chunk, Scores
from fixloop.studies.verdicts import blow_up_level


class Screening(Trial):
    """It keeps no log, so its evidence cannot tell why a run that did not blow up failed."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, Learner, None)

    def _new_learner(self, level: str, log_every: int, hessian_every: int) -> Learner:
        return Learner(self._plan.loop, self._plan.theta, level, MAX_STEPS, figures=False)

    @property
    def _cuts(self) -> tuple[int, ...]:
        return ()

    def _advance(self, chunk: Chunk) -> None:
        self._learn_and_score(chunk)

    def _frozen(self) -> Scores:
        """On generated data, the frozen model only decides whether a high error is a blow-up."""
        plan = self._plan
        level = blow_up_level(plan.variance, bool(plan.recipe.data.classes))
        if plan.data.held_out and self._scores.windows.max() <= level:
            return Scores(plan.window_edges, plan.metric)
        return super()._frozen()
