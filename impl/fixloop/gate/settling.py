"""Long and hard runs that tell `off` from `two_channel`, over several seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fixloop.gate import store
from fixloop.gate.arms import run_arms, warmed_up
from fixloop.gate.corpus import Corpus, load_corpus
from fixloop.gate.recipe import Recipe
from fixloop.gate.tasks import Language, Memorising, Task, Teacher
from fixloop.gate.trainer import History
from fixloop.learners.controllers.observer import ARMS, STABLE
from fixloop.progress import Progress, part_of

MARGIN = 1.01  # errors nearer than this count as equal


class Case(NamedTuple):
    description: str
    task: Callable[[int], Task]  # from the seed
    steps: int
    judge_every: int
    from_checkpoint: bool = False


@cache
def _corpus() -> Corpus:
    return load_corpus(None)


CASES = {
    "quiet_teacher": Case(
        "A linear teacher with label noise 0.0001",
        lambda seed: Teacher(1e-4, seed),
        steps=1000,
        judge_every=5,
    ),
    "noisy_teacher": Case(
        "A linear teacher with label noise 0.002",
        lambda seed: Teacher(2e-3, seed),
        steps=1000,
        judge_every=5,
    ),
    "hot_checkpoint": Case(
        "The transformer at learning rate 0.25, after a warm-up",
        lambda seed: Language(_corpus(), seed, 0.25),
        steps=400,
        judge_every=50,
        from_checkpoint=True,
    ),
    "hot_start": Case(
        "The transformer at learning rate 0.25, with no warm-up",
        lambda seed: Language(_corpus(), seed, 0.25),
        steps=400,
        judge_every=2,
    ),
    "memorising": Case(
        "The transformer learning one window by heart at learning rate 0.15, after a warm-up",
        lambda seed: Memorising(_corpus(), seed, 0.15),
        steps=4000,
        judge_every=50,
        from_checkpoint=True,
    ),
}


@dataclass(frozen=True)
class Trial:
    """What is kept of one arm on one seed."""

    error: float  # the mean held-out loss over the last quarter; infinite after a blow-up
    blew_up_at: int | None
    first_stable: int | None
    constant_scale_flag: str | None
    curve: dict[int, float]
    mean_scale: list[float]  # over the tensors, at each step


@dataclass(frozen=True)
class CaseResult:
    case: str
    trials: dict[str, list[Trial]]  # by arm, a trial a seed

    def ratios(self) -> list[float]:
        """Each seed's error with `two_channel` against that of `off`. Two blow-ups are equal."""
        pairs = zip(self.trials["two_channel"], self.trials["off"], strict=True)
        return [1.0 if own.error == off.error else own.error / off.error for own, off in pairs]

    def steps_to_near_off(self, arm: str) -> list[int | None]:
        """Each seed's first judged step within twice the final error of `off`, if it has one."""
        return [
            next((at for at, loss in own.curve.items() if loss <= 2 * off.error < math.inf), None)
            for own, off in zip(self.trials[arm], self.trials["off"], strict=True)
        ]

    @property
    def effect(self) -> str:
        """What `two_channel` does against `off`, if every seed agrees."""
        effects = set(map(_effect, self.ratios()))
        return effects.pop() if len(effects) == 1 else "is mixed"

    def as_dict(self) -> dict[str, Any]:
        fields = ("error", "blew_up_at", "first_stable")
        arms = {
            arm: {field: [getattr(trial, field) for trial in trials] for field in fields}
            | {"held": [trial.constant_scale_flag for trial in trials]}
            | {"steps_to_near_off": self.steps_to_near_off(arm)}
            for arm, trials in self.trials.items()
        }
        case = CASES[self.case]
        return {
            "description": case.description,
            "steps": case.steps,
            "effect": self.effect,
            "arms": arms,
        }


def _effect(ratio: float) -> str:
    if ratio > MARGIN:
        return "hurts"
    return "helps" if ratio < 1 / MARGIN else "changes nothing"


def run_case(name: str, seeds: Sequence[int], drift_eps: float, progress: Progress) -> CaseResult:
    case = CASES[name]
    trials: dict[str, list[Trial]] = {arm: [] for arm in ARMS}
    work = len(ARMS) * case.steps
    for index, seed in enumerate(seeds):
        start = warmed_up(Recipe(seed=seed).task(_corpus())).state if case.from_checkpoint else None
        histories = run_arms(
            case.task(seed),
            start,
            case.steps,
            drift_eps=drift_eps,
            judge_every=case.judge_every,
            progress=part_of(progress, index * work, len(seeds) * work),
        )
        for arm, history in histories.items():
            trials[arm].append(_trial(history))
    return CaseResult(name, trials)


def _trial(history: History) -> Trial:
    made = len(history.steps)
    late = [loss for done, loss in history.held_out.items() if done >= 0.75 * made]
    blew_up = history.stopped or not np.isfinite(late).all()
    stable = np.flatnonzero((history.verdicts == STABLE).any(axis=1))
    return Trial(
        error=math.inf if blew_up else float(np.mean(late)),
        blew_up_at=made if blew_up else None,
        first_stable=int(stable[0]) if stable.size else None,
        constant_scale_flag=store.constant_scale_flag(history),
        curve=history.held_out,
        mean_scale=history.scales.mean(axis=1).tolist(),
    )
