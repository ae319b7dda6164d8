"""Memory, for kernels so short that a typed memoryview of each argument would outlast the work."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES
from cpython.buffer cimport PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from posix.stdlib cimport posix_memalign

from fastnn._kernels.primitives.vectors cimport real


cdef inline void* data_of(array) except? NULL:
    """The data of a C-ordered array that the caller keeps alive, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef inline const real* data_if_shaped(
    array, array_type, dtype, int ndim, Py_ssize_t* shape
) except? NULL:
    """The data and shape of a plain, aligned, C-ordered array; NULL if it is not, or is empty."""
    cdef Py_buffer view
    cdef const real* data = NULL
    if type(array) is array_type and array.dtype == dtype:
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        if (
            view.ndim == ndim and view.len and <size_t>view.buf % sizeof(real) == 0
            and PyBuffer_IsContiguous(&view, b"C")
        ):
            data, shape[0], shape[1] = <real*>view.buf, view.shape[0], view.shape[ndim - 1]
        PyBuffer_Release(&view)
    return data


cdef inline real* allocate(Py_ssize_t n) except NULL:
    """Room for n values, aligned to a cache line; the caller frees it."""
    cdef void* memory
    if posix_memalign(&memory, 64, max(n, 1) * sizeof(real)):
        raise MemoryError(f"no room for {n * sizeof(real):,} bytes of work space")
    return <real*>memory


cdef inline Py_ssize_t whole_lines(Py_ssize_t n) noexcept nogil:
    """n values rounded up to whole cache lines, so that threads share none."""
    return (n + 15) // 16 * 16
