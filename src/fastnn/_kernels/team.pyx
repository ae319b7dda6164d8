"""Threads that share out the chunks of a job.

The caller works too, and takes over the chunks of a helper that is late, so a busy core costs
little. Helpers start when there has been enough work to pay for them, spin briefly between jobs
and end with the team: nothing outlives a call, which makes `fork` safe.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from posix.stdlib cimport posix_memalign
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport getpid, usleep

cdef extern from "<pthread.h>" nogil:
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_destroy(pthread_mutex_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_destroy(pthread_cond_t*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "atomics.h" nogil:
    int64_t atomic_get(int64_t* p)
    void atomic_set(int64_t* p, int64_t value)
    int64_t atomic_add(int64_t* p, int64_t value)
    void cpu_pause()
    void move_thread(pthread_t thread, bint here)
    bint has_no_core(pthread_t thread)
    bint get_flush_to_zero()
    void set_flush_to_zero(bint on)

# Costs are in multiply-adds of a matrix product: about 50,000 to the microsecond.
cdef double COST_WORTH_SHARING = 1e5
cdef double COST_WORTH_A_THREAD = 5e6
cdef double PATIENCE_SECONDS = 2e-5
cdef double SPIN_SECONDS = 2e-4
cdef double AWAKE_SECONDS = 3e-3  # if the caller slept sooner, another process would take its core
cdef double POLL_SECONDS = 0.03


cdef class Team:
    """Up to `size` threads, for one `with` block in one thread.

    `size` may be a function, which is called only if threads turn out to be needed.
    """

    def __cinit__(self, size=1):
        self.size = size
        start_alone(self)
        allocate_workers(self, 1)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        dismiss(self)

    def __dealloc__(self):
        dismiss(self)
        free_workers(self)
        pthread_mutex_destroy(&self.mutex)
        pthread_cond_destroy(&self.wake)

    cdef int run(
        self, Task task, void* job, Py_ssize_t n_chunks, double cost, size_t scratch_bytes
    ) except -1 nogil:
        """Call `task(job, chunk, worker)` for every chunk, and raise if Ctrl-C cut that short.

        For the same bits at any thread count, the chunks must depend on the data's shape alone
        and their sums be added in order. `cost` is the whole job's, roughly.
        """
        cdef bint shared = n_chunks > 1 and cost >= COST_WORTH_SHARING
        cdef bint flushed = get_flush_to_zero()
        cdef Py_ssize_t chunk
        cdef int i

        if shared and self.n_helpers + 1 < n_chunks:
            self.cost_so_far += cost
            hire(self, <Py_ssize_t>min(n_chunks, 1 + self.cost_so_far / COST_WORTH_A_THREAD))
        shared = shared and self.n_helpers > 0
        for i in range(self.n_helpers + 1 if shared else 1):
            reserve_scratch(&self.workers[i], scratch_bytes)

        # Saturated units give denormals, which are a hundred times slower on some processors.
        set_flush_to_zero(True)
        if shared:
            share_out(self, task, job, n_chunks)
        else:
            for chunk in range(n_chunks):
                if not poll(self.workers):
                    task(job, chunk, self.workers)
        set_flush_to_zero(flushed)

        return raise_error(self) if self.cancelled else 0


cdef int raise_error(Team team) except -1 with gil:
    """A Python variable in `run` itself would make every call of it wait for the GIL."""
    error, team.error, team.cancelled = team.error, None, 0
    raise error


cdef void start_alone(Team team) noexcept nogil:
    team.n_helpers = team.n_asleep = 0
    pthread_mutex_init(&team.mutex, NULL)
    pthread_cond_init(&team.wake, NULL)


cdef int allocate_workers(Team team, int capacity) except -1:
    cdef Worker* workers = <Worker*>calloc(capacity, sizeof(Worker))
    if not workers:
        raise MemoryError
    free_workers(team)
    team.workers, team.capacity = workers, capacity
    for i in range(capacity):
        workers[i].index, workers[i].team, workers[i].interrupted = i, <void*>team, poll
    return 0


cdef void free_workers(Team team) noexcept nogil:
    cdef int i
    for i in range(team.capacity):
        free(team.workers[i].scratch)
    free(team.workers)


cdef int reserve_scratch(Worker* worker, size_t n_bytes) except -1 nogil:
    if n_bytes > worker.scratch_bytes:
        free(worker.scratch)
        worker.scratch, worker.scratch_bytes = NULL, 0
        if posix_memalign(&worker.scratch, 64, n_bytes):
            with gil:
                raise MemoryError(f"no room for {n_bytes:,} bytes of scratch space")
        worker.scratch_bytes = n_bytes
    return 0


cdef int hire(Team team, Py_ssize_t n_workers) except -1 nogil:
    cdef Worker* helper
    if n_workers > 1 and team.size is not None:
        with gil:
            allocate_workers(team, max(1, team.size() if callable(team.size) else team.size))
            team.size = None
    while team.n_helpers + 1 < min(n_workers, team.capacity):
        helper = &team.workers[team.n_helpers + 1]
        if pthread_create(&helper.thread, NULL, serve, helper):
            break  # the system has no thread to spare: those we have do the work
        # Linux may queue a new thread behind its creator for milliseconds, beside an idle core.
        move_thread(helper.thread, False)
        team.n_helpers, team.process = team.n_helpers + 1, getpid()
    return 0


cdef void dismiss(Team team) noexcept nogil:
    cdef int i
    if team.n_helpers and team.process != getpid():  # a callback forked, and the helpers stayed
        start_alone(team)
    if team.n_helpers:
        atomic_set(&team.n_finished, 0)
        atomic_set(&team.closing, 1)
        announce(team)
        wait_for_helpers(team, team.n_helpers)
        for i in range(team.n_helpers):
            pthread_join(team.workers[i + 1].thread, NULL)
        team.n_helpers = team.closing = 0


cdef void share_out(Team team, Task task, void* job, Py_ssize_t n_chunks) noexcept nogil:
    cdef int i, n_workers = team.n_helpers + 1
    team.task, team.job = task, job
    atomic_set(&team.n_finished, 0)
    # A worker gets the same chunks in every job, so their data stay in its cache.
    for i in range(n_workers):
        atomic_set(
            &team.workers[i].share,
            chunk_start(i, n_workers, n_chunks) | chunk_start(i + 1, n_workers, n_chunks) << 32,
        )
    announce(team)
    work(team, team.workers, n_workers)
    wait_for_helpers(team, n_chunks)


cdef void wait_for_helpers(Team team, int64_t n_finished) noexcept nogil:
    cdef double start = now(), deadline = start + PATIENCE_SECONDS
    while atomic_get(&team.n_finished) < n_finished:
        if now() > deadline:
            lend_this_core(team)
            if now() > start + AWAKE_SECONDS:
                usleep(50)
            if not team.closing:
                poll(team.workers)
            deadline = now() + PATIENCE_SECONDS
        cpu_pause()


cdef void lend_this_core(Team team) noexcept nogil:
    """To helpers that have lost their own, and would wait milliseconds for their next turn."""
    cdef Worker* helper
    cdef int i
    for i in range(team.n_helpers):
        helper = &team.workers[i + 1]
        if (team.closing or atomic_get(&helper.at_work)) and has_no_core(helper.thread):
            move_thread(helper.thread, True)
            sched_yield()


cdef void announce(Team team) noexcept nogil:
    atomic_add(&team.generation, 1)
    if atomic_get(&team.n_asleep):
        pthread_mutex_lock(&team.mutex)
        pthread_cond_broadcast(&team.wake)
        pthread_mutex_unlock(&team.mutex)


cdef void work(Team team, Worker* worker, int n_workers) noexcept nogil:
    """Do this worker's own chunks, then any that the others have not begun."""
    cdef int64_t n_done = 0
    cdef Py_ssize_t chunk
    cdef int i
    for i in range(n_workers):
        while (chunk := claim(&team.workers[(worker.index + i) % n_workers].share)) >= 0:
            if not poll(worker):
                team.task(team.job, chunk, worker)
            n_done += 1
    if n_done:
        atomic_add(&team.n_finished, n_done)


cdef inline Py_ssize_t claim(int64_t* share) noexcept nogil:
    """The next chunk of a share, or -1."""
    cdef int64_t seen = atomic_get(share)
    if <int>seen < seen >> 32:
        seen = atomic_add(share, 1)
    return <int>seen if <int>seen < seen >> 32 else -1


cdef void* serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    serve_team(<Team>worker.team, worker)
    return NULL


cdef void serve_team(Team team, Worker* worker) noexcept nogil:
    cdef int64_t generation
    cdef double start
    set_flush_to_zero(True)
    while True:
        generation = atomic_get(&team.generation)
        if atomic_get(&team.closing):
            atomic_add(&team.n_finished, 1)
            return
        atomic_set(&worker.at_work, True)
        work(team, worker, team.capacity)
        atomic_set(&worker.at_work, False)
        start = now()
        while atomic_get(&team.generation) == generation and now() < start + SPIN_SECONDS:
            if now() > start + PATIENCE_SECONDS:
                sched_yield()  # better to lose the core now than within a chunk
            cpu_pause()
        if atomic_get(&team.generation) == generation:
            pthread_mutex_lock(&team.mutex)
            atomic_add(&team.n_asleep, 1)
            while atomic_get(&team.generation) == generation:
                pthread_cond_wait(&team.wake, &team.mutex)
            atomic_add(&team.n_asleep, -1)
            pthread_mutex_unlock(&team.mutex)


cdef bint poll(Worker* worker) noexcept nogil:
    if worker.index == 0:
        handle_signals(<Team>worker.team)
    return atomic_get(&(<Team>worker.team).cancelled)


cdef void handle_signals(Team team) noexcept nogil:
    """Now and then, let Python run its signal handlers; what they raise cancels the job."""
    cdef double time = now()
    if team.next_poll == 0:
        team.next_poll = time + POLL_SECONDS
    elif time > team.next_poll and not team.cancelled:
        team.next_poll = time + POLL_SECONDS
        check_signals(team)


cdef void check_signals(Team team) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        team.error = error
        atomic_set(&team.cancelled, 1)


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec
