"""The curvature proxy and its moving average (clauses CURVATURE-1 and CURVATURE-2)."""

import numpy as np

from fixloop.compiler.jit import inline
from fixloop.engine.machine import Machine


@inline
def observe_curvature(machine: Machine) -> None:
    status, settings = machine.status[0], machine.control.settings[0]
    theta, gradient = machine.network.theta, machine.network.gradient
    gradient_change = theta_change = 0.0
    for i in range(len(theta)):
        difference = gradient[i] - machine.previous_gradient[i]
        gradient_change += difference * difference
        difference = theta[i] - machine.previous_theta[i]
        theta_change += difference * difference
    if status.step > 0:
        status.curvature = np.sqrt(gradient_change) / (np.sqrt(theta_change) + settings.epsilon)
        status.instability += settings.ema * (status.curvature - status.instability)
