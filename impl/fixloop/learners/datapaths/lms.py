"""LMS filters that round η·e before they multiply by the input (FIRMWARE-6 and FILTER-1)."""

from pydantic import Field

from fixloop.learners.choice import coefficient
from fixloop.learners.datapaths import default
from fixloop.learners.step import Step
from fixloop.program.tensor import Tensor
from fixloop.settings import Settings


class LmsOptions(Settings):
    normalised: bool = False
    epsilon: float = Field(0.001, gt=0)
    sign_error: bool = False
    leak: float = Field(0.0, ge=0, le=1)
    delay: int = Field(0, ge=0, le=64)

    @property
    def is_gradient_step(self) -> bool:
        return not (self.normalised or self.sign_error or self.leak)


def step(t: Step, x: Tensor, y: Tensor, options: LmsOptions) -> None:
    t.require(len(t.layers) == 1, f"it has one layer, not {len(t.layers)}")
    t.require(t.batch == 1, f"its batch is 1, not {t.batch}")
    t.require(t.activation_of(t) is None, "it has no `output_activation`; leave that out")
    t.fix_loss("half_sse")
    (a,), output, target = default.forward(t, x, y, default.DefaultOptions())

    t.cite("FIRMWARE-6" if options.is_gradient_step else "FILTER-1")
    delta, rate = t.cast("gradient", output - target, "delta", counter="delta"), t.rate()
    scaled = _scaled_error(t, -rate, delta, a, options)
    terms = (delta.T * a, scaled.T * a), (t.real(delta), scaled)
    for parameter, (gradient, update) in zip(t.parameters, terms, strict=False):
        t.name(f"{parameter.name}_gradient", gradient)
        if options.leak:
            update -= rate * coefficient(t.network, options.leak) * parameter
        parameter.cast_raw_update(update)
    default.apply_updates(t, t.parameters, default.DefaultOptions(delay=options.delay))


def _scaled_error(t: Step, rate: Tensor, delta: Tensor, a: Tensor, options: LmsOptions) -> Tensor:
    t.role("scaled_error", t.weight().update_role)
    if options.sign_error:
        t.require_no_stability_law("sign-error LMS")
        delta = (delta > 0) - (delta < 0)
    if options.normalised:
        t.require_no_stability_law("normalised LMS")
        return t.divide("scaled_error", rate * delta, _energy(t, a, options.epsilon))
    return t.cast("scaled_error", rate * delta)


def _energy(t: Step, a: Tensor, epsilon: float) -> Tensor:
    """‖a‖² + ε, where ε is at least an LSB so that silence divides nothing by zero."""
    t.role("energy", "input", doubled=True, integer_bits=(t.inputs + 1).bit_length())
    lsb = t.lsb(t.cast("energy", 0, counter=False, traced=False))
    start = t.cast("energy", t.real(t.larger(epsilon, lsb) + int(t.has_bias)), traced=False)
    return t.mac("energy", a, a.T, start=start, fused=True)
