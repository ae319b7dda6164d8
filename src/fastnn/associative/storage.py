"""The rules that store patterns of +1 and -1 in a Hopfield network."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from fastnn._core.kernels import kernels
from fastnn._core.matrices import Cholesky, cholesky, product, update
from fastnn._core.network import aligned_empty
from fastnn._core.threads import Team, interruptible, serial_blas
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.associative.memory import Memory, exact_precision

INTEGERS = (np.int8, np.int16, np.int32)
HEBB_BLOCK = 8192  # patterns whose bits stay in the cache
STORKEY_RUN = 24  # patterns that are stored one by one
NEGLIGIBLE = 1e-9
# The weakest field on a stored bit, of the 1 that it has without crosstalk, that "auto" accepts.
SAFE_MARGIN = 0.5


def dot_products(states: Array, patterns: Array, team: Team, divisor: int = 1) -> Array:
    require_memory(8 * len(states) * len(patterns), "The table of overlaps", "Use fewer rows.")
    return kernels("overlaps", np.float64).dot_products(states, patterns, divisor, team)


def new_couplings(n_neurons: int, dtype: DTypeLike) -> Array:
    require_memory(
        n_neurons**2 * np.dtype(dtype).itemsize,
        f"A Hopfield network of {n_neurons:,} neurons",
        "Use fewer neurons; rule='hebb' takes the least memory.",
    )
    return aligned_empty((n_neurons, n_neurons), dtype)


def store(rule: str, patterns: Array, dtype: DTypeLike, team: Team) -> tuple[str, Memory, bool]:
    """The rule that was used, the network, and whether all patterns are known to be stable."""
    if rule == "storkey":
        return rule, storkey(patterns, dtype, team, None), False
    if rule != "projection":
        memory = hebb(patterns, team)
        # A few patterns are mostly enough to rule out Hebb's rule.
        if rule == "hebb" or all(
            memory.margin(some, team) >= SAFE_MARGIN for some in (patterns[:8], patterns)
        ):
            return "hebb", memory, rule == "auto"
    memory = projection(patterns, dtype, team)
    # The field in favour of a stored bit is 1, less the self-coupling if that is left out.
    return "projection", memory, memory.self_couplings.max() < 0.99


def hebb(patterns: Array, team: Team) -> Memory:
    """P'P, in the narrowest integers that hold it, since recall waits on memory."""
    n_patterns, n = patterns.shape
    hebb_sums = kernels("storage", np.float64).hebb_sums
    for dtype in INTEGERS if n_patterns <= HEBB_BLOCK else INTEGERS[-1:]:
        sums = new_couplings(n, dtype)
        if hebb_sums(patterns[:HEBB_BLOCK], sums, team):
            break
    if n_patterns > HEBB_BLOCK:
        more = new_couplings(n, np.int16)
        for start in range(HEBB_BLOCK, n_patterns, HEBB_BLOCK):
            hebb_sums(patterns[start : start + HEBB_BLOCK], more, team)
            sums += more
        sums = sums.astype(np.min_scalar_type(min(sums.min(), ~sums.max())), copy=False)
    return Memory(sums, np.full(n, n_patterns, exact_precision(patterns)), patterns)


def storkey(patterns: Array, dtype: DTypeLike, team: Team, before: Memory | None) -> Memory:
    """w_ij += (p_i p_j - p_i h_ji - h_ij p_j) / n, where h_ij is the field at i without i and j."""
    n = patterns.shape[1]
    W, diagonal = new_couplings(n, dtype), np.zeros(n, dtype)
    block = min(max(n // 2, STORKEY_RUN), 1024)  # patterns per pass over the weights
    if before is not None:
        W[:], diagonal[:] = before.couplings, before.self_couplings
    for start in range(0, len(patterns), block):
        P = patterns[start : start + block].astype(dtype)
        blank = before is None and start == 0
        growth = ((1 + 2 / n) ** np.arange(len(P) + 1)).astype(dtype)
        V = _storkey_terms(P, np.zeros_like(P) if blank else product(P, W, team), growth, team)
        diagonal += 2 * np.einsum("qi,qi->i", P, V)
        V *= growth[-2::-1, None]
        keep = 0 if blank else growth[-1]
        update(W, keep, 1, np.vstack([P, V]).T, np.vstack([V, P]), team, symmetric=True)
        np.fill_diagonal(W, 0)
        if not np.isfinite(diagonal).all():
            raise ValueError(
                f"Storkey's weights overflowed: {len(patterns):,} patterns are far too many for "
                f"{n:,} neurons. Store fewer."
            )
    return Memory(W, diagonal, None)


def _storkey_terms(P: Array, V: Array, growth: Array, team: Team) -> Array:
    """As the kernel `storkey_terms`, but what earlier runs of patterns add comes from products."""
    diagonal = np.zeros_like(P[0])
    for start in range(0, len(P), STORKEY_RUN):
        p, v = P[start : start + STORKEY_RUN], V[start : start + STORKEY_RUN]
        for left, right, keep in [(P, V, growth[start]), (V, P, 1)] if start else []:
            factors = product(left[:start], p.T, team).T * growth[start - 1 :: -1]
            update(v, keep, 1, factors, right[:start], team)
        kernels("storage", P.dtype).storkey_terms(p, v, diagonal, team)
    return V


def projection(patterns: Array, dtype: DTypeLike, team: Team) -> Memory:
    """P' pinv(P'), the projection on the patterns' span."""
    W = new_couplings(patterns.shape[1], dtype)
    basis = _orthonormal_span(patterns, team)
    diagonal = np.einsum("qi,qi->i", basis, basis)
    basis = np.ascontiguousarray(basis, dtype)
    update(W, 0, 1, basis.T, basis, team, symmetric=True)
    # A neuron whose own axis is in the span has no other weights, whatever rounding makes of them.
    alone = np.flatnonzero(diagonal > 1 - NEGLIGIBLE)
    W[alone] = W[:, alone] = 0
    np.fill_diagonal(W, 0)
    return Memory(W, diagonal.astype(dtype), basis)


def _orthonormal_span(patterns: Array, team: Team) -> Array:
    """Rank x neurons, from the smaller of the two Gram matrices, both of which are exact."""
    n_patterns, n = patterns.shape
    if n_patterns > n:
        gram = hebb(patterns, team).couplings + np.diag(np.full(n, float(n_patterns)))
    else:
        gram = dot_products(patterns, patterns, team)
    factors = cholesky(gram, team)
    if factors and factors.upper.diagonal().min() ** 2 > 1e-6 * gram[0, 0]:  # clearly of full rank
        return np.eye(n) if n_patterns >= n else factors.whiten(patterns)
    if n_patterns > n:
        values, vectors = interruptible(np.linalg.eigh, gram)
        return vectors.T[values > NEGLIGIBLE * n_patterns]
    with serial_blas():
        lower, pivots, rank, _ = lapack.dpstrf(gram.T, tol=NEGLIGIBLE * n, lower=True)
    return Cholesky(lower[:rank, :rank].T, team).whiten(patterns[pivots[:rank] - 1])
