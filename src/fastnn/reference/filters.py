"""The LMS adaptive filter."""

import numpy as np

from fastnn._core.types import Array


def adapt(
    x: Array,
    d: Array,
    taps: Array,
    history: Array,
    energies: Array,
    n_seen: int,
    step_size: float,
    keep: float,
    normalized: bool,
    epsilon: float,
    floor: float,
    team: object,
) -> tuple[Array, Array]:
    y = np.empty_like(d)
    for channel, (w, signal) in enumerate(zip(taps, np.hstack([history, x]), strict=True)):
        for t in range(d.shape[1]):
            window, gain = signal[t : t + len(w)][::-1], step_size
            if normalized:
                energy = np.vdot(window, window).real
                energies[channel, 0] += energy
                least = floor * energies[channel, 0] / (n_seen + t + 1)
                gain = step_size / (epsilon + max(energy, least)) if energy else 0
            y[channel, t] = w @ window
            w[:] = keep * w + gain * (d[channel, t] - y[channel, t]) * window.conj()
    energies[:, 1:] += (abs(np.stack([d, d - y])) ** 2).sum(axis=2).T
    return y, d - y
