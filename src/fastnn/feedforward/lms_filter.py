"""The LMS adaptive filter."""

from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from fastnn._core.constructor import constructor
from fastnn._core.epochs import DivergenceError
from fastnn._core.kernels import kernels
from fastnn._core.lazy import refuse_dask
from fastnn._core.parameters import AUTO, BOOLEAN, NON_NEGATIVE, check_parameters, integer
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import as_numbers, check_shaped, require_memory

RULES = {
    "n_taps": integer(1),
    "step_size": NON_NEGATIVE,
    "normalized": BOOLEAN,
    "leakage": NON_NEGATIVE,
    "epsilon": AUTO | NON_NEGATIVE,
}
STATE = ("taps_", "history_", "energies_", "n_samples_seen_")
QUIET = 1e-3  # of the mean energy: the least that epsilon="auto" divides by
RUNAWAY = 1e6  # the energy of the error over that of the desired signal


@constructor
class LMSFilter(BaseEstimator):
    """An FIR filter that adapts its taps, sample by sample, to turn a signal x into a signal d.

    With the window u of the last `n_taps` samples of x, newest first, and the taps w::

        y = sum(w * u)
        e = d - y
        w = (1 - step_size * leakage) * w + gain * e * conj(u)

    The gain is `step_size`, divided by the window's energy if `normalized`.

    Parameters
    ----------
    n_taps : int, default=32
    step_size : float, default=0.1
        Larger steps adapt faster, and leave more noise in the taps. A normalised step must be
        below 2; a plain one is safe below 2 over the largest energy of a window.
    normalized : bool, default=True
        Whether to divide the step by the window's energy, which makes it fit any level of signal.
    leakage : float, default=0.0
        Pulls the taps towards zero, so that those which the signal does not excite cannot drift.
    epsilon : float or "auto", default="auto"
        What keeps a normalised step small when x is quiet. A number is added to the energy. "auto"
        adds nothing, but raises an energy that is over 30 dB below its mean so far to that level.
    init : array-like of shape (n_taps,) or (n_channels, n_taps), optional
        The starting taps; zeros by default.
    n_threads : int or None, default=None
        None uses every core. Channels are filtered side by side.

    Attributes
    ----------
    taps_ : ndarray of shape (n_taps,) or (n_channels, n_taps)
        The newest sample's first, as ``scipy.signal.lfilter(taps_, 1, x)`` takes them.
    history_ : ndarray of shape (n_channels, n_taps - 1)
        The last samples of x, oldest first.
    energies_ : ndarray of shape (n_channels, 3)
        The total energy of the windows (if normalised), of d and of e.
    n_samples_seen_ : int

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> lms = LMSFilter(3)
    >>> y, e = lms.process(x, np.convolve(x, [0.5, -0.3, 0.1])[:2000])
    >>> lms.taps_.round(3)
    array([ 0.5, -0.3,  0.1])
    """

    taps_: Array = field(init=False)

    n_taps: int = 32
    step_size: float = 0.1
    _: KW_ONLY
    normalized: bool = True
    leakage: float = 0.0
    epsilon: float | str = "auto"
    init: ArrayLike | None = None
    n_threads: int | None = None

    def process(self, x: ArrayLike, d: ArrayLike, adapt: bool = True) -> tuple[Array, Array]:
        """Filter the next piece of the signal. If this raises, the filter is as it was before.

        Parameters
        ----------
        x : array-like of shape (n_samples,) or (n_samples, n_channels)
            The input: real or complex, or integers such as 16-bit audio. Each channel has taps of
            its own. A single x may serve all the channels of d.
        d : array-like of shape (n_samples,) or (n_samples, n_channels)
            The desired output.
        adapt : bool, default=True
            False holds the taps still.

        Returns
        -------
        y, e : ndarray, shaped like d
            The output and the error, in the units of d; in single precision if x and d both are.

        Raises
        ------
        DivergenceError
            If `step_size` is too large for the signal. The message gives one that is stable.
        """
        self._check_parameters(adapt)
        refuse_dask(self, x)
        x, d = _numbers("x", x), _numbers("d", d)
        if x.shape not in (d.shape, d.shape[:1], (len(d), 1)):
            raise ValueError(
                f"x has the shape {x.shape} and d {d.shape}. They must have the same, with time "
                "along the first axis, or x must be a single channel of the same length."
            )
        started = hasattr(self, "taps_")
        name, start = ("taps_", self.taps_) if started else ("init", self.init)
        if not isinstance(start, np.ndarray | None):
            as_numbers(name, start, complex)  # names a ragged list
        dtype = _precision(x, d, start)
        with thread_team(self.n_threads) as team:
            inputs, desired = _channels("x", x, dtype, team), _channels("d", d, dtype, team)
            inputs = (
                inputs if len(inputs) == len(desired) else np.broadcast_to(inputs, desired.shape)
            )
            taps, history, before, n_seen = self._state(name, start, len(desired), dtype)
            energies, step, auto = before.copy(), self.step_size * adapt, self.epsilon == "auto"
            if not len(d):
                y, e = desired.copy(), desired.copy()
            else:
                y, e = kernels("filters", taps.real.dtype).adapt(
                    *(inputs, desired, taps, history, energies, n_seen),
                    *(step, 1 - step * self.leakage, self.normalized),
                    *((0, QUIET) if auto else (self.epsilon, 0)),
                    team,
                )
        finite = bool(np.isfinite(taps).all() and np.isfinite(energies).all())
        if not finite or (energies[:, 2] - before[:, 2] > RUNAWAY * energies[:, 1]).any():
            self._diagnose(np.hstack([history, inputs]), step, finite)

        n_kept = self.n_taps - 1
        recent = np.concatenate([history, inputs[:, max(len(d) - n_kept, 0) :]], axis=1)
        self.taps_ = taps if d.ndim == 2 else taps[0]
        self.history_ = recent[:, recent.shape[1] - n_kept :]
        self.energies_, self.n_samples_seen_ = energies, n_seen + len(d)
        return (y.T, e.T) if d.ndim == 2 else (y[0], e[0])

    def reset(self) -> Self:
        """Forget the signal so far, and go back to the starting taps."""
        for name in STATE:
            self.__dict__.pop(name, None)
        return self

    def _check_parameters(self, adapt: bool) -> None:
        check_parameters(self, RULES)
        BOOLEAN.check("adapt", adapt)
        if self.step_size * self.leakage >= 1:
            raise ValueError(
                "step_size * leakage, the part of the taps lost per step, must be < 1."
            )
        if self.normalized and self.step_size * (1 + self.leakage) >= 2:
            raise DivergenceError(
                f"A normalised filter is stable only with a step_size below "
                f"{2 / (1 + self.leakage):.3g}; got {self.step_size}."
            )

    def _state(
        self, name: str, start: Any, n_channels: int, dtype: np.dtype
    ) -> tuple[Array, Array, Array, int]:
        """A copy of the taps, the history, the energies and the count of samples."""
        shape = (n_channels, self.n_taps)
        if name == "taps_":
            if len(self.energies_) != n_channels:
                raise ValueError(
                    f"The signal has {n_channels} channels, but the filter's energies_ are those "
                    f"of {len(self.energies_)}. Call reset() to start on another signal."
                )
            return (
                check_shaped(name, np.atleast_2d(start), shape, dtype, copy=True),
                check_shaped("history_", self.history_, (n_channels, self.n_taps - 1), dtype),
                check_shaped("energies_", self.energies_, (n_channels, 3), float),
                self.n_samples_seen_,
            )
        require_memory(int(self.n_taps) * (128 + 48 * n_channels), "The filter", "Lower n_taps.")
        taps = np.zeros(shape, dtype)
        if start is not None:
            taps[:] = check_shaped(name, start, shape if np.ndim(start) == 2 else shape[1:], dtype)
        return taps, np.zeros_like(taps[:, 1:]), np.zeros((n_channels, 3)), 0

    def _diagnose(self, signal: Array, step: float, finite: bool) -> None:
        """Raise, unless a large error is only that of stable taps which do not fit the signal."""
        with np.errstate(over="ignore"):
            windows = sliding_window_view(np.square(abs(signal), dtype=float), self.n_taps, axis=1)
            stable = 2 / (windows.sum(axis=2).max() + self.leakage or np.finfo(float).tiny)
        if not self.normalized and step > stable:
            raise DivergenceError(
                f"The filter diverged with step_size={step}. On this signal it is stable with a "
                f"step_size below {stable:.3g}, or with normalized=True."
            )
        if not finite:
            raise ValueError("The signals are too large: their squares overflow. Rescale them.")


def _numbers(name: str, signal: ArrayLike) -> Array:
    array = np.asarray(signal)
    if array.dtype.kind not in "biufc":
        found = "is sparse" if sparse.issparse(signal) else f"holds {array.dtype}"
        raise TypeError(f"{name} must be a dense array of numbers, but {found}.")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(
            f"{name} must have the shape (n_samples,) or (n_samples, n_channels): {array.shape}."
        )
    return array


def _precision(x: Array, d: Array, taps: Any) -> np.dtype:
    single = x.dtype.char in "fF" and d.dtype.char in "fF"
    if "c" in (x.dtype.kind, d.dtype.kind) or np.iscomplexobj(taps):
        return np.dtype(np.complex64 if single else complex)
    return np.dtype(np.float32 if single else float)


def _channels(name: str, signal: Array, dtype: np.dtype, team: Team) -> Array:
    """One row per channel, which is a view if the signal has that type already."""
    rows = signal.T if signal.ndim == 2 else signal[None]
    rows = rows.astype(dtype, copy=not (rows.flags.forc and rows.flags.aligned))
    if rows.size and signal.dtype.kind in "fc":
        values = rows.ravel("K").view(rows.real.dtype)[None]
        if not kernels("columns", values.dtype).all_finite(values, False, team):
            raise ValueError(f"{name} contains NaN or infinity.")
    return rows
