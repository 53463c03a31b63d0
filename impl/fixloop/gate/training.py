"""A single training run of the transformer, which can be resumed from its checkpoint."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fixloop.errors import InputError
from fixloop.gate import checkpoint, report, store, tables
from fixloop.gate.checkpoint import Checkpoint, Header
from fixloop.gate.choice import ChosenGate, choose
from fixloop.gate.corpus import Corpus, load_corpus
from fixloop.gate.recipe import Recipe, given
from fixloop.gate.trainer import History, Trainer
from fixloop.progress import Progress, silent
from fixloop.storage.digests import digest
from fixloop.storage.output import output_folder

CHECKPOINT_EVERY = 1000


class Training(NamedTuple):
    history: History
    choice: ChosenGate
    steps: int
    folder: Path

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.choice.settings.model_dump(),
            "chosen_by": self.choice.chosen_by,
            "first_step": self.history.first_step,
            "stopped": self.history.stopped,
            **tables.summary(self.history, self.steps),
        }


def train(
    *,
    text: Path | str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    arm: str | None = None,
    drift_eps: float | None = None,
    resume: Path | str | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
    environment: Mapping[str, str] = os.environ,
    progress: Progress = silent,
) -> Training:
    """Train for `steps` more steps, and write the log, a checkpoint and a report.

    What is not given comes from `environment`, then from the checkpoint, then from the defaults.
    """
    corpus = load_corpus(text)
    start = None if resume is None else _resumed(Path(resume), corpus, out)
    inherited = start.header.recipe.model_dump(exclude={"steps"}) if start else {}
    recipe = Recipe.parse(inherited | given(seed=seed, steps=steps, learning_rate=learning_rate))
    choice = choose(arm, drift_eps, environment, start.header.gate if start else None)
    trainer = Trainer(recipe.task(corpus), choice.settings, start.state if start else None)
    settings = recipe.described(corpus)
    job = {**settings, **choice.settings.model_dump(), "start": _fingerprint(trainer)}
    folder = store.folder_for(out, "train", job)
    header = Header(
        text=corpus.name, text_sha256=corpus.digest, recipe=recipe, gate=choice.settings
    )
    with output_folder(folder, "gate", job, overwrite=overwrite):
        try:
            _run(trainer, header, folder / checkpoint.FILE, progress)
        finally:  # an interrupted run keeps its log
            store.write_run(folder, trainer.history, settings, choice)
        report.write_training(folder, trainer.history, settings, choice)
    return Training(trainer.history, choice, recipe.steps, folder)


def _run(trainer: Trainer, header: Header, path: Path, progress: Progress) -> None:
    def after_step(done: int, total: int) -> None:
        if done % CHECKPOINT_EVERY == 0 or done == total:
            checkpoint.save(path, Checkpoint(header, trainer.state))
        progress(done, total)

    trainer.run(header.recipe.steps, progress=after_step)


def _resumed(place: Path, corpus: Corpus, out: Path | str | None) -> Checkpoint:
    start = checkpoint.load(place)
    if start.header.text_sha256 != corpus.digest:
        raise InputError(
            f"{place}: was trained on another text ({start.header.text}); give that one to resume"
        )
    if out is not None and place.resolve().is_relative_to(Path(out).resolve()):
        raise InputError(f"{out}: holds the run that is being resumed; write to another folder")
    return start


def _fingerprint(trainer: Trainer) -> str:
    """Tells apart runs that differ only in the checkpoint they start from."""
    return digest(*trainer.state.values())[:16]
