"""Drift and verdicts, on the oracle."""

import math
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np

from fixloop_compare.learner import ArrayLearner
from fixloop_conformance.capabilities.builtin.studies import plan_of
from fixloop_oracle import advice, drift, stream, verdicts


class Oracle:
    def drifted_batches(self, study):
        return oracle_batches(study)

    def drifted_held_out(self, study):
        return oracle_probe(study)

    def judge(self, evidence):
        return {"verdict": verdicts.verdict(evidence), **verdicts.remarks(evidence)}

    def recommended_cost(self, designs):
        return advice.recommended(designs)["cost"]

    def study_run(self, study):
        evidence = oracle_evidence(study)
        return {"evidence": evidence, **self.judge(evidence)}


@contextmanager
def data_file(table):
    """The `data` of a study on this table, whose last column is the target."""
    with TemporaryDirectory() as folder:
        np.save(path := f"{folder}/rows.npy", table)
        *inputs, target = range(table.shape[1])
        yield {"file": path, "inputs": inputs, "targets": [target]}


class _Generated:
    """The rows of a study that gives its teacher."""

    def __init__(self, study):
        def pairs(layers):
            return [(layer["weight"], layer.get("bias")) for layer in layers]

        plan, given = plan_of(study), study.get("drift", ())
        self.drifts = [{**it, "teacher": pairs(it.get("teacher", ()))} for it in given]
        self.steps, self.batch, self.length = plan.steps, plan.loop.batch, len(plan.data.stream)
        self._data, self._teacher = plan.data, pairs(study["data"]["teacher"])
        self._classifies = drift.classifies(study)

    def seen(self, step, row):
        return drift.seen_at(self.drifts, step, *self._row(self._data.stream, row))

    def _noise(self, rows):
        return 0.0 if self._data.stream.noise is None else self._data.stream.noise[rows]

    def truth(self, step, y):
        rows = _rows_at(self, step)
        if not self._classifies:
            return y - self._noise(rows)
        clean = (self._row(self._data.stream, row, noisy=False) for row in rows)
        return np.array([drift.seen_at(self.drifts, step, *row).y for row in clean])

    def probe(self):
        rows = (self._row(self._data.held_out, row) for row in range(len(self._data.held_out)))
        return _arrays(drift.probe(self.drifts, self.steps, *row) for row in rows)

    def before(self):
        return self._data.held_out.x, self._data.held_out.y

    def variance(self):
        return verdicts.variance(self.probe()[1].tolist())

    def _row(self, samples, row, noisy=True):
        if self._classifies:
            x = samples.x[row].tolist()
            outputs = drift.teach(self._teacher, x)
            shift = verdicts.class_of(samples.y[row].tolist()) - verdicts.class_of(outputs)
            shift *= noisy and samples.noise is not None
            return drift.Sample(x, drift.taught_class(outputs, shift)), self._teacher, None, shift
        noise = None if samples.noise is None else samples.noise[row].tolist()
        return drift.Sample(samples.x[row].tolist(), samples.y[row].tolist()), self._teacher, noise


class _FromFile:
    """The rows of a study whose file is an .npy, with its columns given by number."""

    def __init__(self, study):
        data, self.drifts = study["data"], study.get("drift", ())
        table, self._skipped = np.load(data["file"]), drift.pretraining_rows(study)
        self._x, self._y = (table[:, data[key]].tolist() for key in ("inputs", "targets"))
        fits = [drift.fitted(drift.scaling_of(study), it, self._skipped) for it in table.T.tolist()]
        self._x_fits, self._y_fits = (
            [fits[it] for it in data[key]] for key in ("inputs", "targets")
        )
        self._taps, self._delay = data.get("taps", 1), data.get("target_delay", 0)
        if drift.classifies(study):
            self._take_as_labels(data.get("classes"), study["layers"][-1])
        self.batch, self.length = study["batch"], len(table) - self._delay - self._skipped
        self.steps = study.get("steps", self.length // self.batch)

    def seen(self, step, row):
        return self._row(self.drifts, step, self._skipped + row)

    def truth(self, step, y):
        return y

    def probe(self):
        lasting = [it for it in self.drifts if it.get("kind") != "spike"]
        rows = self._taken(stream.end_of(self.steps, self.drifts))
        return _arrays(self._row(lasting, self.steps - 1, self._skipped + row) for row in rows)

    def before(self):
        count = self._skipped or math.ceil(self.length / 4)
        return _arrays(self._row([], 0, row) for row in range(count))

    def variance(self):
        taken = [self.seen(0, row).y for row in self._taken(range(self.steps))]
        return verdicts.file_variance(self.probe()[1].tolist(), taken)

    def _take_as_labels(self, classes, outputs):
        labels = drift.labels_of([label for (label,) in self._y], classes, outputs)
        self._y = [drift.one_hot(labels.index(label), outputs) for (label,) in self._y]
        self._y_fits = [(0.0, 1.0)] * outputs

    def _taken(self, steps):
        return list(dict.fromkeys(row for step in steps for row in _rows_at(self, step)))

    def _row(self, drifts, step, row):
        offsets = [offset for offset, _ in self._x_fits]
        readings = drift.tapped(self._x, row + self._delay, self._taps, offsets)
        fits = [fit for fit in self._x_fits for _ in range(self._taps)]
        x = drift.file_inputs(drifts, step, readings, fits)
        return drift.Sample(x, drift.scaled(self._y[row], self._y_fits))


def _source(study):
    return _FromFile(study) if "file" in study["data"] else _Generated(study)


def _rows_at(source, step):
    return [(step * source.batch + offset) % source.length for offset in range(source.batch)]


def oracle_batches(study):
    source = _source(study)
    return [
        _arrays(source.seen(step, row) for row in _rows_at(source, step))
        for step in range(source.steps)
    ]


def oracle_probe(study):
    return _source(study).probe()


class _OracleRun:
    """The oracle's own run of a study that does not stop, with the θ before every step."""

    def __init__(self, study):
        plan, self.source, self._batches = plan_of(study), _source(study), oracle_batches(study)
        as_given = drift.gives_model(study) and not drift.pretrains(study)
        self._settings = plan.loop.as_dict()
        self.learner = ArrayLearner(
            self._settings, study["theta"] if as_given else plan.theta, "basic"
        )
        self.thetas, logs = [self.learner.theta], []
        for x, y in self._batches:
            logs.append(self.learner.advance(x, y, 1, 0))
            self.thetas.append(self.learner.theta)
        self.log = {name: np.concatenate([it[name] for it in logs]).tolist() for name in logs[0]}
        self._error = verdicts.class_error if drift.classifies(study) else verdicts.error
        self.score, self._model = cache(self._score), cache(self._frozen_at)

    def error(self, step, x, y):
        return float(self._error(self._model(step).predict(x).tolist(), y.tolist()))

    def error_in_float(self, theta, x, y):
        model = ArrayLearner(self._settings | {"controller": "none", "precision": "float"}, theta)
        return float(self._error(model.predict(x).tolist(), y.tolist()))

    def _frozen_at(self, step):
        return ArrayLearner(self._settings | {"controller": "none"}, self.thetas[step], "basic")

    def _score(self, theta_step, step):
        x, y = self._batches[step]
        return self.error(theta_step, x, self.source.truth(step, y))


def oracle_evidence(study):
    """VERDICT-1, VERDICT-9 and VERDICT-10."""
    run = _OracleRun(study)
    seen, source = _moments(run, study) | _totals(run, study), run.source
    shape = source.steps, source.batch, source.drifts
    seen |= stream.figures(run.score, *shape, seen["target"] * seen["variance"])
    if verdicts.is_diverged(seen):
        return seen | {"blow_up_step": None}
    level = verdicts.blow_up_level(seen)
    return seen | {"blow_up_step": stream.blow_up_step(run.score, *shape, level)}


def _moments(run, study):
    source, probe = run.source, run.source.probe()
    onset = min((it["step"] for it in source.drifts), default=0)
    tail = verdicts.tail_length(source.steps, onset)
    spikes = [it["step"] for it in source.drifts if it.get("kind") == "spike"]
    return {
        "held_out_error": None if "file" in study["data"] else run.error(source.steps, *probe),
        "error_at_drift": run.error(onset, *probe),
        "error_before": run.error(onset, *source.before()),
        "error_after_spike": max((run.error(step + 1, *probe) for step in spikes), default=0.0),
        "distance": math.dist(run.thetas[-1], run.thetas[source.steps - tail]),
        **verdicts.tail_figures(run.log, tail),
    }


def _totals(run, study):
    classifies, accuracy = drift.classifies(study), study.get("accuracy_target")
    targets = run.source.probe()[1].tolist()
    variance = float(verdicts.class_variance(targets) if classifies else run.source.variance())
    return {
        "classifies": classifies,
        "variance": variance,
        "target": (1 - accuracy) / variance
        if accuracy
        else study.get("error_target") or _default_target(run, study, variance),
        "stopped": run.learner.stopped,
        "batch_accumulator_overflows": sum(run.learner.overflows.get("batch_accumulator", ())),
        "learning_rate": study.get("learning_rate", 0.05),
        "cast_rate": float(run.learner.exact.loop.rate),
    }


def _default_target(run, study, variance):
    """VERDICT-13."""
    is_own = drift.gives_model(study) and not drift.pretrains(study) and "file" in study["data"]
    x, y = (rows[:1000] for rows in run.source.before())
    if not (is_own and drift.classifies(study) and len(x) >= 30):
        return 0.1
    share = 1.25 * run.error_in_float(study["theta"], x, y) / variance
    return share if 0.1 <= share <= 0.5 else 0.1


def _arrays(samples):
    return tuple(np.array(column) for column in zip(*samples, strict=True))
