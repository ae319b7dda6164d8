"""The Hopfield network."""

import warnings
from dataclasses import KW_ONLY, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.parameters import (
    BOOLEAN,
    COMMON_RULES,
    NON_NEGATIVE,
    check_parameters,
    number,
    one_of,
)
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array, Seed
from fastnn._core.validation import check_shaped, make_rng, require_fitted, require_memory
from fastnn.associative import storage
from fastnn.associative.coding import Coding, check_binary
from fastnn.associative.memory import Memory, stored_patterns
from fastnn.associative.recall import FIXED_POINT, TWO_CYCLE, Recall

RULES = {
    "rule": one_of("auto", "hebb", "storkey", "projection"),
    "update": one_of("async", "sync"),
    "self_connections": BOOLEAN,
}
KINDS = np.array(["stored", "reversed", "mixture", "other"])


class UnstablePatternWarning(UserWarning):
    """A stored pattern is not a fixed point, so it cannot be recalled exactly."""


@lazy_on_dask
@constructor
class Hopfield(BaseEstimator):
    """An associative memory, which completes a damaged binary pattern to a stored one.

    Patterns are rows of +1 and -1, of 1 and 0, or of booleans, and each answer is in the coding of
    its question. A neuron whose field is exactly zero turns on.

    Parameters
    ----------
    rule : {"auto", "hebb", "storkey", "projection"}, default="auto"
        How patterns are stored. Hebb's rule suits up to 0.138 uncorrelated patterns per neuron,
        Storkey's holds more, and the projection rule any that are linearly independent. "auto" is
        Hebb's if crosstalk leaves every stored bit half of its field, and the projection otherwise.
    update : {"async", "sync"}, default="async"
        One neuron at a time, which always ends in a fixed point, or all at once, which may end in
        a cycle of two states.
    self_connections : bool, default=False
        Whether to keep the diagonal of the weights. It makes every state more stable, wrong or not.
    shuffle : bool, default=True
        Whether asynchronous updates go in random order, or from the first neuron to the last.
    max_iter : int, default=1000
        The most sweeps over the neurons in one recall.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None
        None uses every core.

    Attributes
    ----------
    patterns_ : ndarray of shape (n_patterns, n_neurons)
        What is stored, as +1 and -1.
    rule_ : str
        The rule in use.
    stable_ : ndarray of bool of shape (n_patterns,)
        Which patterns are fixed points. Fitting gives an `UnstablePatternWarning` unless all are.
    couplings_ : ndarray of shape (n_neurons, n_neurons)
        The weights, with a zero diagonal; under Hebb's rule, integers n_neurons times as large.
    self_couplings_ : ndarray of shape (n_neurons,)
        The diagonal that `self_connections` adds to them.
    basis_ : ndarray of shape (rank, n_neurons) or None
        Under the projection rule, orthonormal rows that span the patterns.
    order_ : ndarray of shape (n_neurons,)
        The random order in which `predict` updates the neurons.
    off_value_ : int
        0 or -1, as in the stored patterns: the coding assumed for probes that hold only ones.
    n_features_in_ : int
        The number of neurons.

    Examples
    --------
    >>> memory = Hopfield().fit([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 1, 1, 0, 0]])
    >>> memory.predict([[0, 1, 1, 1, 0, 0, 0, 0]])
    array([[1, 1, 1, 1, 0, 0, 0, 0]])
    """

    rule_: str = field(init=False)
    off_value_: int = field(init=False)

    rule: str = "auto"
    _: KW_ONLY
    update: str = "async"
    self_connections: bool = False
    shuffle: bool = True
    max_iter: int = 1000
    random_state: Seed = None
    n_threads: int | None = None

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Store the rows of X, and nothing else."""
        return self._store(X, reset=True)

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Store the rows of X beside the patterns stored already."""
        return self._store(X, reset=not hasattr(self, "patterns_"))

    def predict(self, X: ArrayLike) -> Array:
        """The state in which each probe settles, with one order of updates for all of them.

        Gives a ``ConvergenceWarning`` if a probe does not reach a fixed point.
        """
        with thread_team(self.n_threads) as team:
            states, coding = self._read(X, team)
            seeds = np.zeros(len(states), np.uint64)
            _, endings = self._settle(states, False, 0, seeds, self.max_iter, None, team)
            answers = coding.decode(states, team)
        if n_unsettled := np.count_nonzero(endings != FIXED_POINT):
            n_cycles = np.count_nonzero(endings == TWO_CYCLE)
            warnings.warn(
                f"{n_unsettled} of {len(states)} probes did not reach a fixed point: {n_cycles} "
                f"ended in a cycle of two states, which update='async' avoids, and "
                f"{n_unsettled - n_cycles} used up max_iter. recall() tells which.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return answers

    def recall(
        self,
        probes: ArrayLike,
        temperature: float = 0,
        *,
        max_iter: int | None = None,
        trace: bool = False,
        random_state: Seed = None,
    ) -> Recall:
        """Run the network from each probe, with a random stream of the probe's own.

        Parameters
        ----------
        probes : array-like of shape (n_probes, n_neurons)
        temperature : float, default=0
            Above zero, a neuron with the field h turns on with the chance
            ``1 / (1 + exp(-2 h / temperature))``, and all `max_iter` sweeps are made.
        max_iter : int, optional
            The most sweeps; by default the model's.
        trace : bool, default=False
            Whether to return the state and the energy after every sweep.
        random_state : int, Generator or RandomState, optional
            For the noise, and the new order of each sweep; by default the model's.

        Returns
        -------
        Recall
        """
        max_iter = self.max_iter if max_iter is None else max_iter
        random_state = self.random_state if random_state is None else random_state
        NON_NEGATIVE.check("temperature", temperature)
        COMMON_RULES["max_iter"].check("max_iter", max_iter)
        COMMON_RULES["random_state"].check("random_state", random_state)
        path = None
        traces: tuple[Array, ...] = ()
        with thread_team(self.n_threads) as team:
            states, coding = self._read(probes, team)
            seeds = make_rng(random_state).integers(2**64, size=len(states), dtype=np.uint64)
            dynamics = (self.shuffle, temperature, seeds)
            if trace:
                if not temperature:  # a rehearsal finds the length of the trace
                    max_iter = int(
                        self._settle(states.copy(), *dynamics, max_iter, None, team)[0].max()
                    )
                n_bytes = states.size * (max_iter + 1) * (2 + coding.dtype.itemsize)
                require_memory(n_bytes, "The trace", "Use fewer probes, or lower max_iter.")
                path = np.empty((len(states), max_iter + 1, states.shape[1]), np.int8)
            sweeps, endings = self._settle(states, *dynamics, max_iter, path, team)
            if path is not None:
                energies = Memory.of(self).energies(path.reshape(-1, path.shape[2]), team)
                traces = (coding.decode(path, team), energies.reshape(len(path), -1))
            answers = coding.decode(states, team)
        return Recall(answers, sweeps, endings == FIXED_POINT, endings == TWO_CYCLE, *traces)

    def energy(self, X: ArrayLike) -> Array:
        """The energy -s'Ws/2 of each row, taken as +1 and -1."""
        with thread_team(self.n_threads) as team:
            states, _ = self._read(X, team)
            return Memory.of(self).energies(states, team)

    def overlaps(self, X: ArrayLike) -> Array:
        """s'p/n_neurons for each row s and stored pattern p: 1 if equal, -1 if reversed."""
        with thread_team(self.n_threads) as team:
            states, _ = self._read(X, team)
            return storage.dot_products(states, stored_patterns(self), team, states.shape[1])

    def classify_states(self, X: ArrayLike, tolerance: float = 0) -> Array:
        """Name each row "stored", "reversed", "mixture" or "other".

        A mixture is the majority vote of patterns, some perhaps reversed: any 3 of the 24 that the
        row overlaps most, or the first 5 or 7. `tolerance` is the fraction of wrong bits allowed.
        """
        number(0, 0.5, ends="[)").check("tolerance", tolerance)
        with thread_team(self.n_threads) as team:
            states, _ = self._read(X, team)
            allowed = int(tolerance * states.shape[1] + 1e-6)
            classify = kernels("overlaps", np.float64).classify
            return KINDS[classify(states, stored_patterns(self), allowed, team)]

    @property
    def weights_(self) -> Array:
        """The matrix W of shape (n_neurons, n_neurons), made anew on each request."""
        require_fitted(self, "patterns_")
        memory = Memory.of(self)
        dtype = float if memory.is_hebbian else memory.couplings.dtype
        weights = storage.new_couplings(self.n_features_in_, dtype)
        np.divide(memory.couplings, memory.scale, out=weights)
        np.fill_diagonal(weights, memory.diagonal.astype(dtype) / memory.scale)
        return weights

    def _store(self, X: ArrayLike, reset: bool) -> Self:
        check_parameters(self, RULES)
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            off = -1 if reset else self.off_value_
            new, coding = check_binary(self, X, team, reset=reset, off=off)
            if reset:
                self.off_value_ = coding.off
                self.order_ = make_rng(self.random_state).permutation(new.shape[1])
            patterns = new if reset else np.vstack([stored_patterns(self), new])
            dtype = np.dtype(np.float32 if coding.dtype == np.float32 else float)
            if not reset and self.rule_ != "hebb":
                dtype = Memory.of(self).couplings.dtype
            if self.rule == "storkey" and not reset and self.rule_ == "storkey":
                rule, safe = "storkey", False
                memory = storage.storkey(new, dtype, team, Memory.of(self))
            else:
                rule, memory, safe = storage.store(self.rule, patterns, dtype, team)
            self.patterns_, self.rule_ = patterns, rule
            self.couplings_, self.self_couplings_ = memory[:2]
            self.basis_ = memory.factor if rule == "projection" else None
            memory = memory._replace(self_connections=self.self_connections)
            self.stable_ = (
                np.full(len(patterns), True) if safe else memory.are_stable(patterns, team)
            )
        if not self.stable_.all():
            warnings.warn(self._instability(), UnstablePatternWarning, stacklevel=3)
        return self

    def _instability(self) -> str:
        unstable = np.flatnonzero(~self.stable_)
        rows = ", ".join(map(str, unstable[:5])) + (", ..." if len(unstable) > 5 else "")
        remedy = "rule='projection' holds more patterns, and correlated ones."
        if self.rule_ == "projection":
            remedy = "They are too many or too alike: store fewer, or set self_connections=True."
        return (
            f"{len(unstable)} of {len(self.stable_)} patterns (rows {rows}) are not stable under "
            f"rule={self.rule_!r}, so they cannot be recalled exactly; see stable_. {remedy}"
        )

    def _read(self, X: ArrayLike, team: Team) -> tuple[Array, Coding]:
        require_fitted(self, "patterns_")
        check_parameters(self, RULES)
        return check_binary(self, X, team, reset=False, off=self.off_value_)

    def _settle(
        self,
        states: Array,
        reshuffle: bool,
        temperature: float,
        seeds: Array,
        max_iter: int,
        path: Array | None,
        team: Team,
    ) -> tuple[Array, Array]:
        memory, n, order = Memory.of(self), states.shape[1], None
        if self.update == "async":
            order = np.arange(n, dtype=np.int32)
            if self.shuffle:
                order = check_shaped("order_", self.order_, (n,), np.int32)
                if order.view(np.uint32).max() >= n or np.bincount(order).max() > 1:
                    raise ValueError(f"order_ must be a permutation of the {n} neurons.")
        return memory.settle(states, order, reshuffle, temperature, seeds, max_iter, path, team)
