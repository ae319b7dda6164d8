"""Random networks with examples to match, for the training and curvature kernels."""

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import ACTIVATIONS, OUTPUT_ACTIVATIONS
from tests.twins import SIZES, random_network


def random_problem(rng, dtype, n_rows, activations=ACTIVATIONS, sizes=SIZES):
    network = random_network(rng, dtype, activations, sizes)
    return network, random_examples(rng, network, n_rows)


def random_examples(rng, network, n_rows):
    """Each option is on about half of the time; cross-entropy changes the output's activation."""
    dtype = network.weights.dtype
    n_in, n_out = network.layout[0, 0], network.layout[-1, 1]
    cross_entropy, labelled, weighted, shuffled, scaled, noisy = rng.random(6) < 0.5
    if labelled := labelled and n_out > 1:
        targets = rng.integers(n_out, size=(n_rows, 1))
    else:
        targets = rng.random((n_rows, n_out))
    if cross_entropy:
        network.layout[-1, 2] = OUTPUT_ACTIVATIONS.index("softmax" if labelled else "logistic")
    shift, factor = rng.uniform(0.5, 1, (2, n_in)).astype(dtype) if scaled else (None, None)
    return Examples(
        rng.normal(size=(n_rows, n_in)).astype(dtype),
        targets.astype(dtype),
        rng.uniform(0, 2, n_rows).astype(dtype) if weighted else None,
        rng.permutation(n_rows)[n_rows // 5 :] if shuffled else None,
        shift,
        factor,
        bool(cross_entropy),
        0.3 if noisy else 0.0,
        int(rng.integers(2**32)),
    )


def central_differences(function, x, step=1e-6):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]) / (2 * step)
