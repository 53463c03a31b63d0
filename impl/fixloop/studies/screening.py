"""A quicker trial, for a search that only asks whether a run recovers, and with what error."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fixloop.engine.choosing import forced_evaluator
from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.engine.loop import Loop
from fixloop.studies.drift import Samples
from fixloop.studies.pretraining import mean_errors
from fixloop.studies.scoring import Scores
from fixloop.studies.step_figures import WatchedSteps
from fixloop.studies.stepping import Advance
from fixloop.studies.trials import Trials
from fixloop.studies.verdicts import Evidence, blow_up_level

_UNMEASURED = ("overflow_steps", "throttled_steps", "lost_updates", "active_gradients", "path")


class Screening(Trials):
    """Of a single run. It keeps no log, so its evidence cannot tell why the run failed."""

    def _new_learner(self, loop: Loop, level: str = "basic", hessian_every: int = 0) -> Learner:
        """The careful kernel serves all formats, and a search tries each for only a few runs."""
        is_free = forced_evaluator() == "auto" and not loop.has_floating_role
        evaluator = "careful" if is_free else None
        return Learner(loop, self._plan.theta, level, MAX_STEPS, evaluator=evaluator, figures=False)

    @property
    def _watched(self) -> tuple[WatchedSteps, ...]:
        return ()

    def _advance_one(self, run: int, advance: Advance, step: int) -> None:
        advance(self._learners[run], 0)

    def _note_errors(self, name: str, rows: Samples) -> None:
        if name != "error_at_drift":
            super()._note_errors(name, rows)

    def _evidence(self, run: int, figures: dict[str, Any]) -> Evidence:
        """The error at the drift can only excuse a huge final one. Few runs need it."""
        plan, evidence = self._plan, super()._evidence(run, figures | {"error_at_drift": 0.0})
        if evidence.stopped or not evidence.is_diverged:
            return evidence
        learner = self._new_learner(plan.loop)
        for chunk in self._chunks(0, plan.onset):
            learner.advance(chunk.x, chunk.y, chunk.steps, 0)
        return replace(evidence, error_at_drift=mean_errors([learner], plan.probe, plan.metric)[0])

    def _tail_figures(self) -> Iterable[dict[str, Any]]:
        return [dict.fromkeys(_UNMEASURED, 0)]

    def _after_drift(self) -> Iterable[dict[str, Any]]:
        return [{}]

    def _frozen(self) -> Scores:
        """Against a frozen model that is infinitely bad, no run blows up."""
        if self._may_hinge_on_frozen():
            return super()._frozen()
        unscored = Scores(self._plan.window_edges, self._plan.metric)
        unscored.fail_from(0)
        return unscored

    def _may_hinge_on_frozen(self) -> bool:
        """On generated data, it only decides whether a high error on the way was a blow-up."""
        plan, scores = self._plan, self._scores[0]
        goal = plan.target * plan.variance
        level = blow_up_level(plan.variance, bool(plan.recipe.data.classes))
        if not plan.data.held_out or goal > level:
            return True
        if scores.mean_from(plan.end_step) >= goal:
            return False
        high = scores.edges[:-1][scores.windows > level].tolist()
        return any(all(step not in it.shock for it in plan.recipe.drift) for step in high)
