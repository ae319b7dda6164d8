"""How many random patterns Hebb's rule can store. The load is patterns per neuron."""

import math
from bisect import bisect_left

import numpy as np
import scipy  # its packages load at their first use
from numpy.typing import ArrayLike
from scipy.special import erfc, erfcinv

from fastnn._core.parameters import integer, number
from fastnn._core.types import Array


def bit_error_probability(load: ArrayLike, *, self_connections: bool = False) -> Array:
    """The chance that a bit of a stored pattern flips in one update.

    Parameters
    ----------
    load : float or array-like
        Patterns per neuron.
    self_connections : bool, default=False
        Whether the weights keep their diagonal, which makes every state more stable.

    Returns
    -------
    float or ndarray
        ``erfc(1 / sqrt(2 load)) / 2``; with the diagonal, ``1 + load`` takes the place of the 1.
    """
    loads = np.asarray(load, float)
    if not (np.isfinite(loads) & (loads > 0)).all():
        raise ValueError(f"load must be positive and finite; got {load!r}.")
    return erfc((1 + loads if self_connections else 1) / np.sqrt(2 * loads)) / 2


def max_load(bit_error: ArrayLike) -> Array:
    """The load at which `bit_error_probability` reaches `bit_error`, with a zero diagonal.

    Parameters
    ----------
    bit_error : float or array-like
        Between 0 and 0.5.

    Returns
    -------
    float or ndarray
    """
    errors = np.asarray(bit_error, float)
    if not ((errors > 0) & (errors < 0.5)).all():
        raise ValueError(f"bit_error must be between 0 and 0.5; got {bit_error!r}.")
    return 1 / (2 * erfcinv(2 * errors) ** 2)


def max_patterns(
    n_neurons: int, *, all_patterns: bool = False, risk: float = 0.01, asymptotic: bool = False
) -> float:
    """The most patterns for which recall is free of errors.

    Parameters
    ----------
    n_neurons : int
    all_patterns : bool, default=False
        Whether every pattern must be stable, or only a given one.
    risk : float, default=0.01
        The chance of a wrong bit that is accepted.
    asymptotic : bool, default=False
        Return the limit for many neurons n instead: ``n / (2 ln n)``, or half of that for all
        patterns. It does not depend on `risk`, and is approached slowly.

    Returns
    -------
    int, or float if `asymptotic`
    """
    integer(2).check("n_neurons", n_neurons)
    number(0, 1, ends="()").check("risk", risk)
    if asymptotic:
        return n_neurons / ((4 if all_patterns else 2) * math.log(n_neurons))

    def too_many(count: int) -> bool:
        n_bits = n_neurons * (count if all_patterns else 1)
        return bool(n_bits * bit_error_probability(count / n_neurons) >= risk)

    most = math.ceil(n_neurons * max_load(risk / n_neurons))
    return bisect_left(range(1, most + 1), True, key=too_many)


def critical_load() -> float:
    """The load above which errors snowball and a large network recalls nothing: about 0.138.

    It is the largest at which the mean-field equation of Amit, Gutfreund and Sompolinsky,
    ``y (sqrt(2 load) + 2 exp(-y^2) / sqrt(pi)) = erf(y)``, has a solution other than 0.
    """

    def negative_load(y: float) -> float:
        return -((math.erf(y) / y - 2 * math.exp(-y * y) / math.sqrt(math.pi)) ** 2) / 2

    return -float(scipy.optimize.minimize_scalar(negative_load, bounds=(0.5, 3)).fun)
