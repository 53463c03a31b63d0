"""How high a failure rate can be, given a few independent trials."""

from math import exp, lgamma, log, log1p

RISK = 0.05
_HALVINGS = 50


def risk_of_round(number: int, rounds: int) -> float:
    """Each retry is another chance to pass by luck, so the rounds share RISK between them."""
    return RISK / number if number == rounds else RISK / (number * (number + 1))


def failure_bound(failures: int, trials: int, risk: float) -> float:
    """The one-sided Clopper-Pearson bound: the rate at which so few failures have chance `risk`."""
    if failures >= trials:
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        chance = sum(_binomial(count, trials, rate) for count in range(failures + 1))
        low, high = (rate, high) if chance > risk else (low, rate)
    return high


def _binomial(count: int, trials: int, rate: float) -> float:
    ways = lgamma(trials + 1) - lgamma(count + 1) - lgamma(trials - count + 1)
    return exp(ways + count * log(rate) + (trials - count) * log1p(-rate))
