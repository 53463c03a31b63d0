"""EigenScript's three-way A/B, on the transformer."""

from pathlib import Path
from typing import Any, NamedTuple

from fixloop.gate import checkpoint, report, store, tables
from fixloop.gate.arms import run_arms, warmed_up
from fixloop.gate.choice import choose
from fixloop.gate.corpus import load_corpus
from fixloop.gate.recipe import Recipe, given
from fixloop.gate.trainer import History
from fixloop.learners.controllers.observer import ARMS, GateSettings
from fixloop.progress import Progress, silent
from fixloop.storage.output import output_folder
from fixloop.storage.writing import write_record


class Comparison(NamedTuple):
    arms: dict[str, History]
    steps: int
    folder: Path

    def as_dict(self) -> dict[str, Any]:
        return {"arms": {arm: tables.summary(run, self.steps) for arm, run in self.arms.items()}}


def compare(
    *,
    text: Path | str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    drift_eps: float | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Run every arm from one checkpoint on the same windows, and write logs, plots and a report.

    The checkpoint is always made at the default learning rate, so that a rate too high for a
    fresh model can still be compared.
    """
    corpus = load_corpus(text)
    recipe = Recipe.parse(given(seed=seed, steps=steps, learning_rate=learning_rate))
    gate = GateSettings.parse(given(drift_eps=drift_eps))
    settings = recipe.described(corpus)
    job = {**settings, **gate.model_dump(exclude={"arm"})}
    folder = store.folder_for(out, "ab", job)
    with output_folder(folder, "gate_ab", job, overwrite=overwrite):
        warm_up = Recipe(seed=recipe.seed)
        start = warmed_up(warm_up.task(corpus)).state
        header = checkpoint.Header(
            text=corpus.name, text_sha256=corpus.digest, recipe=recipe, gate=gate
        )
        arms = run_arms(
            recipe.task(corpus), start, recipe.steps, drift_eps=gate.drift_eps, progress=progress
        )
        checkpoint.save(folder / checkpoint.FILE, checkpoint.Checkpoint(header, start))
        for arm, history in arms.items():
            store.write_run(folder / arm, history, settings, choose(arm, drift_eps, {}))
        result = Comparison(arms, recipe.steps, folder)
        write_record(folder, "gate_ab", {"settings": job, "members": ARMS, **result.as_dict()})
        report.write_comparison(folder, arms, job)
    return result
