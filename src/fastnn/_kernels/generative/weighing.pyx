"""Class scores that are weighted sums of four costs: their probabilities, and cross-entropy."""

import numpy as np

from libc.math cimport INFINITY, log

from fastnn._kernels.common.functions cimport vexp
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, load_upto, real, real_dtype, splat, store, store_upto, vec, vmax, vsum,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    BLOCK = 256


cdef struct Softmax:
    const double* scores
    real* out
    Py_ssize_t n_rows, n_classes


def probabilities(const double[:, ::1] scores, Team team not None):
    result = np.empty((scores.shape[0], scores.shape[1]), real_dtype())
    cdef real[:, ::1] out = result
    cdef Softmax job = Softmax(&scores[0, 0], &out[0, 0], scores.shape[0], scores.shape[1])
    with nogil:
        team.run(
            softmax_block, &job, ceil_div(job.n_rows, BLOCK), 80.0 * job.n_rows * job.n_classes,
            BLOCK * job.n_classes * sizeof(real),
        )
    return result


cdef void softmax_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Softmax job = (<Softmax*>argument)[0]
    cdef Py_ssize_t i, j, n = job.n_classes
    cdef Py_ssize_t rows = min(<Py_ssize_t>BLOCK, job.n_rows - chunk * BLOCK)
    cdef const double* scores = job.scores + chunk * BLOCK * n
    cdef real* out = job.out + chunk * BLOCK * n
    cdef real* powers = <real*>worker.scratch
    cdef double top, total
    for i in range(rows):
        top = scores[i * n]
        for j in range(i * n, (i + 1) * n):
            top = max(top, scores[j])
        for j in range(i * n, (i + 1) * n):
            powers[j] = scores[j] - top
    for i in range(ceil_div(rows * n, LANES)):
        j = i * LANES
        store_upto(powers + j, vexp(load_upto(powers + j, rows * n - j)), rows * n - j)
    for i in range(rows):
        total = 0
        for j in range(i * n, (i + 1) * n):
            total += powers[j]
        for j in range(i * n, (i + 1) * n):
            out[j] = powers[j] * (1 / total)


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
