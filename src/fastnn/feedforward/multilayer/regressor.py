"""A multilayer network for numbers."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastnn._core.constructor import constructor
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_targets
from fastnn.feedforward.multilayer.base import BaseMLP
from fastnn.feedforward.multilayer.units import Scaling


@lazy_on_dask
@constructor
class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):
    """A multilayer network that predicts one number or several.

    It minimises the weighted sum of the rows' losses plus `alpha` times the sum of the squared
    weights, biases left out, on standardised inputs and targets.

    Parameters
    ----------
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        "auto" is one layer: up to 24 units for a small table, 10 for a solver named "lm", "bayes"
        or "newton", and otherwise 100; or the layers of a given `init`.
    activation : str, sequence of str or "auto", default="auto"
        "identity", "logistic", "tanh" or "relu", for all hidden layers or for each. "auto" is
        "relu" for "sgd" and "adam" on layers of 32 units or more, and otherwise "tanh".
    output_activation : str, default="auto"
        One of the same names. "auto" is "identity", or "logistic" under cross-entropy. Targets for
        "logistic" and "tanh" are not standardised.
    loss : {"squared_error", "cross_entropy"}, default="squared_error"
        Summed over the outputs, with no factor 1/2. Cross-entropy needs targets in [0, 1].
    solver : str, default="auto"
        On batches: "sgd" (steepest descent, with or without momentum) and "adam". On all rows at
        once: "vlbp" (variable learning rate), "rprop", "cg" (conjugate gradient), "scg" (scaled
        conjugate gradient) and "lbfgs"; and, for up to 4,000 weights, "newton", "lm"
        (Levenberg-Marquardt) and "bayes" (the same with Bayesian regularisation). "auto" is
        "bayes" for up to 400 weights and 5,000 rows ("lm" if `alpha` is given), and else "adam".
        Giving `batch_size` or `learning_rate` makes it "adam", and giving `momentum` "sgd".
    alpha : float or "auto", default="auto"
        The L2 penalty. "auto" is 0 with a named solver, and set by the table's size and noise with
        ``solver="auto"``. "bayes" estimates it, from this start, and penalises the biases too.
    max_iter : int, default=1000
        The most epochs in one call of `fit`.
    tol : float, default=1e-4
        Training has converged when `n_iter_no_change` epochs have not lowered the objective by
        this fraction (for "bayes", raised the evidence). With 0 it goes on for as long as the
        solver can move.
    n_iter_no_change : int or "auto", default="auto"
        The patience, for `tol` and for early stopping. "auto" is 10, or 50 for the solvers that
        have a `learning_rate` if an epoch has fewer than five full batches.
    target_loss : float, optional
        Stop when the training loss is this low.
    batch_size : int, None or "auto", default="auto"
        Rows per update, for "sgd" and "adam": 1 is stochastic training, and None is all rows.
        "auto" is 32 for "sgd"; for "adam" it is 1/32 of the rows, between 16 and 256.
    shuffle : bool, default=True
        Whether each epoch makes its batches in a new random order.
    learning_rate : float or "auto", default="auto"
        "auto" is 0.01 for "sgd" and at the start of "vlbp", 0.07 for the first steps of "rprop",
        and 0.003 for "adam", which goes on at a tenth of that when it first converges.
    momentum : float or "auto", default="auto"
        gamma in ``move = gamma * move - (1 - gamma) * learning_rate * gradient``. "auto" is 0 for
        "sgd" and 0.8 for "vlbp".
    beta_1, beta_2 : float, default=0.9, 0.999
        The decay of Adam's two running means.
    rate_increase, rate_decrease, max_error_increase : float, default=1.05, 0.7, 0.04
        "vlbp" multiplies its rate by the first after a step that lowers the objective. A step that
        raises it by more than the fraction `max_error_increase` is discarded, and the rate
        multiplied by the second.
    cg_beta : {"polak_ribiere", "fletcher_reeves", "hestenes_stiefel"}, default="polak_ribiere"
    line_search : {"armijo", "golden"}, default="armijo"
        For "cg": backtracking from a parabola's minimum, or golden section.
    damping, damping_factor : float, default=0.01, 10
        The first mu in ``(J'J + mu I) move = -J'e``, for "lm", "bayes" and "newton", and what it is
        divided by after a success and multiplied by after a failure.
    standardize : bool or "auto", default=True
        Give each input and target a mean of 0 and a variance of 1. With "auto", inputs that share a
        range, as pixels do, share one scale. Either way `coefs_` are in the units of the data.
    init : {"auto", "uniform", "nguyen_widrow"} or (coefs, intercepts), default="auto"
        "uniform" is within 1 / sqrt(fan-in). "auto" is "nguyen_widrow" for "lm", "bayes" and
        "newton", and otherwise "uniform". On a small table with more features than rows, an
        automatic "adam" with "auto" spends its first epochs on the rows' principal components.
    n_init : int, default=1
        Random starts. The one with the lowest validation loss is kept or, without validation, the
        one with the lowest objective (for "bayes", the highest evidence).
    input_noise : float, default=0
        The standard deviation of the noise that each epoch adds afresh to the standardised inputs.
    augment : callable, optional
        ``augment(X, rng)`` returns altered copies of the training rows, to train on beside them;
        see `fastnn.augment`. "sgd" and "adam" call it every epoch, and the other solvers once.
    early_stopping : bool or "auto", default="auto"
        Hold rows out, stop when their loss no longer falls, and keep the weights where it was
        lowest. "auto" does so if ``solver="auto"`` chooses "adam", `tol` is not 0, and there are
        1,000 rows or more.
    validation_fraction : float, default=0.1
        The share of the rows to hold out.
    warm_start : bool, default=False
        Whether `fit` carries on from the last call, with its optimiser, scaling and random state.
    random_state : int or numpy.random.Generator, optional
    n_threads : int, optional
        By default every core that the process may use. The results do not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    callback : callable, optional
        ``callback(estimator, epoch)`` is called after each epoch, and stops training with True.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (n_in, n_out), and biases, in the units of the data.
    activations_ : list of str
        Each layer's activation, the output's last.
    solver_, alpha_ : str, float
        The solver and the penalty that were used.
    n_effective_weights_ : float or None
        For "bayes", how many of the weights the data determine.
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss in each epoch, without the penalty, in the units of the targets. Several
        standardised targets count alike, each as if it had their mean variance.
    n_iter_ : int
    best_iter_ : int or None
        The epoch whose weights were kept: that of the lowest validation loss or, for "bayes" with a
        `tol`, of the highest evidence.
    stop_reason_ : str
        "converged", "early_stopping", "target_loss", "max_iter", "callback" or "interrupted".
    n_features_in_, n_outputs_ : int
    input_scaling_, target_scaling_ : ndarray of shape (2, n_columns) or None
        What standardising subtracts, and what it then multiplies by.
    state_, rng_
        What training needs in order to resume.

    Examples
    --------
    >>> X = [[x / 10] for x in range(-20, 21)]
    >>> model = MLPRegressor(5, solver="lm", random_state=0).fit(X, [x * x for (x,) in X])
    >>> model.predict([[1.25]]).round(2)
    array([1.56])
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on these rows, carrying the optimiser and the random state on.

        The first call fixes the scaling. No rows are held out for validation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit((X, y, sample_weight), None, streaming=True)

    def predict(self, X: ArrayLike) -> Array:
        """The network's outputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_outputs) if there are several
        """
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _read_targets(self, y: Any, X: Array, reset: bool) -> Array:
        targets = check_targets(self, y, len(X), X.dtype).reshape(len(X), -1)
        if reset:
            self.n_outputs_ = targets.shape[1]
        elif targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {targets.shape[1]} columns, but the network has {self.n_outputs_} outputs."
            )
        if self.loss == "cross_entropy" and not 0 <= targets.min() <= targets.max() <= 1:
            raise ValueError("loss='cross_entropy' needs targets between 0 and 1.")
        return targets

    def _automatic_output(self) -> str:
        return "logistic" if self.loss == "cross_entropy" else "identity"

    def _scale_targets(self, targets: Array, weights: Array | None, team: Team) -> Scaling | None:
        """Only a scaling that can be folded into the last layer: none for a bounded output."""
        output = self._output_activation()
        if output not in ("identity", "relu"):
            return None
        shift, factor = Scaling.of(describe_columns(targets, team, weights), True, targets.dtype)
        return Scaling(shift * (output == "identity"), factor)
