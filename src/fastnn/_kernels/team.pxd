from libc.stdint cimport int64_t

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass


cdef struct Worker:
    void* scratch  # this thread's own, aligned to a cache line; a task must not trust its contents
    int index  # 0 is the calling thread
    bint (*interrupted)(Worker*) noexcept nogil
    void* team
    size_t scratch_bytes
    pthread_t thread
    char[64] gap_before
    int64_t share  # this worker's chunks: the next in the low half, the end in the high half
    int64_t at_work
    char[64] gap_after


ctypedef void (*Task)(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil


cdef class Team:
    cdef:
        object size, error
        Worker* workers
        int capacity, n_helpers, process
        double cost_so_far, next_poll
        Task task
        void* job
        pthread_mutex_t mutex
        pthread_cond_t wake
        int64_t cancelled, closing, n_asleep
        char[64] gap_before
        int64_t generation
        char[64] gap_after
        int64_t n_finished

    cdef int run(
        self, Task task, void* job, Py_ssize_t n_chunks, double cost, size_t scratch_bytes
    ) except -1 nogil


cdef inline bint interrupted(Worker* worker) noexcept nogil:
    """Whether to give up, after Ctrl-C. A chunk that can take long asks every millisecond or so."""
    return worker.interrupted(worker)


cdef inline Py_ssize_t chunk_start(
    Py_ssize_t chunk, Py_ssize_t n_chunks, Py_ssize_t n_items
) noexcept nogil:
    """Where a chunk begins when the items are cut evenly; it ends where the next begins."""
    return chunk * n_items // n_chunks
