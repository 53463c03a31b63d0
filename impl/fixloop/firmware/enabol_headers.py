"""Where the `# Key: value` lines of ENABOL's files disagree with the run."""

import math
import re
from collections.abc import Iterator

from fixloop.engine.loop import Loop
from fixloop.firmware.enabol_files import TraceFile
from fixloop.learners.controllers.registry import CONTROLLERS

_OUR_LOSSES = {"half_mse": "half_sse"}
_NO_CONTROLLER = re.compile(r"(ctrl.)?(none|off)")


def disagreements(files: list[TraceFile], loop: Loop) -> list[str]:
    """Each once, though every file repeats the header."""
    return list(dict.fromkeys(it for file in files for it in _disagreements(file, loop)))


def declared_rate(file: TraceFile) -> float | None:
    try:
        rate = float(file.settings.get("learningrate", "").replace(",", "."))
    except ValueError:
        return None  # not given, or "dynamic"
    return rate if math.isfinite(rate) else None


def _disagreements(file: TraceFile, loop: Loop) -> Iterator[str]:
    said, rate = file.settings, declared_rate(file)
    if rate is not None and not math.isclose(rate, loop.learning_rate, rel_tol=1e-5):
        yield _disagreement("LearningRate", rate, loop.learning_rate)
    loss = said.get("loss", loop.loss)
    if _OUR_LOSSES.get(loss, loss) != loop.loss:
        ours = f" ({_OUR_LOSSES[loss]} here)" if loss in _OUR_LOSSES else ""
        yield _disagreement("Loss", loss + ours, loop.loss)
    if said.get("loss") == "mse" and loop.layers[-1] > 1:
        yield "ENABOL's mse is a sum over the outputs, and ours a mean. Its half_mse is half_sse."
    if "controller" in said:
        yield from _controller_disagreements(said["controller"], loop)
    optimizer = loop.optimizer.name
    if said.get("optimizer", optimizer) != optimizer:
        yield _disagreement("Optimizer", said["optimizer"], optimizer)


def _controller_disagreements(said: str, loop: Loop) -> Iterator[str]:
    """The fork has names of its own for its throttles, so those can only tell on from off."""
    ours, said_off = loop.controller.name, bool(_NO_CONTROLLER.fullmatch(said))
    order, own = re.search(r"order.?(\d)", said), getattr(loop.controller, "order", None)
    if said_off != (ours == "none") or (said in CONTROLLERS and said != ours):
        yield _disagreement("Controller", said, ours)
    elif order and int(order[1]) != own:
        yield _disagreement("Controller", said, ours if own is None else f"order {own}")


def _disagreement(key: str, said: object, ours: object) -> str:
    return f"The trace says {key} {said}, but the run has {ours}."
