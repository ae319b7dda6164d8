"""Learning vector quantisation, one row at a time."""

from typing import Any

import numpy as np
from scipy.special import expit

from fastnn._core.types import Array
from fastnn.reference.spaces import enter

LVQ1, LVQ2, LVQ21, LVQ3, OLVQ1, GLVQ, GMLVQ = range(7)


def online_steps(
    X: Array,
    space: Any,
    classes: Array,
    order: Array,
    rates: Array,
    rule: Any,
    prototypes: Array,
    labels: Array,
    unit_rates: Array,
    miss_rate: float,
    omega: Any,
    team: object,
) -> tuple[Array, float]:
    kind, window_ratio, epsilon, steepness, rate_cap, relevance_rate, miss_weight = rule
    losses = np.empty(len(order), X.dtype)
    for step, x in enumerate(enter(X[order], space)):
        rate, right, toward = rates[step], labels == classes[order[step]], x - prototypes
        images = toward @ omega.T if kind == GMLVQ else toward
        d = (images**2).sum(axis=1)
        ranking = np.argsort(d, kind="stable")
        winner, two = ranking[0], ranking[:2]
        rights, wrongs = ranking[right[ranking]], ranking[~right[ranking]]
        losses[step], pulls = not right[winner], np.zeros_like(d)
        share = 1 if right[winner] or 3 * miss_rate <= 1 else (1 - miss_rate) / (2 * miss_rate)
        miss_rate += (kind < GLVQ) * (losses[step] - miss_rate) * miss_weight

        if kind in (LVQ1, OLVQ1):
            pulls[winner], own = rate * share, unit_rates[winner]
            if kind == OLVQ1:
                pulls[winner] *= own
                own /= 1 + own if right[winner] else 1 - share * own
                unit_rates[winner] = min(own, rate_cap)
        elif kind == LVQ2:
            pulls[winner] = pulls[rights[:1]] = rate
        elif kind in (LVQ21, LVQ3) and len(two) == 2:
            if right[two].sum() == 1 and d[winner] > window_ratio**2 * d[two[1]]:
                pulls[two] = rate
            elif right[two].all() and kind == LVQ3:
                pulls[two] = epsilon * rate
        elif kind in (GLVQ, GMLVQ) and len(rights) and len(wrongs):
            pair = [rights[0], wrongs[0]]
            total = d[pair].sum() or 1
            losses[step] = f = expit(steepness * (d[pair[0]] - d[pair[1]]) / total)
            pulls[pair] = rate * 4 * f * (1 - f) * d[pair[::-1]] / total
            if kind == GMLVQ:
                slopes = images[pair] @ omega
                lengths = (slopes**2).sum(axis=1) / ((slopes @ omega.T) ** 2).sum(axis=1).clip(
                    1e-37
                )
                gradient = (images[pair].T * pulls[pair] * [1, -1]) @ toward[pair] / total
                omega -= relevance_rate * gradient
                toward[pair] = lengths[:, None] * slopes
            pulls[pair[1]] = pulls[pair].min()
        prototypes += np.where(right, pulls, -pulls)[:, None] * toward
    return losses, float(miss_rate)
