"""Stored results."""

import fixloop


class Builtin:
    def train_and_store(self, folder, **call):
        """Do the run that `train` does, and write its run.json and steps.jsonl in `folder`."""
        fixloop.train(**call).save(folder)

    def held_value(self, scales):
        """The throttled value that a run with these logged scales holds, or None."""
        from fixloop.reports.held import held_value

        held = held_value(scales)
        return held and held.value
