"""Second derivatives of a multilayer network's mean loss: Gauss-Newton's J'J, and the Hessian."""

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import OUTPUT_ACTIVATIONS, Network
from fastnn._core.types import Array
from fastnn.reference.examples import fetch, losses_and_deltas
from fastnn.reference.layers import SLOPES

# f''/f', from the output
BENDS = (lambda a: 0, lambda a: 1 - 2 * a, lambda a: -2 * a, lambda a: 0)


def gauss_newton(
    layout: Array, weights: Array, examples: Examples, out: Array, team: object
) -> None:
    J = np.empty((examples.n_rows * layout[-1, 1], len(weights)), weights.dtype)
    jacobian(layout, weights, examples, J, team)
    out[:] = J.T @ J


def jacobian(layout: Array, weights: Array, examples: Examples, out: Array, team: object) -> None:
    X, T, w = fetch(layout, examples)
    units = losses_and_deltas(layout, weights, X, T, examples.cross_entropy)[0]
    coefs, parts = Network(layout, weights).coefs, []
    deltas = np.sqrt(w / len(X))[:, None] * _root_curvature(layout, units[-1], examples)
    for t in reversed(range(len(layout))):
        parts += [deltas, (units[t][:, None, :, None] * deltas[:, :, None]).reshape(*T.shape, -1)]
        deltas = deltas @ coefs[t].T * SLOPES[layout[t - 1, 2] if t else 0](units[t][:, None])
    out[:] = np.concatenate(parts[::-1], axis=2).reshape(T.size, -1)


def hessian(layout: Array, weights: Array, examples: Examples, out: Array, team: object) -> None:
    """Row by row, as the gradient's derivative along each weight (Pearlmutter, 1994)."""
    X, T, w = fetch(layout, examples)
    a, _, top = losses_and_deltas(layout, weights, X, T, examples.cross_entropy)
    W, f, root = (
        Network(layout, weights).coefs,
        layout[:, 2],
        _root_curvature(layout, a[-1], examples),
    )
    for row, direction in zip(out, np.eye(len(out), dtype=out.dtype), strict=True):
        V, da, dn, parts = list(Network(layout, direction).blocks()), [0 * X], [], []
        for t in range(len(W)):
            dn.append(da[t] @ W[t] + a[t] @ V[t][:-1] + V[t][-1])
            da.append(dn[t] * SLOPES[f[t]](a[t + 1]) if t + 1 < len(W) else dn[t])
        delta = top * w / len(X)
        change = np.einsum("rki,rk->ri", root, np.einsum("rkj,rj->rk", root, dn[-1])) * w / len(X)
        for t in reversed(range(len(W))):
            if t + 1 < len(W) or not examples.cross_entropy:
                change = change + BENDS[f[t]](a[t + 1]) * delta * dn[t]
            parts += [change.sum(axis=0), (a[t].T @ change + da[t].T @ delta).ravel()]
            slope = SLOPES[f[t - 1] if t else 0](a[t])
            change, delta = (change @ W[t].T + delta @ V[t][:-1].T) * slope, delta @ W[t].T * slope
        row[:] = np.concatenate(parts[::-1])


def _root_curvature(layout: Array, a: Array, examples: Examples) -> Array:
    """For each row a matrix R, such that R'R is Gauss-Newton's curvature by the net inputs."""
    identity, a = np.eye(a.shape[1], dtype=a.dtype), a[:, :, None]
    if OUTPUT_ACTIVATIONS[layout[-1, 2]] == "softmax":
        return np.sqrt(a) * (identity - a.mT)
    slope = SLOPES[layout[-1, 2]](a) * np.ones_like(a)
    return identity * (np.sqrt(slope) if examples.cross_entropy else 2**0.5 * slope)
