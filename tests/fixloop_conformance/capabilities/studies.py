"""Drift and verdicts, on the oracle."""

import numpy as np

from fixloop_compare.learner import ArrayLearner
from fixloop_conformance.capabilities.builtin.studies import plan_of
from fixloop_oracle import drift, verdicts


class Oracle:
    def drifted_batches(self, study):
        return oracle_batches(study)

    def drifted_held_out(self, study):
        return oracle_held_out(study)

    def judge(self, evidence):
        return {"verdict": verdicts.verdict(evidence), **verdicts.remarks(evidence)}

    def study_run(self, study):
        evidence = oracle_evidence(study)
        return {"evidence": evidence, **self.judge(evidence)}


def oracle_batches(study):
    plan, drifts, teacher = _in_oracle_terms(study)
    stream, size = plan.data.stream, plan.loop.batch

    def batch(step):
        rows = ((step * size + offset) % len(stream) for offset in range(size))
        return _arrays(drift.seen_at(drifts, step, *_row(stream, row, teacher)) for row in rows)

    return [batch(step) for step in range(plan.steps)]


def oracle_held_out(study):
    plan, drifts, teacher = _in_oracle_terms(study)
    rows = (_row(plan.data.held_out, row, teacher) for row in range(len(plan.data.held_out)))
    return _arrays(drift.held_out(drifts, plan.steps, *row) for row in rows)


def oracle_evidence(study):
    """VERDICT-1, from the oracle's own run of every step."""
    plan, drifts, _ = _in_oracle_terms(study)
    learner = ArrayLearner(plan.loop.as_dict(), plan.theta, "basic")
    held_out, before = oracle_held_out(study), (plan.data.before.x, plan.data.before.y)
    onset = min((it["step"] for it in drifts), default=0)
    window = verdicts.window_length(plan.steps, onset)
    spikes = {it["step"] for it in drifts if it.get("kind") == "spike"}

    def error(x, y):
        return float(verdicts.error(learner.predict(x).tolist(), y.tolist()))

    seen, logs = {"error_after_spike": 0.0}, []
    for step, (x, y) in enumerate(oracle_batches(study)):
        if step == onset:
            seen |= {"error_at_drift": error(*held_out), "error_before": error(*before)}
        if step == plan.steps - window:
            first_theta = learner.theta
        logs.append(learner.advance(x, y, 1, 0))
        if step in spikes:
            seen["error_after_spike"] = max(seen["error_after_spike"], error(*held_out))
    log = {name: np.concatenate([entry[name] for entry in logs]).tolist() for name in logs[0]}
    return {
        **seen,
        **verdicts.window_figures(log, window),
        "variance": float(verdicts.variance(held_out[1].tolist())),
        "error": error(*held_out),
        "stopped": learner.stopped,
        "target": study.get("error_target", 0.1),
        "distance": float(np.linalg.norm(learner.theta - first_theta)),
        "batch_accumulator_overflows": sum(learner.overflows["batch_accumulator"]),
    }


def _in_oracle_terms(study):
    def pairs(layers):
        return [(layer["weight"], layer.get("bias")) for layer in layers]

    drifts = [{**it, "teacher": pairs(it.get("teacher", ()))} for it in study.get("drift", ())]
    return plan_of(study), drifts, pairs(study["data"]["teacher"])


def _row(samples, row, teacher):
    noise = None if samples.noise is None else samples.noise[row].tolist()
    return drift.Sample(samples.x[row].tolist(), samples.y[row].tolist()), teacher, noise


def _arrays(samples):
    return tuple(np.array(column) for column in zip(*samples, strict=True))
