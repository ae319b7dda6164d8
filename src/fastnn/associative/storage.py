"""The rules that store patterns of +1 and -1 in a Hopfield network."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team, interruptible, serial_blas
from fastnn._core.types import Array
from fastnn._core.validation import require_memory

STORKEY_BLOCK = 128  # patterns per pass over the weights
NEGLIGIBLE = 1e-9
# The weakest field on a stored bit, of the 1 that it has without crosstalk, that "auto" accepts.
SAFE_MARGIN = 0.5


class Memory(NamedTuple):
    """A network as the kernels take it."""

    couplings: Array  # with a zero diagonal
    diagonal: Array  # in the precision of the fields
    hebb_patterns: Array | None

    @property
    def scale(self) -> int:
        """What the couplings are divided by to give the weights."""
        return 1 if self.hebb_patterns is None else len(self.couplings)

    def without_diagonal(self) -> "Memory":
        return self._replace(diagonal=np.zeros_like(self.diagonal))

    def assess(self, states: Array, team: Team) -> tuple[Array, Array, Array]:
        """Each state's energy, the weakest field in favour of its bits, and if it is stable."""
        hopfield = kernels("hopfield", self.diagonal.dtype)
        energies, margins, stable = hopfield.assess(self, states, team)
        return energies / self.scale, margins / self.scale, stable


def exact_precision(patterns: Array) -> np.dtype:
    """One that holds every Hebbian field exactly: none exceeds patterns x neurons."""
    return np.dtype(np.float32 if patterns.size <= 2**24 else np.float64)


def dot_products(states: Array, patterns: Array, team: Team) -> Array:
    require_memory(8 * len(states) * len(patterns), "The table of overlaps", "Use fewer rows.")
    return kernels("hopfield", np.float64).dot_products(states, patterns, team)


def new_couplings(n_neurons: int, dtype: DTypeLike) -> Array:
    n_bytes = n_neurons**2 * np.dtype(dtype).itemsize
    require_memory(
        n_bytes,
        f"A Hopfield network of {n_neurons:,} neurons",
        "Use fewer neurons; rule='hebb' takes the least memory.",
    )
    room = np.empty(n_bytes + 63, np.uint8)
    start = -room.ctypes.data % 64  # of a cache line
    return room[start : start + n_bytes].view(dtype).reshape(n_neurons, n_neurons)


def store(rule: str, patterns: Array, dtype: DTypeLike, team: Team) -> tuple[str, Memory]:
    """The rule that was used, and the network."""
    if rule == "storkey":
        return rule, storkey(patterns, dtype, team, None)
    if rule != "projection":
        memory = hebb(patterns, team)
        alone = memory.without_diagonal()
        # A few patterns are mostly enough to rule out Hebb's rule.
        if rule == "hebb" or all(
            alone.assess(some, team)[1].min() >= SAFE_MARGIN for some in (patterns[:8], patterns)
        ):
            return "hebb", memory
    return "projection", projection(patterns, dtype, team)


def hebb(patterns: Array, team: Team) -> Memory:
    """P'P, in the narrowest integers that hold it, since recall waits on memory."""
    n_patterns, n = patterns.shape
    for dtype in (np.int8, np.int16, np.int32):
        sums = new_couplings(n, dtype)
        if kernels("storage", np.float64).hebb_sums(patterns, sums, team):
            break
    return Memory(sums, np.full(n, n_patterns, exact_precision(patterns)), patterns)


def storkey(patterns: Array, dtype: DTypeLike, team: Team, before: Memory | None) -> Memory:
    """w_ij += (p_i p_j - p_i h_ji - h_ij p_j) / n, where h_ij is the field at i without i and j."""
    n = patterns.shape[1]
    W, diagonal, zeros = new_couplings(n, dtype), np.zeros(n, dtype), np.zeros(n, dtype)
    if before is not None:
        W[:], diagonal[:] = before.couplings, before.diagonal
    dense = kernels("dense", dtype)
    for start in range(0, len(patterns), STORKEY_BLOCK):
        P = patterns[start : start + STORKEY_BLOCK].astype(dtype)
        blank = before is None and start == 0
        V = np.zeros_like(P) if blank else dense.affine(P, W.T, zeros, team)
        kernels("storage", dtype).storkey_terms(P, V, team)
        diagonal += 2 * np.einsum("qi,qi->i", P, V)
        growth = (1 + 2 / n) ** np.arange(len(P), -1, -1)
        V *= growth[1:, None]
        left = np.ascontiguousarray(np.vstack([P, V]).T)
        dense.update_symmetric(W, 0 if blank else growth[0], left, np.vstack([V, P]), team)
        np.fill_diagonal(W, 0)
    if not np.isfinite(diagonal).all():
        raise ValueError(
            f"Storkey's weights overflowed: {len(patterns):,} patterns are far too many for "
            f"{n:,} neurons. Store fewer."
        )
    return Memory(W, diagonal, None)


def projection(patterns: Array, dtype: DTypeLike, team: Team) -> Memory:
    """P' pinv(P'), the projection on the patterns' span."""
    W = new_couplings(patterns.shape[1], dtype)
    columns = _orthonormal_span(patterns, team)
    diagonal = np.einsum("ij,ij->i", columns, columns)
    # A neuron whose own axis is in the span has no other weights. Rounding must not set its sign.
    columns[diagonal > 1 - NEGLIGIBLE] = 0
    columns = columns.astype(dtype, order="C", copy=False)
    kernels("dense", dtype).update_symmetric(W, 0, columns, np.ascontiguousarray(columns.T), team)
    np.fill_diagonal(W, 0)
    return Memory(W, diagonal.astype(dtype), None)


def _orthonormal_span(patterns: Array, team: Team) -> Array:
    """Neurons x rank, from the smaller of the two Gram matrices, both of which are exact."""
    n_patterns, n = patterns.shape
    rows = patterns if n_patterns <= n else np.ascontiguousarray(patterns.T)
    gram = dot_products(rows, rows, team)
    with serial_blas():
        if n_patterns > n:
            values, vectors = interruptible(np.linalg.eigh, gram)
            return vectors[:, values > NEGLIGIBLE * n_patterns]
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=NEGLIGIBLE * n, lower=True)
        inverse = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
    independent = patterns[pivots[:rank] - 1].T.astype(float, order="C")
    return kernels("dense", np.float64).affine(independent, inverse, np.zeros(rank), team)
