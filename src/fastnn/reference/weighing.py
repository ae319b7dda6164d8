"""Class scores that are weighted sums of costs: their probabilities, and cross-entropy."""

from scipy.special import logsumexp, softmax

from fastnn._core.types import Array


def probabilities(scores: Array, team: object) -> Array:
    return softmax(scores, axis=1)


def cross_entropy(
    costs: Array, biases: Array, shares: Array, weights: Array
) -> tuple[float, Array, Array]:
    scores = biases[:, None] - weights @ costs
    p = softmax(scores, axis=0)[:, None]
    means = (p * costs).sum(axis=0)
    hessian = ((shares * p * (costs - means)) @ (costs - means).mT).sum(axis=0)
    return shares @ logsumexp(scores, axis=0), -means @ shares, hessian
