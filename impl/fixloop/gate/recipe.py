"""What a run of the transformer depends on, apart from the gate."""

from typing import Annotated, Any

from pydantic import Field

from fixloop.gate.corpus import Corpus
from fixloop.gate.tasks import Language
from fixloop.settings import Settings

MOST_STEPS = 100_000

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Recipe(Settings):
    seed: Seed = 0
    learning_rate: float = Field(default=0.03, gt=0, le=1000)
    steps: int = Field(default=400, ge=1, le=MOST_STEPS)

    def task(self, corpus: Corpus) -> Language:
        return Language(corpus, self.seed, self.learning_rate)

    def described(self, corpus: Corpus) -> dict[str, Any]:
        return {**self.model_dump(), "text": corpus.name, "text_sha256": corpus.digest}


def given(**options: Any) -> dict[str, Any]:
    """The options that were given a value."""
    return {name: value for name, value in options.items() if value is not None}
