"""Learning by association: Hebb's rule, the instar and the outstar."""

import warnings
from dataclasses import KW_ONLY, field
from inspect import cleandoc
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastnn._core.constructor import constructor
from fastnn._core.epochs import DivergenceError
from fastnn._core.kernels import kernels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.linear_maps import affine, layer_outputs, require_room_for_weights
from fastnn._core.parameters import BOOLEAN, POSITIVE, Rule, check_parameters, number, one_of
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import (
    as_numbers,
    check_finite_samples,
    check_samples,
    check_shaped,
    require_fitted,
    require_memory,
)

LEARNING_RULES = ("hebb", "instar", "outstar")
ACTIVATIONS = ("hardlim", "hardlims", "satlins", "identity")
FRACTION = number(0, 1, ends="(]")

SHARED_DOC = """
    fixed_weights : array-like of shape (n_units, n_unconditioned), optional
        W0. By default each unconditioned input drives one unit, with the weight 1.
    init : array-like of shape (n_units, n_features), optional
        The starting weights; zeros by default.
    keep_history : bool, default=False
        Whether to keep the weights after every step.
    n_threads : int or None, default=None
        None uses every core.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_features)
        W, the learned weights of the conditioned inputs.
    weight_history_ : ndarray of shape (n_steps, n_units, n_features) or None
        W after each row, if `keep_history`.
    n_features_in_ : int
    """


@lazy_on_dask
@constructor
class _Associator(BaseEstimator):
    """A layer a = f(W0 p0 + W p + b), of which only W learns."""

    learning_rate: float = 1.0
    _: KW_ONLY
    activation: str = "hardlim"
    bias: ArrayLike = -0.5
    fixed_weights: ArrayLike | None = None
    init: ArrayLike | None = None
    keep_history: bool = False
    n_threads: int | None = None

    weights_: Array = field(init=False)
    weight_history_: Array | None = field(init=False)
    _rule: ClassVar[str]
    _parameter_rules: ClassVar[dict[str, Rule]] = {"learning_rate": FRACTION}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_rule" in vars(cls) and cls.__doc__:
            cls.__doc__ = f"{cleandoc(cls.__doc__)}\n{cleandoc(SHARED_DOC)}"

    def fit(self, X: ArrayLike, y: None = None, *, unconditioned: ArrayLike | None = None) -> Self:
        """Learn in one pass over the rows, in their order, from the starting weights.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_features)
            The conditioned stimuli p.
        y : ignored
        unconditioned : array-like of shape (n_steps, n_unconditioned) or (n_steps,), optional
            The unconditioned stimuli p0; none by default.
        """
        self._learn(X, unconditioned, reset=True)
        if unconditioned is None and not self.weights_.any():
            warnings.warn(
                f"{type(self).__name__} learned nothing, because no unit was ever active. Give the "
                "stimulus that makes them fire as fit(X, unconditioned=...).",
                stacklevel=2,
            )
        return self

    def partial_fit(
        self, X: ArrayLike, y: None = None, *, unconditioned: ArrayLike | None = None
    ) -> Self:
        """Like `fit`, but from the weights learned so far."""
        self._learn(X, unconditioned, reset=not hasattr(self, "weights_"))
        return self

    def predict(self, X: ArrayLike, unconditioned: ArrayLike | None = None) -> Array:
        """The outputs a, of shape (n_samples, n_units). Nothing is learned."""
        require_fitted(self, "weights_")
        self._check_parameters()
        with thread_team(self.n_threads) as team:
            P = check_samples(self, X, team, reset=False, scan=False)
            W = check_shaped("weights_", self.weights_, (None, P.shape[1]), P.dtype)
            stimuli, fixed, bias = self._fixed_part(P, unconditioned, len(W), team)
            net = layer_outputs(self, P, W, bias, team)
            if stimuli is not None and fixed is not None:
                stimuli = affine(stimuli, fixed, 0 * bias, team)
            activate = kernels("associators", P.dtype).activate
            activate(net, stimuli, ACTIVATIONS.index(self.activation), team)
        return net

    def _learn(self, X: ArrayLike, unconditioned: ArrayLike | None, reset: bool) -> None:
        self._check_parameters()
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            P = check_samples(self, X, team, reset=reset, scan=False)
            name, start = ("init", self.init) if reset else ("weights_", self.weights_)
            W = None
            if start is not None:
                W = check_shaped(name, start, (None, P.shape[1]), P.dtype, copy=True)
            n_units = None if W is None else len(W)
            stimuli, fixed, bias = self._fixed_part(P, unconditioned, n_units, team)
            if W is None:
                require_room_for_weights(len(bias), P.shape[1])
                W = np.zeros((len(bias), P.shape[1]), P.dtype)
            earlier, history = None if reset else self.weight_history_, None
            if self.keep_history:
                require_memory(len(P) * W.nbytes, "The history", "Set keep_history=False.")
                history = np.empty((len(P), *W.shape), P.dtype)
            kernels("associators", P.dtype).associate(
                *(P, stimuli, fixed, bias, W),
                LEARNING_RULES.index(self._rule),
                ACTIVATIONS.index(self.activation),
                *(self.learning_rate, getattr(self, "decay", 0), history, team),
            )
            if not np.isfinite(W).all():
                check_finite_samples(self, P)
                raise DivergenceError(
                    "The weights grew without bound. Lower learning_rate, or scale the inputs to "
                    "lie between 0 and 1."
                )
            if history is not None and earlier is not None:
                history = np.concatenate([earlier, history])
            self.weights_, self.weight_history_ = W, history

    def _check_parameters(self) -> None:
        shared = {"activation": one_of(*ACTIVATIONS), "keep_history": BOOLEAN}
        check_parameters(self, shared | self._parameter_rules)

    def _fixed_part(
        self, P: Array, unconditioned: ArrayLike | None, n_units: int | None, team: Team
    ) -> tuple[Array | None, Array | None, Array]:
        """p0, W0 and b. The first of them to have a size sets `n_units`, if that is open."""
        stimuli, fixed, n_stimuli = None, None, n_units
        if self.fixed_weights is not None:
            fixed = np.atleast_2d(as_numbers("fixed_weights", self.fixed_weights, P.dtype))
            fixed = check_shaped("fixed_weights", fixed, (n_units, None), P.dtype)
            n_units, n_stimuli = fixed.shape
        if unconditioned is not None:
            stimuli = as_numbers("unconditioned", unconditioned, P.dtype)
            stimuli = stimuli[:, None] if stimuli.ndim == 1 else stimuli
            stimuli = check_shaped(
                "unconditioned", stimuli, (len(P), n_stimuli), P.dtype, team=team
            )
            n_units = n_units or stimuli.shape[1]
        bias = as_numbers("bias", self.bias, P.dtype)
        bias = bias if bias.ndim else np.full(n_units or 1, bias)
        return stimuli, fixed, check_shaped("bias", bias, (n_units,), P.dtype)


@constructor
class HebbAssociator(_Associator):
    """Unsupervised Hebbian learning: W <- (1 - decay) W + learning_rate a p'.

    The outputs are a = f(W0 p0 + W p + b). A conditioned stimulus p that comes together with the
    unconditioned stimulus p0 learns to cause the same response.

    Parameters
    ----------
    learning_rate : float, default=1.0
    decay : float, default=0.0
        The fraction of each weight that is lost per step. With signals of 0 and 1, it limits the
        weights to ``learning_rate / decay``; without it they only grow.
    activation : {"hardlim", "hardlims", "satlins", "identity"}, default="hardlim"
        f: a step from 0 to 1 or from -1 to 1, which is 1 at zero; clipping to [-1, 1]; or none.
    bias : float or array-like of shape (n_units,), default=-0.5
    """

    _: KW_ONLY
    decay: float = 0.0

    _rule = "hebb"
    _parameter_rules: ClassVar = {"learning_rate": POSITIVE, "decay": number(0, 1)}


@constructor
class Instar(_Associator):
    """Units that learn to recognise a pattern: w_i <- w_i + learning_rate a_i (p - w_i).

    The outputs are a = f(W0 p0 + W p + b). The row of W of an active unit moves towards the input.

    Parameters
    ----------
    learning_rate : float, default=1.0
        The fraction of the way that it moves, up to 1.
    activation : {"hardlim", "hardlims", "satlins", "identity"}, default="hardlim"
        f: a step from 0 to 1 or from -1 to 1, which is 1 at zero; clipping to [-1, 1]; or none.
    bias : float or array-like of shape (n_units,), default=-0.5
        A unit fires when w'p >= -bias, so a lower bias asks for a closer match.
    """

    _rule = "instar"


@constructor
class Outstar(_Associator):
    """Inputs that learn to recall a pattern: w_j <- w_j + learning_rate (a - w_j) p_j.

    The outputs are a = f(W0 p0 + W p + b). The column of W of an active input moves towards them.

    Parameters
    ----------
    learning_rate : float, default=1.0
        The fraction of the way that it moves when the input is 1, up to 1.
    activation : {"satlins", "hardlim", "hardlims", "identity"}, default="satlins"
        f: clipping to [-1, 1]; a step from 0 to 1 or from -1 to 1, which is 1 at zero; or none.
    bias : float or array-like of shape (n_units,), default=0.0
    """

    _: KW_ONLY
    activation: str = "satlins"
    bias: ArrayLike = 0.0

    _rule = "outstar"
