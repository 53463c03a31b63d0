"""The learning-rate gate and its transformer."""

import numpy as np

GROUP = "experiments"


class Builtin:
    def gate(self, weights, gradients, *, arm, drift_eps, unobserved=(), state=None):
        """Show a gate `weights[step][tensor]` and their gradients, one step after another.

        `unobserved` holds positions of tensors. Return "verdict" and "scale", each by step and
        tensor; "observer", the final age and figures in the order of GATE-7; and "state", which
        may be anything that resumes the gate when it is passed back.
        """
        import fixloop

        made = fixloop.Gate(arm, drift_eps, unobserved=unobserved)
        if state is not None:
            made.state = state
        steps = [
            (made.scales(*step), made.verdicts) for step in zip(weights, gradients, strict=True)
        ]
        return {
            "scale": [scales for scales, _ in steps],
            "verdict": [verdicts for _, verdicts in steps],
            "observer": made.state["observer"].tolist(),
            "state": made.state,
        }

    def gate_controller_state(self, x, y, *, theta, steps, **loop):
        """The flat state of `observer_gate` after a run with the keywords of `train`."""
        from fixloop.engine.learner import Learner
        from fixloop.engine.loop import Loop

        learner = Learner(Loop.build(**loop), theta)
        learner.advance(x, y, steps)
        return learner.state["controller"].tolist()

    def transformer_gradient(self, weights, window):
        """The loss and the gradient by name, for weights named like "output" and "0.ln1_gain"."""
        from fixloop.gate.transformer import loss_and_gradient

        return loss_and_gradient(weights, np.array(window))

    def transformer_train(self, weights, windows, *, learning_rate, arm, drift_eps, state=None):
        """Train on each of `windows`, which are of one length, from `weights` or from `state`.

        Return the final "weights", the "scale" by step and tensor, and a "state" to resume from.
        """
        from fixloop.gate.tasks import Language
        from fixloop.gate.trainer import Trainer
        from fixloop.learners.controllers.observer import GateSettings

        coming = iter(windows)

        class Given(Language):
            def initial_weights(self):
                return {name: tensor.copy() for name, tensor in weights.items()}

            def window(self, step):
                return np.array(next(coming))

            def held_out_loss(self, weights):
                return 0.0

        task = Given(None, 0, learning_rate, predictions=len(windows[0]) - 1)
        trainer = Trainer(task, GateSettings(arm=arm, drift_eps=drift_eps), state)
        scales = trainer.run(len(windows)).scales.tolist()
        return {"weights": trainer.weights, "scale": scales, "state": trainer.state}

    def choose_arm(self, arm, drift_eps, environment):
        """The "arm", "drift_eps" and "chosen_by" of a single run. An option not given is None."""
        from fixloop.gate.choice import choose

        choice = choose(arm, drift_eps, environment)
        return {**dict(choice.settings), "chosen_by": choice.chosen_by}
