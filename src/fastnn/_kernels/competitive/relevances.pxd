"""GMLVQ (Schneider, Biehl and Hammer, 2009): GLVQ under a learnt distance |omega (x - w)|."""

from fastnn._kernels.common.products cimport matrix, multiply
from fastnn._kernels.competitive.distances cimport copy_row
from fastnn._kernels.competitive.subclasses cimport Margin, Training, find_margin
from fastnn._kernels.primitives.vectors cimport add_scaled, dot, real
from fastnn._kernels.team cimport Worker, interrupted


cdef struct Side:
    # The right or the wrong prototype w in a step of GMLVQ.
    real* toward  # x - w
    real* image  # omega (x - w)
    real* slope  # omega' image, along which the distance falls fastest
    real* shift  # omega slope


cdef inline void train_relevances(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """The prototypes' images under omega are kept up to date through its steps."""
    cdef Training* t = <Training*>job
    cdef Py_ssize_t step, i, n = t.rows.width
    cdef real* x = <real*>worker.scratch
    cdef Side right = Side(x + n, x + 2 * n, x + 3 * n, x + 4 * n)
    cdef Side wrong = Side(x + 5 * n, x + 6 * n, x + 7 * n, x + 8 * n)
    cdef real* images = x + 9 * n
    cdef real* row
    cdef Margin m
    cdef real scale, a, b
    for i in range(t.n_units):
        if interrupted(worker):
            return
        project(images + i * n, t.omega, t.prototypes + i * n, n)
    t.x, t.compared, t.first = t.row, images, t.n_steps
    for step in range(t.n_steps):
        if step * n % 1024 < n and interrupted(worker):
            return
        copy_row(&t.rows, t.order[step], x)
        project(t.row, t.omega, x, n)
        t.label = t.classes[t.order[step]]
        m = find_margin(t, t.rates[step])
        t.losses[step] = m.loss
        if not m.right_rate + m.wrong_rate:
            continue
        find_slope(t, right, x, m.right.unit)
        find_slope(t, wrong, x, m.wrong.unit)
        scale = t.rule.relevance_rate / (m.right.square + m.wrong.square)
        a, b = -scale * m.right_rate, scale * m.wrong_rate
        for i in range(n):
            row = t.omega + i * n
            right.shift[i], wrong.shift[i] = dot(row, right.slope, n), dot(row, wrong.slope, n)
            add_two(row, a * right.image[i], right.toward, b * wrong.image[i], wrong.toward, n)
        descend(t, right, m.right.unit, m.right_rate)
        descend(t, wrong, m.wrong.unit, -m.wrong_rate)
        for i in range(t.n_units):
            row = t.prototypes + i * n
            add_two(
                images + i * n, a * dot(right.toward, row, n), right.image,
                b * dot(wrong.toward, row, n), wrong.image, n,
            )


cdef inline void project(real* out, const real* omega, const real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = dot(omega + i * n, x, n)


cdef inline void find_slope(Training* t, Side side, const real* x, Py_ssize_t unit) noexcept nogil:
    cdef Py_ssize_t n = t.rows.width
    add_scaled(side.toward, x, -1, t.prototypes + unit * n, n)
    add_scaled(side.image, t.x, -1, t.compared + unit * n, n)
    multiply(matrix(side.slope, 1, n), matrix(side.image, 1, n), matrix(t.omega, n, n), NULL)


cdef inline void descend(Training* t, Side side, Py_ssize_t unit, real rate) noexcept nogil:
    """Move a prototype and its image: a rate of 1 goes to the nearest point along the slope."""
    cdef Py_ssize_t n = t.rows.width
    cdef real* image = <real*>t.compared + unit * n
    cdef real curvature = dot(side.shift, side.shift, n)
    rate *= dot(side.slope, side.slope, n) / curvature if curvature else 0
    add_scaled(t.prototypes + unit * n, t.prototypes + unit * n, rate, side.slope, n)
    add_scaled(image, image, rate, side.shift, n)


cdef inline void add_two(
    real* out, real a, const real* x, real b, const real* y, Py_ssize_t n
) noexcept nogil:
    """out += a x + b y"""
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += a * x[j] + b * y[j]
