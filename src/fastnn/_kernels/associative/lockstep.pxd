"""Many states of a Hopfield network that take the same turns, one in each lane of a few vectors.

No fields are kept, but only the overlaps F s with a factor of the weights, from which a sweep finds
them by matrix products: 2 x rank operations a neuron, however many flip. A neuron's signs in all
the states are the bits of one integer, set for -1.
"""

from libc.stdint cimport int8_t, int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastnn._kernels.associative.couplings cimport REALS, add_row
from fastnn._kernels.associative.dynamics cimport FIXED_POINT, TWO_CYCLE, UNSETTLED, Recall
from fastnn._kernels.associative.fields cimport Network
from fastnn._kernels.common.products cimport Matrix, matrix, multiply, multiply_add, transposed
from fastnn._kernels.primitives.integers cimport bits_equal, lanes_of, lowest_bit
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, real, splat, vec, vmax, where,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    VECTORS = 4
    TURNS = 12  # the neurons whose fields come from one product


cdef struct Lockstep:
    Network network
    Recall recall
    # For each run of turns: its columns of F, and below them the couplings among its neurons.
    real* tiles
    Py_ssize_t n_states, n_chunks


cdef struct Group:
    real* overlaps
    real* next_overlaps  # the same, unless updates are synchronous
    uint64_t* down
    uint64_t* flipped  # in the last sweep
    uint64_t unhappy, news  # the states with a flip due, and with other flips than last time


cdef inline bint lockstep_pays(const Network* network, Py_ssize_t n_states) noexcept nogil:
    """Kept fields cost a fixed amount a neuron, and a row of couplings for about one in ten."""
    cdef double row_bytes = network.n * (network.couplings.kind or sizeof(real))
    cdef double lanes_per_state = max(1, 2.0 * VECTORS * LANES / n_states)
    cdef double products = network.rank * (1 + network.factored) * lanes_per_state
    return products * sizeof(real) <= 400 + row_bytes / 4


cdef inline int settle_together(
    Network network, Recall recall, real* tiles, Py_ssize_t n_states, Team team
) except -1 nogil:
    cdef Py_ssize_t n = network.n, width = VECTORS * LANES
    cdef Lockstep job = Lockstep(network, recall, tiles, n_states, ceil_div(n, 32 * TURNS))
    team.run(fill_tiles, &job, job.n_chunks, 30.0 * n * network.rank, n * sizeof(real))
    job.n_chunks = ceil_div(n_states, width)
    return team.run(
        settle_group, &job, job.n_chunks, 5.0 * n_states * n * (network.rank + 20),
        2 * network.rank * width * sizeof(real) + 16 * n,
    )


cdef inline Py_ssize_t tiles_size(const Network* network) noexcept nogil:
    return ceil_div(network.n, TURNS) * TURNS * (network.rank + TURNS)


cdef inline Matrix tile_at(const Lockstep* job, Py_ssize_t turn) noexcept nogil:
    cdef Py_ssize_t rank = job.network.rank, count = min(<Py_ssize_t>TURNS, job.network.n - turn)
    return Matrix(job.tiles + turn * (rank + TURNS), rank, count, TURNS, 1)


cdef inline Py_ssize_t neuron_at(const Lockstep* job, Py_ssize_t turn) noexcept nogil:
    return job.recall.order[turn] if job.recall.order else turn


cdef inline void fill_tiles(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Lockstep* job = <Lockstep*>argument
    cdef Py_ssize_t q, run, i, n = job.network.n, n_runs = ceil_div(n, TURNS)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, n_runs)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, n_runs)
    cdef real* row = <real*>worker.scratch
    cdef Matrix tile, among
    for q in range(job.network.rank):
        if job.network.factor.kind == REALS:
            row = <real*>job.network.factor.data + q * n
        else:
            memset(row, 0, n * sizeof(real))
            add_row(row, 1, &job.network.factor, q)
        for run in range(first, end):
            tile = tile_at(job, run * TURNS)
            for i in range(tile.columns):
                tile.data[q * TURNS + i] = row[neuron_at(job, run * TURNS + i)]
    for run in range(first, end):
        tile = tile_at(job, run * TURNS)
        among = Matrix(tile.data + tile.rows * TURNS, tile.columns, tile.columns, TURNS, 1)
        if job.network.factored:
            multiply(among, transposed(tile), tile, NULL)
        else:
            for i in range(tile.columns):
                row = tile.data + neuron_at(job, run * TURNS + i) * TURNS
                memcpy(among.data + i * TURNS, row, tile.columns * sizeof(real))


cdef inline void settle_group(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Lockstep* job = <Lockstep*>argument
    cdef Py_ssize_t row, i, sweeps = 0, n = job.network.n, size = job.network.rank * VECTORS * LANES
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_states)
    cdef Py_ssize_t rows = chunk_start(chunk + 1, job.n_chunks, job.n_states) - first
    cdef int8_t* states = job.recall.states + first * n
    cdef real* overlaps = <real*>worker.scratch
    cdef uint64_t* down = <uint64_t*>(overlaps + 2 * size)
    cdef uint64_t running = ~<uint64_t>0 >> 64 - rows
    cdef bint synchronous = not job.recall.order
    cdef Group group = Group(overlaps, overlaps + size * synchronous, down, down + n, 0, 0)

    memset(down, 0, 16 * n)
    for row in range(rows):
        for i in range(n):
            down[i] |= <uint64_t>(<long>states[row * n + i] >> 7) & <uint64_t>1 << row
    start_overlaps(job, &group)
    while running and not (sweeps * n > 256 and interrupted(worker)):
        if synchronous:
            memcpy(overlaps, group.next_overlaps, size * sizeof(real))
        sweep(job, &group, running if sweeps < job.recall.max_sweeps else 0)
        running ^= finish(job, first, running & ~group.unhappy, sweeps, FIXED_POINT)
        if sweeps == job.recall.max_sweeps:
            running ^= finish(job, first, running, sweeps, UNSETTLED)
        sweeps += 1
        if synchronous:
            running ^= finish(job, first, running & ~group.news, sweeps, TWO_CYCLE)
    for row in range(rows):
        for i in range(n):
            states[row * n + i] = -1 if down[i] & <uint64_t>1 << row else 1


cdef inline uint64_t finish(
    const Lockstep* job, Py_ssize_t first, uint64_t rows, Py_ssize_t sweeps, int ending
) noexcept nogil:
    cdef uint64_t left = rows
    while left:
        job.recall.sweeps[first + lowest_bit(left)] = sweeps
        job.recall.endings[first + lowest_bit(left)] = ending
        left &= left - 1
    return rows


cdef inline vec by_bits(uint64_t bits, int vector, vec if_set, vec if_clear) noexcept nogil:
    return where(lanes_of(bits >> vector * LANES), if_set, if_clear)


cdef inline void start_overlaps(const Lockstep* job, Group* group) noexcept nogil:
    cdef vec[TURNS][VECTORS] signs
    cdef Py_ssize_t i, turn = 0
    cdef int v
    memset(group.next_overlaps, 0, job.network.rank * sizeof(signs[0]))
    while turn < job.network.n:
        for i in range(tile_at(job, turn).columns):
            for v in range(VECTORS):
                signs[i][v] = by_bits(group.down[neuron_at(job, turn + i)], v, splat(-1), splat(1))
        add_to_overlaps(job, turn, <real*>signs, group.next_overlaps)
        turn += TURNS


cdef inline void add_to_overlaps(
    const Lockstep* job, Py_ssize_t turn, const real* changes, real* overlaps
) noexcept nogil:
    cdef Matrix tile = tile_at(job, turn)
    cdef Py_ssize_t i, j, width = VECTORS * LANES
    if job.network.factored:
        multiply_add(matrix(overlaps, tile.rows, width), tile, matrix(changes, tile.columns, width))
    else:
        for i in range(tile.columns):
            for j in range(width):
                overlaps[neuron_at(job, turn + i) * width + j] += changes[i * width + j]


cdef inline void sweep(const Lockstep* job, Group* group, uint64_t free) noexcept nogil:
    """Give every neuron its turn. Only the `free` states change."""
    cdef vec[TURNS][VECTORS] products, changes
    cdef vec[VECTORS] fields
    cdef vec shift, bias, coupling
    cdef uint64_t down, up, flips, unhappy = 0, news = 0, moved, earlier
    cdef Py_ssize_t i, neuron, turn = 0, width = VECTORS * LANES
    cdef Matrix tile
    cdef int v
    while turn < job.network.n:
        tile, moved = tile_at(job, turn), 0
        multiply(
            matrix(<real*>products, tile.columns, width), transposed(tile),
            matrix(group.overlaps, tile.rows, width), NULL,
        )
        for i in range(tile.columns):
            neuron = neuron_at(job, turn + i)
            shift, bias = splat(job.network.shift[neuron]), splat(job.network.bias[neuron])
            down, up, earlier = group.down[neuron], 0, moved if job.recall.order else 0
            for v in range(VECTORS):
                fields[v] = products[i][v] + by_bits(down, v, bias - shift, bias + shift)
            while earlier:
                coupling = splat(tile.data[(tile.rows + i) * TURNS + lowest_bit(earlier)])
                for v in range(VECTORS):
                    fields[v] += coupling * changes[lowest_bit(earlier)][v]
                earlier &= earlier - 1
            for v in range(VECTORS):
                up |= <uint64_t>bits_equal(vmax(fields[v], splat(0)), fields[v]) << v * LANES
            unhappy |= ~(up ^ down)
            flips = ~(up ^ down) & free
            for v in range(VECTORS):
                changes[i][v] = by_bits(flips, v, by_bits(down, v, splat(2), splat(-2)), splat(0))
            moved |= <uint64_t>(flips != 0) << i
            news |= flips ^ group.flipped[neuron]
            group.down[neuron], group.flipped[neuron] = down ^ flips, flips
        if moved:
            add_to_overlaps(job, turn, <real*>changes, group.next_overlaps)
        turn += TURNS
    group.unhappy, group.news = unhappy, news
