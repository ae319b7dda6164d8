"""A multilayer network's loss, its gradient, and epochs of descent.

The objective is the examples' mean loss plus `decay` times the sum of the squared weights, biases
left out. An epoch's `pace` is None, or four float64 for the kernel's own use: see pace.pxd.
"""

from libc.stdlib cimport free

from fastnn._kernels.common.adam cimport adam_at
from fastnn._kernels.common.buffers cimport allocate, data_of
from fastnn._kernels.common.stack cimport Stack, layer_size, transpose_weights
from fastnn._kernels.feedforward.batches cimport (
    ADAM, GRADIENT, LOSS_ONLY, MOMENTUM, Batch, Rule, plan_batch, run_batch, step_cost,
)
from fastnn._kernels.feedforward.examples cimport read_examples, read_stack
from fastnn._kernels.feedforward.front cimport front_size
from fastnn._kernels.feedforward.pace cimport Pace, begin_step, end_step
from fastnn._kernels.feedforward.stochastic cimport Stochastic, plan_runs, run_stochastic
from fastnn._kernels.primitives.vectors cimport dot, real
from fastnn._kernels.team cimport Team

cdef enum:
    ROWS_WORTH_A_TRANSPOSITION = 6


def loss_and_gradient(layout, weights, examples, double decay, gradient, Team team not None):
    """The mean loss and the penalty. Fills the objective's `gradient`, unless that is None."""
    cdef Batch batch
    prepare(&batch, layout, weights, examples, LOSS_ONLY if gradient is None else GRADIENT, decay)
    batch.memory = <real*>data_of(gradient)
    return run_epoch(&batch, batch.examples.n_rows, 0, 0, 0, NULL, team)


def momentum_epoch(
    layout, weights, examples, double decay, Py_ssize_t batch_size, double rate, double momentum,
    move, pace, Team team not None,
):
    """For each batch: move = momentum move - (1 - momentum) rate gradient; weights += move.

    Returns the mean of the losses that the rows met, and the penalty at the end.
    Without momentum, `move` is left as it is.
    """
    cdef Batch batch
    cdef Stochastic job
    cdef Pace* timings = <Pace*>data_of(pace)
    prepare(&batch, layout, weights, examples, MOMENTUM, decay)
    batch.memory, batch.rate, batch.momentum = <real*>data_of(move), rate, momentum
    if batch_size > 1 or momentum:
        return run_epoch(&batch, batch_size, 0, 0, 0, timings, team)
    cdef real* memory = allocate(plan_runs(&job, &batch.stack, &batch.examples, rate, decay))
    try:
        with nogil:
            run_stochastic(&job, memory, timings, team)
    finally:
        free(memory)
    return job.loss / batch.examples.n_rows, penalty(&batch)


def adam_epoch(
    layout, weights, examples, double decay, Py_ssize_t batch_size, double rate, double beta1,
    double beta2, Py_ssize_t steps_done, moments, pace, Team team not None,
):
    """As `momentum_epoch`, with Adam's update."""
    cdef Batch batch
    prepare(&batch, layout, weights, examples, ADAM, decay)
    batch.memory, batch.rate = <real*>data_of(moments), rate
    return run_epoch(&batch, batch_size, beta1, beta2, steps_done, <Pace*>data_of(pace), team)


cdef int prepare(Batch* batch, layout, weights, examples, Rule rule, double decay) except -1:
    batch.stack = read_stack(layout, weights)
    batch.examples = read_examples(examples)
    batch.rule, batch.decay, batch.rate, batch.momentum = rule, decay, 0, 0
    return 0


cdef tuple run_epoch(
    Batch* batch, Py_ssize_t batch_size, double beta1, double beta2, Py_ssize_t step, Pace* pace,
    Team team,
):
    cdef Py_ssize_t n_rows = batch.examples.n_rows, size = min(batch_size, n_rows)
    batch.first, batch.rows = 0, size
    cdef Py_ssize_t handed_over = plan_batch(batch)
    cdef Py_ssize_t front = front_size(&batch.front) if batch.front.n_parts > 1 else 0
    cdef bint transposes = batch.rule != LOSS_ONLY and size >= ROWS_WORTH_A_TRANSPOSITION
    cdef double loss = 0, cost = step_cost(batch)
    batch.handed_over = allocate(handed_over + front + transposes * batch.stack.n_weights)
    batch.front.memory = batch.handed_over + handed_over
    try:
        with nogil:
            if transposes:
                batch.stack.transposes = batch.front.memory + front
                transpose_weights(&batch.stack, 1)
            while batch.first < n_rows:
                batch.rows, step = min(size, n_rows - batch.first), step + 1
                if batch.rule == ADAM:
                    batch.adam = adam_at(batch.rate, beta1, beta2, step)
                batch.shared = begin_step(pace, cost)
                run_batch(batch, team, &loss)
                if batch.rows == size:
                    end_step(pace)
                batch.first += size
    finally:
        free(batch.handed_over)
    return loss / n_rows, penalty(batch)


cdef double penalty(const Batch* batch) noexcept:
    cdef const Stack* stack = &batch.stack
    cdef const real* weights = stack.weights
    cdef double total = 0
    cdef Py_ssize_t t
    for t in range(stack.depth if batch.decay else 0):
        total += dot(weights, weights, stack.layers[t].n_in * stack.layers[t].n_out)
        weights += layer_size(stack.layers[t])
    return batch.decay * total
