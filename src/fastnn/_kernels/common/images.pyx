"""Random affine distortion of images."""

from libc.math cimport NAN, cos, sin, tan
from libc.stdint cimport uint64_t

from fastnn._kernels.common.streams cimport draw
from fastnn._kernels.primitives.vectors cimport (
    LANES, MANTISSA_BITS, ceil_div, load, padded, real, splat, store, store_upto, vec, vmax, vmin,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK_PIXELS = 16384
    COST_PER_PIXEL = 60
    COST_PER_MAP = 3000


cdef struct Warp:
    const real* images
    const double* limits
    uint64_t seed
    real* outputs
    real background
    Py_ssize_t n_images, n_outputs, height, width, block


def warp(
    const real[:, :, ::1] images,
    const double[::1] limits,
    uint64_t seed,
    double background,
    real[:, :, ::1] outputs,
    Team team not None,
):
    """outputs[k] = images[k mod n] under a random map about its centre, interpolated bilinearly.

    The limits are those of the rotation and the slant, in radians, and of each axis's scale and
    shift, as fractions. A pixel is NaN if more than half of its weight falls on NaN; otherwise the
    others share it.
    """
    cdef Py_ssize_t height = images.shape[1], width = images.shape[2]
    cdef Warp job = Warp(
        &images[0, 0, 0], &limits[0], seed, &outputs[0, 0, 0], background,
        images.shape[0], outputs.shape[0], height, width, ceil_div(CHUNK_PIXELS, height * width),
    )
    with nogil:
        team.run(
            warp_block, &job, ceil_div(job.n_outputs, job.block),
            job.n_outputs * (COST_PER_PIXEL * height * width + COST_PER_MAP),
            2 * (framed_size(&job) + padded(height * width)) * sizeof(real),
        )


cdef inline Py_ssize_t framed_size(const Warp* job) noexcept nogil:
    """An image's size with one line of background before it and two after, on both axes."""
    return (job.height + 3) * (job.width + 3)


cdef void warp_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Warp* job = <Warp*>argument
    cdef Py_ssize_t k, i, j, at, size = job.height * job.width
    cdef real* grid = <real*>worker.scratch  # each pixel's row, and then each pixel's column
    cdef real* framed = grid + 2 * padded(size)
    cdef real* known = framed + framed_size(job)
    cdef const real* image
    cdef real* output
    cdef real[6] map
    cdef real pixel
    cdef int n_missing
    for i in range(job.height):
        for j in range(padded(size) - i * job.width if i + 1 == job.height else job.width):
            grid[i * job.width + j], grid[padded(size) + i * job.width + j] = i, j
    for i in range(framed_size(job)):
        framed[i], known[i] = job.background, 1
    for k in range(chunk * job.block, min((chunk + 1) * job.block, job.n_outputs)):
        image, output = job.images + k % job.n_images * size, job.outputs + k * size
        n_missing = 0
        for i in range(job.height):
            at = (i + 1) * (job.width + 3) + 1
            for j in range(job.width):
                pixel = image[i * job.width + j]
                framed[at + j] = pixel if pixel == pixel else 0
                known[at + j] = pixel == pixel
                n_missing += pixel != pixel
        draw_map(job, job.seed + k, map)
        resample(job, framed, grid, map, output)
        if n_missing:
            resample(job, known, grid, map, framed)
            for i in range(size):
                output[i] = output[i] / framed[i] if framed[i] >= 0.5 else NAN
                framed[i] = job.background


cdef void draw_map(const Warp* job, uint64_t stream, real* map) noexcept nogil:
    """The 2 x 3 matrix that takes a copy's (row, column, 1) to its place in the original."""
    cdef double[6] amounts
    cdef int i
    for i in range(6):
        amounts[i] = job.limits[i] * ((draw(&stream) >> 11) / 4503599627370496.0 - 1)
    cdef double c = cos(amounts[0]), s = sin(amounts[0]), lean = tan(amounts[1])
    cdef double[4] linear = [c, -s, s + lean * c, c - lean * s]
    cdef double[2] centre = [(job.height - 1) / 2.0, (job.width - 1) / 2.0]
    cdef double y = centre[0] + amounts[4] * job.height, x = centre[1] + amounts[5] * job.width
    for i in range(2):
        c, s = linear[2 * i] / (1 + amounts[2 + i]), linear[2 * i + 1] / (1 + amounts[2 + i])
        map[3 * i], map[3 * i + 1], map[3 * i + 2] = c, s, centre[i] - c * y - s * x


cdef inline vec whole_part(vec x) noexcept nogil:
    """floor(x), or one less where x is whole, which interpolates to the same value."""
    cdef vec rounder = splat(1.5 * (1ULL << MANTISSA_BITS))
    return vmax(splat(0), (x - splat(0.5) + rounder) - rounder)


cdef void resample(
    const Warp* job, const real* framed, const real* grid, const real* map, real* output
) noexcept nogil:
    cdef real[16] tops, lefts
    cdef real[4][16] corners
    cdef Py_ssize_t i = 0, lane, step = job.width + 3, size = job.height * job.width
    cdef const real* cell
    cdef vec row, column, y, x, upper, lower
    while i < size:
        row, column = load(grid + i), load(grid + padded(size) + i)
        y = splat(map[0]) * row + splat(map[2] + 1) + splat(map[1]) * column
        x = splat(map[3]) * row + splat(map[5] + 1) + splat(map[4]) * column
        y = vmin(vmax(y, splat(0)), splat(job.height + 1))
        x = vmin(vmax(x, splat(0)), splat(job.width + 1))
        store(tops, whole_part(y))
        store(lefts, whole_part(x))
        for lane in range(LANES):
            cell = framed + <int>tops[lane] * step + <int>lefts[lane]
            corners[0][lane], corners[1][lane] = cell[0], cell[1]
            corners[2][lane], corners[3][lane] = cell[step], cell[step + 1]
        y, x = y - load(tops), x - load(lefts)
        upper = (splat(1) - x) * load(corners[0]) + x * load(corners[1])
        lower = (splat(1) - x) * load(corners[2]) + x * load(corners[3])
        store_upto(output + i, (splat(1) - y) * upper + y * lower, size - i)
        i += LANES
