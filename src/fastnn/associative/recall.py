"""How recall in a Hopfield network can end."""

from typing import NamedTuple

from fastnn._core.types import Array

FIXED_POINT, TWO_CYCLE = 1, 2


class Recall(NamedTuple):
    """What `Hopfield.recall` returns; each array has a row per probe.

    Attributes
    ----------
    states : ndarray of shape (n_probes, n_neurons)
        The last states, in the coding of the probes.
    n_sweeps : ndarray of int
        Updates of all neurons that were made: 0 for a probe that is stable already.
    converged : ndarray of bool
        Whether the state is a fixed point. Always False above zero temperature.
    cycled : ndarray of bool
        Whether synchronous updates ended in a cycle of two states.
    state_trace : ndarray of shape (n_probes, n_sweeps.max() + 1, n_neurons) or None
        The probe, and the state after each sweep.
    energy_trace : ndarray of shape (n_probes, n_sweeps.max() + 1) or None
        The energies of those states.
    """

    states: Array
    n_sweeps: Array
    converged: Array
    cycled: Array
    state_trace: Array | None = None
    energy_trace: Array | None = None
