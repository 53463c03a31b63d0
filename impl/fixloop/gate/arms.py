"""Running the three arms side by side, from one start and on the same data."""

from fixloop.gate.tasks import Task
from fixloop.gate.trainer import History, State, Trainer
from fixloop.learners.controllers.observer import ARMS, GateSettings
from fixloop.progress import Progress, part_of, silent

WARM_UP = 100


def warmed_up(task: Task) -> Trainer:
    """A trainer after the ungated steps that make the arms' common checkpoint."""
    trainer = Trainer(task, GateSettings(arm="off"))
    trainer.run(WARM_UP, judge_every=WARM_UP)
    return trainer


def run_arms(
    task: Task,
    start: State | None,
    steps: int,
    *,
    drift_eps: float,
    judge_every: int = 50,
    progress: Progress = silent,
) -> dict[str, History]:
    histories: dict[str, History] = {}
    for index, arm in enumerate(ARMS):
        trainer = Trainer(task, GateSettings.parse({"arm": arm, "drift_eps": drift_eps}), start)
        its_part = part_of(progress, index * steps, len(ARMS) * steps)
        histories[arm] = trainer.run(steps, judge_every, its_part)
        its_part(steps, steps)  # an arm that blew up has ended early
    return histories
