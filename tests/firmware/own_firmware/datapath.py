"""The order of casts in learner.cpp."""


def step(t, x, y):
    t.require(t.batch == 1, "it takes one sample a step")
    t.fix_loss("half_sse")
    first, second = t.layers
    w0, b0 = first.parameter("weight"), first.parameter("bias")
    w1, b1 = second.parameter("weight"), second.parameter("bias")
    a, target = first.cast("input", x), second.cast("target", y)

    t.role("sum_t", "accumulator")
    t.role("hidden_t", "activation")
    t.role("dot_t", "accumulator")
    t.role("out_t", "activation")
    t.role("miss_t", "gradient")
    t.role("flip_t", "gradient")
    t.role("step_t", "update")
    t.role("change_t", "update")
    t.role("back_t", "accumulator")
    t.role("delta_t", "gradient")

    z = first.cast("hidden_t", first.mac("sum_t", a, w0.T, start=b0))
    h = t.larger(z, 0)
    out = second.cast("out_t", second.mac("dot_t", h, w1.T, fused=True) + b1)
    t.output(out, target)

    flipped = second.cast("flip_t", -second.cast("miss_t", out - target))
    scaled = second.cast("step_t", t.rate() * flipped)
    new_w1 = t.assign(w1, w1 + second.cast("change_t", scaled.T * h))
    t.assign(b1, b1 + scaled)
    back = first.mac("back_t", scaled, new_w1, fused=True)
    delta = first.cast("delta_t", t.select(z > 0, back, 0))
    t.assign(w0, w0 + delta.T * a)
    t.assign(b0, b0 + delta)
