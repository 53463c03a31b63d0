"""Stored results."""

import fixloop

GROUP = "studies"


class Builtin:
    def train_and_store(self, folder, **call):
        """Do the run that `train` does, and write its run.json and steps.jsonl in `folder`."""
        fixloop.train(**call).save(folder)

    def store_built_in_run(self, name, folder):
        """Run the named cell of the built-in study, and write its run.json and steps.jsonl."""
        from fixloop.studies.loading import load_study
        from fixloop.studies.runner import run_cell
        from fixloop.studies.store import save_run

        save_run(run_cell(load_study(None).cell(name)), folder)

    def held_value(self, scales):
        """The throttled value that a run with these logged scales holds, or None."""
        from fixloop.studies.constant_scale import constant_scale

        constant = constant_scale(scales)
        return constant and constant.value


def built_in_run_names():
    from fixloop.studies.loading import load_study

    return load_study(None).names
