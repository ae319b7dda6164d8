"""A multilayer network's loss, its gradient, and epochs of descent.

The objective is the examples' mean loss plus `decay` times the sum of the squared weights, biases
left out.
"""

from libc.math cimport INFINITY
from libc.stdlib cimport free
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from fastnn._kernels.common.adam cimport adam_at
from fastnn._kernels.common.buffers cimport allocate, data_of
from fastnn._kernels.common.stack cimport Stack, layer_size, transpose_weights
from fastnn._kernels.feedforward.batches cimport (
    ADAM, GRADIENT, LOSS_ONLY, MOMENTUM, Batch, Rule, plan_batch, row_cost, run_batch,
)
from fastnn._kernels.feedforward.examples cimport read_examples, read_stack
from fastnn._kernels.feedforward.stochastic cimport Stochastic, run_stochastic, stochastic_scratch
from fastnn._kernels.primitives.vectors cimport LANES, dot, real
from fastnn._kernels.team cimport Team

cdef enum:
    ROWS_WORTH_A_TRANSPOSITION = 6
    TRIAL_STEPS = 6
    LEAST_SHARED_STEP = 60000  # vector operations: about ten microseconds


def loss_and_gradient(layout, weights, examples, double decay, gradient, Team team not None):
    """The mean loss and the penalty. Fills the objective's `gradient`, unless that is None."""
    cdef Batch batch
    prepare(&batch, layout, weights, examples, LOSS_ONLY if gradient is None else GRADIENT, decay)
    batch.memory = <real*>data_of(gradient)
    return run_epoch(&batch, batch.examples.n_rows, 0, 0, 0, team)


def momentum_epoch(
    layout, weights, examples, double decay, Py_ssize_t batch_size, double rate, double momentum,
    move, Team team not None,
):
    """For each batch: move = momentum move - (1 - momentum) rate gradient; weights += move.

    Returns the mean of the losses that the rows met, and the penalty at the end.
    Without momentum, `move` is left as it is.
    """
    cdef Batch batch
    cdef Stochastic job
    cdef double penalty
    prepare(&batch, layout, weights, examples, MOMENTUM, decay)
    batch.memory, batch.rate, batch.momentum = <real*>data_of(move), rate, momentum
    if batch_size > 1 or momentum:
        return run_epoch(&batch, batch_size, 0, 0, 0, team)
    job = Stochastic(batch.stack, batch.examples, rate, decay, 0)
    with nogil:
        team.run(run_stochastic, &job, 1, 0, stochastic_scratch(&job.stack) * sizeof(real))
        penalty = decay * squared_weights(&job.stack)
    return job.loss / job.examples.n_rows, penalty


def adam_epoch(
    layout, weights, examples, double decay, Py_ssize_t batch_size, double rate, double beta1,
    double beta2, Py_ssize_t steps_done, moments, Team team not None,
):
    """As `momentum_epoch`, with Adam's update."""
    cdef Batch batch
    prepare(&batch, layout, weights, examples, ADAM, decay)
    batch.memory, batch.rate = <real*>data_of(moments), rate
    return run_epoch(&batch, batch_size, beta1, beta2, steps_done, team)


cdef int prepare(Batch* batch, layout, weights, examples, Rule rule, double decay) except -1:
    batch.stack = read_stack(layout, weights)
    batch.examples = read_examples(examples, &batch.stack)
    batch.rule, batch.decay, batch.rate, batch.momentum = rule, decay, 0, 0
    return 0


cdef tuple run_epoch(
    Batch* batch, Py_ssize_t batch_size, double beta1, double beta2, Py_ssize_t step, Team team
):
    cdef Py_ssize_t n_rows = batch.examples.n_rows, size = min(batch_size, n_rows)
    cdef Py_ssize_t handed_over = plan_batch(batch, size)
    cdef bint transposes = batch.rule != LOSS_ONLY and size >= ROWS_WORTH_A_TRANSPOSITION
    cdef double loss = 0, squares = 0
    cdef bint may_share = size * row_cost(&batch.stack) >= LANES * LEAST_SHARED_STEP
    cdef bint tries = may_share and n_rows >= 4 * TRIAL_STEPS * size
    cdef Trial trial = Trial(0 if tries else -1, 0, INFINITY, INFINITY)
    batch.shared = may_share and size >= 64
    batch.handed_over = allocate(handed_over + transposes * batch.stack.n_weights)
    try:
        with nogil:
            if transposes:
                batch.stack.transposes = batch.handed_over + handed_over
                transpose_weights(&batch.stack, 1)
            batch.first = 0
            while batch.first < n_rows:
                batch.rows, step = min(size, n_rows - batch.first), step + 1
                if batch.rule == ADAM:
                    batch.adam = adam_at(batch.rate, beta1, beta2, step)
                if 0 <= trial.step <= 2 * TRIAL_STEPS:
                    batch.shared = try_sharing(&trial)
                run_batch(batch, team, &loss)
                batch.first += size
            if batch.decay:
                squares = squared_weights(&batch.stack)
    finally:
        free(batch.handed_over)
    return loss / n_rows, batch.decay * squares


cdef struct Trial:
    int step
    double began, shared, alone  # in seconds; the last two are the quickest steps


cdef bint try_sharing(Trial* trial) noexcept nogil:
    """Whether the next step should use threads: a few do, a few do not, and the quicker way wins.

    On short steps it depends on how close together the cores are. The results are the same.
    """
    cdef timespec clock
    clock_gettime(CLOCK_MONOTONIC, &clock)
    cdef double now = clock.tv_sec + 1e-9 * clock.tv_nsec
    if trial.step > TRIAL_STEPS:
        trial.alone = min(trial.alone, now - trial.began)
    elif trial.step > TRIAL_STEPS // 2:  # by now the threads are awake
        trial.shared = min(trial.shared, now - trial.began)
    trial.step, trial.began = trial.step + 1, now
    if trial.step > 2 * TRIAL_STEPS:
        return trial.shared < 0.9 * trial.alone
    return trial.step <= TRIAL_STEPS


cdef double squared_weights(const Stack* stack) noexcept nogil:
    cdef const real* weights = stack.weights
    cdef double total = 0
    cdef Py_ssize_t t
    for t in range(stack.depth):
        total += dot(weights, weights, stack.layers[t].n_in * stack.layers[t].n_out)
        weights += layer_size(stack.layers[t])
    return total
