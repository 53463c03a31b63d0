"""`fixloop check`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fixloop
from fixloop.engine.loop import Loop
from fixloop.firmware.export import export
from fixloop.firmware.job import Job, Phase

GROUP = "studies"


class Builtin:
    def check_device(self, device, x, y, theta, **settings):
        """The fields of check.json, from a brief search. The rows give the ordinary run."""
        phase = Phase(np.array(x), np.array(y), len(x))
        with TemporaryDirectory() as folder:
            export(Job("design", Loop.build(**settings), np.array(theta), (phase,)), Path(folder))
            return fixloop.check(folder, device, effort=0.01).record
