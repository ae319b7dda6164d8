"""A network's outputs."""

from numpy import dtype, empty, intp, ndarray

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from fastnn._kernels.common.buffers cimport data_if_shaped, data_of, whole_lines
from fastnn._kernels.common.largest cimport place_of_largest
from fastnn._kernels.common.products cimport matrix, multiply
from fastnn._kernels.common.stack cimport Layer, activate, activate_rows, layer_size
from fastnn._kernels.primitives.vectors cimport ceil_div, dot, real, real_dtype
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    MOST_COST_ALONE = 4000000
    MOST_COST_WITH_THE_GIL = 100000
    ROOM = 4096  # for two layers' outputs in a small job, on the stack

cdef object DTYPE = dtype(real_dtype()), INTP = dtype(intp)
cdef dict CODES = {"identity": 0, "logistic": 1, "tanh": 2, "relu": 3, "softmax": 4}


cdef struct Level:
    Layer layer
    const real* weights
    const real* biases


cdef struct Pass:
    Level* levels
    Py_ssize_t depth, n_rows
    const real* inputs
    real* outputs
    Py_ssize_t* winners  # instead of the outputs, unless NULL
    Py_ssize_t block, widest, n_weights, n_units
    bint overflowed


def propagate(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    const real[:, ::1] inputs,
    real[:, ::1] outputs,
    Team team not None,
):
    """outputs = f(... f(inputs W + b) ... W + b)"""
    cdef Pass job = new_pass(layout.shape[0], &inputs[0, 0], inputs.shape[0])
    cdef const real* start = &weights[0]
    cdef Level level
    cdef Py_ssize_t t
    try:
        for t in range(layout.shape[0]):
            level.layer = Layer(layout[t, 0], layout[t, 1], layout[t, 2])
            level.weights, level.biases = start, start + level.layer.n_in * level.layer.n_out
            add_level(&job, level)
            start += layer_size(level.layer)
        job.outputs = &outputs[0, 0]
        share_pass(&job, team)
    finally:
        PyMem_Free(job.levels)


def propagate_layers(
    coefs, intercepts, activations, inputs, n_outputs, bint winners, Team team
):
    """The outputs, straight from a model's attributes, which it checks itself and does not copy.

    None means that something is amiss. Without a team it also checks that the inputs are finite,
    and gives None for a large job. With `winners`, the place of each row's largest output.
    """
    cdef Py_ssize_t[2] shape
    if not (type(coefs) is type(intercepts) is type(activations) is list):
        return None
    cdef Py_ssize_t t, depth = len(coefs)
    cdef const real* x = data_if_shaped(inputs, ndarray, DTYPE, 2, shape)
    if not (x and 0 < depth == len(intercepts) == len(activations)):
        return None
    cdef Py_ssize_t width = shape[1], n_inputs = shape[0] * shape[1]
    cdef Pass job = new_pass(depth, x, shape[0])
    cdef Level level
    held = coefs + intercepts  # alive while the GIL is released
    try:
        for t in range(depth):
            level.weights = data_if_shaped(held[t], ndarray, DTYPE, 2, shape)
            if not level.weights or shape[0] != width or activations[t] not in CODES:
                return None
            level.layer, width = Layer(width, shape[1], CODES[activations[t]]), shape[1]
            level.biases = data_if_shaped(held[depth + t], ndarray, DTYPE, 1, shape)
            if not level.biases or shape[0] != width:
                return None
            add_level(&job, level)
        small = cost_of(&job) <= MOST_COST_ALONE and 2 * job.widest <= ROOM
        if width != n_outputs or team is None and not (small and moderate(x, n_inputs)):
            return None
        result = empty(job.n_rows, INTP) if winners else empty((job.n_rows, width), DTYPE)
        job.outputs = <real*>data_of(result)
        job.winners = <Py_ssize_t*>job.outputs if winners else NULL
        if team is not None:
            share_pass(&job, team)
        elif cost_of(&job) <= MOST_COST_WITH_THE_GIL:
            run_alone(&job)
        else:
            with nogil:
                run_alone(&job)
    finally:
        PyMem_Free(job.levels)
    return None if job.overflowed else result


cdef inline bint moderate(const real* values, Py_ssize_t n) noexcept nogil:
    """Whether the sum of the squares is finite."""
    cdef real squares = dot(values, values, n)
    return squares - squares == 0


cdef Pass new_pass(Py_ssize_t depth, const real* inputs, Py_ssize_t n_rows) except *:
    """A pass with room for `depth` levels, which the caller frees."""
    cdef Level* levels = <Level*>PyMem_Malloc(depth * sizeof(Level))
    if not levels:
        raise MemoryError
    return Pass(levels, 0, n_rows, inputs, NULL, NULL, n_rows, 0, 0, 0, False)


cdef void add_level(Pass* job, Level level) noexcept:
    job.levels[job.depth] = level
    job.depth += 1
    job.widest = max(job.widest, level.layer.n_out)
    job.n_weights += layer_size(level.layer)
    job.n_units += level.layer.n_out


cdef double cost_of(const Pass* job) noexcept nogil:
    return job.n_rows * (job.n_weights + 16.0 * job.n_units)


cdef Py_ssize_t half_scratch(const Pass* job) noexcept nogil:
    return whole_lines(job.block * job.widest)


cdef void run_alone(Pass* job) noexcept nogil:
    cdef real[ROOM + 16] room
    cdef real* scratch = room + (-<size_t>room % 64) // sizeof(real)
    cdef Py_ssize_t i
    job.block = min(job.n_rows, ROOM // 2 // job.widest)
    for i in range(ceil_div(job.n_rows, job.block)):
        run_block(job, i * job.block, scratch)


cdef int share_pass(Pass* job, Team team) except -1:
    """In an even number of equal blocks, each of whole tiles of the product."""
    cdef Py_ssize_t longest = 96 if job.n_weights > 50000 or job.n_units <= 128 else 48
    if not job.n_rows:
        return 0
    job.block = 6 * ceil_div(job.n_rows, 12 * ceil_div(job.n_rows, 2 * longest))
    with nogil:
        team.run(
            run_chunk, job, ceil_div(job.n_rows, job.block), cost_of(job),
            2 * half_scratch(job) * sizeof(real),
        )
    return 0


cdef void run_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    run_block(<Pass*>job, chunk * (<Pass*>job).block, <real*>worker.scratch)


cdef void run_block(Pass* job, Py_ssize_t first, real* scratch) noexcept nogil:
    """The layers write to the two halves of the scratch space in turn."""
    cdef Py_ssize_t t, row, rows = min(job.block, job.n_rows - first)
    cdef const real* x = job.inputs + first * job.levels[0].layer.n_in
    cdef real* net
    cdef Layer layer
    for t in range(job.depth):
        layer, net = job.levels[t].layer, scratch + t % 2 * half_scratch(job)
        multiply(
            matrix(net, rows, layer.n_out), matrix(x, rows, layer.n_in),
            matrix(job.levels[t].weights, layer.n_in, layer.n_out), job.levels[t].biases,
        )
        if t + 1 < job.depth or job.winners:  # this leaves out a softmax
            activate(net, rows * layer.n_out, layer.activation)
            x = net
        else:
            x = job.outputs + first * layer.n_out
            activate_rows(<real*>x, net, rows, layer.n_out, layer.activation)
    if not moderate(x, rows * layer.n_out):
        job.overflowed = True
    for row in range(rows if job.winners else 0):
        job.winners[first + row] = place_of_largest(x + row * layer.n_out, layer.n_out)
