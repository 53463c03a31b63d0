"""The learning-rate gate and its transformer, on the oracle."""

import numpy as np

from fixloop_oracle import gate, gate_training, gate_transformer
from fixloop_oracle.learner import Learner as OracleLearner
from fixloop_oracle.loop import Loop as OracleLoop


class Oracle:
    def gate(self, weights, gradients, *, arm, drift_eps, unobserved=(), state=None):
        settings, verdicts = {"arm": arm, "drift_eps": drift_eps}, []
        state = state and gate.resume(state)
        for tensors, slopes in zip(weights, gradients, strict=True):
            found, state = gate.step(settings, state, _rows(tensors), _rows(slopes), unobserved)
            verdicts.append(found)
        figures = [weight for tensor in state.figures for weight in tensor]
        return {
            "scale": [[gate.scale(verdict) for verdict in step] for step in verdicts],
            "verdict": verdicts,
            "observer": gate.flat_state(state.age, figures),
            "state": state,
        }

    def gate_controller_state(self, x, y, *, theta, steps, **loop):
        learner = OracleLearner(OracleLoop.build(**loop), theta)
        learner.advance(x, y, steps)
        return list(learner.state["controller"])

    def transformer_gradient(self, weights, window):
        nested = {name: tensor.tolist() for name, tensor in weights.items()}
        loss, gradient = gate_transformer.loss_and_gradient(nested, window)
        return float(loss), {name: np.array(tensor, float) for name, tensor in gradient.items()}

    def transformer_train(self, weights, windows, *, learning_rate, arm, drift_eps, state=None):
        def shaped(flat):
            return {name: np.reshape(flat[name], tensor.shape) for name, tensor in weights.items()}

        def flattened(tensors):
            return dict(zip(tensors, _rows(tensors.values()), strict=True))

        settings, scales = {"arm": arm, "drift_eps": drift_eps}, []
        state = state or gate_training.State(flattened(weights))
        for window in windows:
            gradient = flattened(self.transformer_gradient(shaped(state.weights), window)[1])
            found, state = gate_training.step(
                settings, learning_rate, state, gradient, len(window) - 1
            )
            scales.append(found)
        return {"weights": shaped(state.weights), "scale": scales, "state": state}

    def choose_arm(self, arm, drift_eps, environment):
        return gate_training.choose(arm, drift_eps, environment)


def _rows(tensors):
    return [np.ravel(tensor).tolist() for tensor in tensors]
