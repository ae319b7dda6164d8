"""Affine distortion of images."""

from libc.math cimport NAN

from fastnn._kernels.primitives.vectors cimport (
    LANES, MANTISSA_BITS, ceil_div, load, real, splat, store, store_upto, vec, vmax, vmin,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK_PIXELS = 16384
    COST_PER_PIXEL = 60


cdef struct Warp:
    const real* images
    const real* maps
    real* outputs
    real background
    Py_ssize_t n_images, n_outputs, height, width, block


def warp(
    const real[:, :, ::1] images,
    const real[:, :, ::1] maps,
    double background,
    real[:, :, ::1] outputs,
    Team team not None,
):
    """outputs[k, i, j] = images[k mod n] at maps[k] (i, j, 1), interpolated bilinearly.

    A pixel is NaN if more than half of its weight falls on NaN; otherwise the others share it.
    """
    cdef Py_ssize_t height = images.shape[1], width = images.shape[2]
    cdef Warp job = Warp(
        &images[0, 0, 0], &maps[0, 0, 0], &outputs[0, 0, 0], background,
        images.shape[0], outputs.shape[0], height, width, ceil_div(CHUNK_PIXELS, height * width),
    )
    with nogil:
        team.run(
            warp_block, &job, ceil_div(job.n_outputs, job.block),
            COST_PER_PIXEL * job.n_outputs * height * width,
            2 * framed_size(&job) * sizeof(real),
        )


cdef inline Py_ssize_t framed_size(const Warp* job) noexcept nogil:
    """An image's size with one line of background before it and two after, on both axes."""
    return (job.height + 3) * (job.width + 3)


cdef void warp_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Warp* job = <Warp*>argument
    cdef Py_ssize_t k, i, j, at, size = job.height * job.width
    cdef real* framed = <real*>worker.scratch
    cdef real* known = framed + framed_size(job)
    cdef const real* image
    cdef real* output
    cdef real pixel
    cdef int n_missing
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
        resample(job, framed, job.maps + 6 * k, output)
        if n_missing:
            share_weight(job, known, framed, job.maps + 6 * k, output)


cdef void share_weight(
    const Warp* job, const real* known, real* spare, const real* map, real* output
) noexcept nogil:
    """Divide each pixel by the weight that fell on known ones; `spare` is left as background."""
    cdef Py_ssize_t i
    resample(job, known, map, spare)
    for i in range(job.height * job.width):
        output[i] = output[i] / spare[i] if spare[i] >= 0.5 else NAN
        spare[i] = job.background


cdef inline vec whole_part(vec x) noexcept nogil:
    """floor(x), or one less where x is whole, which interpolates to the same value."""
    cdef vec rounder = splat(1.5 * (1ULL << MANTISSA_BITS))
    return vmax(splat(0), (x - splat(0.5) + rounder) - rounder)


cdef void resample(
    const Warp* job, const real* framed, const real* map, real* output
) noexcept nogil:
    cdef real[16] ramp, tops, lefts
    cdef real[4][16] corners
    cdef Py_ssize_t i, j, lane, step = job.width + 3
    cdef const real* cell
    cdef vec column, y, x, upper, lower
    for lane in range(LANES):
        ramp[lane] = lane
    for i in range(job.height):
        j = 0
        while j < job.width:
            column = splat(j) + load(ramp)
            y = splat(map[0] * i + map[2] + 1) + splat(map[1]) * column
            x = splat(map[3] * i + map[5] + 1) + splat(map[4]) * column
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
            store_upto(
                output + i * job.width + j, (splat(1) - y) * upper + y * lower, job.width - j
            )
            j += LANES
