"""Drift and verdicts. A drift is a mapping with the keys of drift.md, and a teacher is a list of
{"weight", "bias"}. A study is a mapping with the keys of a study file that has one run.
"""

GROUP = "studies"


class Builtin:
    def drifted_batches(self, study):
        """The (x, y) that each step of the study's run takes, before any cast."""
        return [(x, y) for _, x, y in plan_of(study).batches()]

    def drifted_held_out(self, study):
        """The (x, y) of the probe (DRIFT-6)."""
        probe = plan_of(study).probe
        return probe.x, probe.y

    def judge(self, evidence):
        """{"verdict"} and the remarks of VERDICT-8, for the figures that verdicts.md names."""
        from fixloop.studies.verdicts import Evidence

        return _judgement(Evidence(**evidence))

    def recommended_cost(self, designs):
        """The `cost` of the design to use. Each has `runs`: `seed`, `verdict`, `stream_error`."""
        from fixloop.studies.advice.ranking import Design, recommended

        costs = {
            Design({(at, run["seed"]): run for at, run in enumerate(it["runs"])}): it["cost"]
            for it in designs
        }
        return costs[recommended(list(costs), costs.get)]

    def study_run(self, study):
        """The study's run: {"evidence": those figures} and the keys of `judge`."""
        from fixloop.studies.trials import Trials

        evidence = Trials(plan_of(study)).run()[0].evidence
        return {"evidence": vars(evidence), **_judgement(evidence)}


def plan_of(study):
    """fixloop's plan. The oracle takes only the undrifted rows and the first θ from it."""
    from fixloop.studies.loading import load_study

    return load_study(study).cell().plan()


def _judgement(seen):
    return {name: getattr(seen, name) for name in ("verdict", *_REMARKS)}


_REMARKS = (
    "mild_drift",
    "batch_accumulator_binds",
    "worse_than_frozen",
    "rate_moved",
    "recovery_steps",
)
