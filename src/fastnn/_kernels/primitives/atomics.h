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
static inline void move_off_this_core(pthread_t thread) {
    cpu_set_t all, others;
    if (sched_getaffinity(0, sizeof all, &all)) return;
    others = all;
    CPU_CLR(sched_getcpu(), &others);
    if (!pthread_setaffinity_np(thread, sizeof others, &others))
        pthread_setaffinity_np(thread, sizeof all, &all);
}
#else
#define move_off_this_core(thread) ((void)0)
#endif
