"""The cross-entropy of class scores that are weighted sums of four costs."""

import numpy as np

from libc.math cimport INFINITY, log

from fastnn._kernels.common.functions cimport vexp
from fastnn._kernels.primitives.vectors cimport (
    LANES, load_upto, real, real_dtype, splat, store, vec, vmax, vsum,
)


def cross_entropy(
    const real[:, :, ::1] costs, const real[::1] biases, const real[::1] shares,
    const real[::1] weights,
):
    """The sum over the rows of share log sum(exp(bias - weights' cost)), its gradient and Hessian.

    `costs` is classes x 4 x rows.
    """
    cdef Py_ssize_t c, i, j, left, row = 0, n_rows = costs.shape[2]
    cdef vec[4] cost, mean, slopes
    cdef vec[4][4] moments, bends
    cdef vec top, power, total, share
    cdef real[16] totals, tops
    cdef double value = 0
    for i in range(4):
        slopes[i] = bends[i][0] = bends[i][1] = bends[i][2] = bends[i][3] = splat(0)
    while row < n_rows:
        left, top, total = n_rows - row, splat(-INFINITY), splat(0)
        for c in range(costs.shape[0]):
            top = vmax(top, score(&costs[c, 0, row], n_rows, left, biases[c], &weights[0], cost))
        for i in range(4):
            mean[i] = moments[i][0] = moments[i][1] = moments[i][2] = moments[i][3] = splat(0)
        for c in range(costs.shape[0]):
            power = vexp(score(&costs[c, 0, row], n_rows, left, biases[c], &weights[0], cost) - top)
            total += power
            for i in range(4):
                mean[i] += power * cost[i]
                for j in range(i + 1):
                    moments[i][j] += power * cost[i] * cost[j]
        share = load_upto(&shares[row], left) / total
        for i in range(4):
            slopes[i] -= share * mean[i]
            for j in range(i + 1):
                bends[i][j] += share * (moments[i][j] - mean[i] / total * mean[j])
        store(totals, total)
        store(tops, top)
        for i in range(min(left, <Py_ssize_t>LANES)):
            value += shares[row + i] * (tops[i] + log(totals[i]))
        row += LANES

    results = np.empty((5, 4), real_dtype())
    cdef real[:, ::1] out = results
    for i in range(4):
        out[4, i] = vsum(slopes[i])
        for j in range(i + 1):
            out[i, j] = out[j, i] = vsum(bends[i][j])
    return value, results[4], results[:4]


cdef inline vec score(
    const real* costs, Py_ssize_t step, Py_ssize_t left, real bias, const real* weights, vec* cost
) noexcept:
    cdef vec total = splat(bias)
    cdef int i
    for i in range(4):
        cost[i] = load_upto(costs + i * step, left)
        total -= splat(weights[i]) * cost[i]
    return total
