"""Comparing a kernel with its NumPy twin."""

import copy

import numpy as np

from fastnn._core.kernels import kernels, use_kernels
from fastnn._core.network import ACTIVATIONS, Network, make_layout
from fastnn._core.threads import thread_team

# Sizes of 1, and on both sides of every vector width.
SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 50, 64, 67, 130]


def assert_close(actual, expected, dtype, slack=1):
    """Equal to rounding, relative to the largest value; integers exactly."""
    if isinstance(expected, tuple | list):
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, dtype, slack)
    elif np.issubdtype(np.asarray(expected).dtype, np.inexact):
        tolerance = slack * 200 * np.finfo(dtype).eps
        largest = np.abs(np.where(np.isfinite(expected), expected, 0)).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(largest, 1))
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_twins(name, dtype, *arguments, slack=1):
    """Call "module.function" in the active build and in the reference, with a team added.

    The results must agree, and so must whatever was written into the arguments.
    """
    module, function = name.split(".")

    def outcome():
        copies = copy.deepcopy(arguments)
        with thread_team(3) as team:
            return getattr(kernels(module, dtype), function)(*copies, team), copies

    actual = outcome()
    with use_kernels("reference"):
        assert_close(actual, outcome(), dtype, slack)


def random_network(rng, dtype, activations=ACTIVATIONS, sizes=SIZES):
    """One to three layers, of any sizes and activations."""
    n_in, *hidden, n_out = rng.choice(sizes, rng.integers(2, 5))
    *names, last = rng.choice(activations, len(hidden) + 1)
    network = Network.zeros(make_layout(n_in, hidden, n_out, names, last), dtype)
    for block in network.blocks():
        block[:] = rng.normal(size=block.shape) / np.sqrt(len(block))
    return network
