/* Atomic and processor primitives. */
#pragma once
#include <pthread.h>
#include <stdint.h>

#define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define atomic_set(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define atomic_add(p, value) __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST)

#ifdef __x86_64__
#include <xmmintrin.h>
#define cpu_pause() _mm_pause()
#define cpu_supports(feature) __builtin_cpu_supports(feature)
#define get_flush_to_zero() _MM_GET_FLUSH_ZERO_MODE()
#define set_flush_to_zero(on) _MM_SET_FLUSH_ZERO_MODE((on) ? _MM_FLUSH_ZERO_ON : 0)
#else
#define cpu_pause() ((void)0)
#define cpu_supports(feature) 0
#define get_flush_to_zero() 0
#define set_flush_to_zero(on) ((void)(on))
#endif

#ifdef __GLIBC__
#include <time.h>
/* Move a thread onto the caller's core, or off it, and leave it free to move again. */
static inline void move_thread(pthread_t thread, int here) {
    cpu_set_t all, wanted;
    if (sched_getaffinity(0, sizeof all, &all)) return;
    CPU_ZERO(&wanted);
    CPU_SET(sched_getcpu(), &wanted);
    if (!here) CPU_XOR(&wanted, &wanted, &all);
    if (!pthread_setaffinity_np(thread, sizeof wanted, &wanted))
        pthread_setaffinity_np(thread, sizeof all, &all);
}
/* Whether the thread's own clock stands still. */
static inline int has_no_core(pthread_t thread) {
    clockid_t clock;
    struct timespec before, after;
    if (pthread_getcpuclockid(thread, &clock) || clock_gettime(clock, &before)) return 0;
    return !clock_gettime(clock, &after) && before.tv_nsec == after.tv_nsec;
}
#else
#define move_thread(thread, here) ((void)0)
#define has_no_core(thread) 0
#endif
