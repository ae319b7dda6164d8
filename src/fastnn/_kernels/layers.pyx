"""A network's outputs."""

from libc.string cimport memcpy

from fastnn._kernels.stack cimport Stack, activate, block_rows, forward, last_layer, make_stack
from fastnn._kernels.team cimport Team, Worker
from fastnn._kernels.vectors cimport ceil_div, real


cdef struct Pass:
    Stack stack
    const real* inputs
    real* outputs
    Py_ssize_t n_rows, block


def propagate(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    const real[:, ::1] inputs,
    real[:, ::1] outputs,
    Team team not None,
):
    """outputs = f(... f(inputs W + b) ... W + b)"""
    cdef Stack stack = make_stack(layout, &weights[0])
    cdef Pass job = Pass(stack, &inputs[0, 0], &outputs[0, 0], inputs.shape[0], block_rows(&stack))
    with nogil:
        team.run(
            propagate_block, &job, ceil_div(job.n_rows, job.block),
            job.n_rows * (stack.n_weights + 16.0 * stack.n_units),
            min(job.block, job.n_rows) * stack.n_units * sizeof(real),
        )


cdef void propagate_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t first = chunk * job.block, rows = min(job.block, job.n_rows - first)
    cdef real* units = <real*>worker.scratch
    cdef real* outputs = last_layer(stack, units, rows)
    forward(stack, job.inputs + first * stack.n_in, rows, units)
    activate(outputs, rows * stack.n_out, stack.layers[stack.depth - 1].activation)
    memcpy(job.outputs + first * stack.n_out, outputs, rows * stack.n_out * sizeof(real))
