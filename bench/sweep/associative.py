"""Memories and associators. No library has them at speed, so the peers are NumPy and numba."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from sklearn.linear_model import LinearRegression

from bench.sweep.cases import Race, case, log_uniform
from fastnn import HebbAssociator, Hopfield, Instar, LinearAssociator, Outstar


def memories(X, rng):
    """Random patterns at a load of up to 0.1, and a noisy probe for each row of X."""
    n = X.shape[1]
    patterns = rng.choice(np.array([-1, 1], X.dtype), (log_uniform(rng, 1, n // 10), n))
    clean = patterns[np.arange(len(X)) % len(patterns)]
    return patterns, np.where(np.random.default_rng(0).random(X.shape) < 0.1, -clean, clean)


def factor_of(model, dtype):
    """The peers use the low rank of the weights too: this F has F'F for them, or no rows."""
    factor = model.basis_ if model.rule_ == "projection" else model.patterns_
    return factor[: 0 if model.rule_ == "storkey" else None].astype(dtype)


def numba_peer(model, probes):
    if not find_spec("numba"):
        return ()
    from bench.test_memories import numba_recall
    from fastnn._core.threads import serial_blas

    dtype = np.float32 if model.rule_ == "hebb" else probes.dtype
    arrays = model.couplings_, factor_of(model, dtype), model.self_couplings_, probes
    arguments = [array.astype(dtype) for array in arrays]
    return "numba", serial_blas()(partial(numba_recall(), *arguments, model.order_))


def numpy_energy(model, states):
    W, F = model.weights_.astype(states.dtype), factor_of(model, states.dtype)
    scale, trace = len(W) if model.rule_ == "hebb" else 1, model.self_couplings_.sum()

    def energy():
        if not len(F):
            return np.einsum("ij,ij->i", states @ W, states) / -2
        overlaps = states @ F.T
        return (np.einsum("ij,ij->i", overlaps, overlaps) - trace) / (-2 * scale)

    return "NumPy", energy


@case(most_values=1000)
def storage(X, y, rng):
    """X gives only the precision."""
    n = log_uniform(rng, 200, 3000)
    P = rng.choice(np.array([-1, 1], X.dtype), (log_uniform(rng, 2, n // 2), n))
    peers = {
        "hebb": ("NumPy", lambda: P.T @ P),
        "projection": ("NumPy", lambda: P.T @ np.linalg.solve(P @ P.T, P)),
    }
    for rule in "hebb", "storkey", "projection", "auto":
        model, name = Hopfield(rule), f"{rule} {len(P)} x {n}"
        yield Race(f"{name} fit", partial(model.fit, P), *peers.get(rule, ()))
        yield Race(f"{name} partial_fit", lambda m=model: m.fit(P[1:]).partial_fit(P[:1]))
    yield Race(f"{name} weights_", lambda: model.weights_, has_reference=False)


@case(most_values=2_000_000)
def recall(X, y, rng):
    patterns, probes = memories(X, rng)
    for rule in "hebb", "storkey", "projection":
        model, name = Hopfield(rule, random_state=0).fit(patterns), f"{rule} {len(patterns)}"
        peer = numba_peer(model, probes)
        yield Race(f"{name} predict", partial(model.predict, probes), *peer)
        yield Race(f"{name} recall", partial(model.recall, probes))
        yield Race(f"{name} trace", partial(model.recall, probes, trace=True))
        yield Race(f"{name} warm", partial(model.recall, probes, 0.3, max_iter=5))
        yield Race(f"{name} energy", partial(model.energy, probes), *numpy_energy(model, probes))
        yield Race(f"{name} sync", partial(model.set_params(update="sync").predict, probes))
    overlaps = "NumPy", lambda: probes @ patterns.T / X.shape[1]
    yield Race(f"{name} overlaps", partial(model.overlaps, probes), *overlaps)
    yield Race(f"{name} classify_states", partial(model.classify_states, probes[:2000]))


@case(most_values=10_000_000)
def linear(X, y, rng):
    T = X[:, rng.integers(X.shape[1], size=log_uniform(rng, 1, X.shape[1]))].copy("C")
    model, name = LinearAssociator(), f"{T.shape[1]} targets"
    peer = partial(LinearRegression(fit_intercept=False).fit, X, T)
    yield Race(f"{name} pinv", partial(model.fit, X, T), "LinearRegression", peer)
    yield Race(f"{name} predict", partial(model.predict, X), "NumPy", lambda: X @ model.weights_.T)
    hebb = partial(LinearAssociator("hebb").fit, X, T)
    yield Race(f"{name} hebb", hebb, "NumPy", lambda: T.T @ X)


@cache
def numba_hebb():
    import numba

    @numba.njit(fastmath=True, parallel=True)
    def learn(X, stimuli, rate, keep):
        W = np.zeros((stimuli.shape[1], X.shape[1]), X.dtype)
        for i in numba.prange(len(W)):
            w = W[i]
            for t in range(len(X)):
                p, net = X[t], stimuli[t, i]
                for j in range(len(w)):
                    net += w[j] * p[j]
                gain = rate if net >= 0.5 else rate - rate
                for j in range(len(w)):
                    w[j] = keep * w[j] + gain * p[j]
        return W

    return learn


@case(most_values=2_000_000)
def associators(X, y, rng):
    X, n_units = (X > 0).astype(X.dtype), log_uniform(rng, 1, 100)
    stimuli = (y[:, None] == np.arange(n_units) % 10).astype(X.dtype)
    peers = {}
    if find_spec("numba"):
        rate, keep = np.array([0.1, 0.9], X.dtype)
        peers[HebbAssociator] = "numba", partial(numba_hebb(), X, stimuli, rate, keep)
    for model in HebbAssociator(0.1, decay=0.1), Instar(0.1), Outstar(0.1):
        name = f"{type(model).__name__} {n_units}"
        fit = partial(model.fit, X, unconditioned=stimuli)
        yield Race(f"{name} fit", fit, *peers.get(type(model), ()))
        yield Race(f"{name} predict", partial(model.predict, X, stimuli))
