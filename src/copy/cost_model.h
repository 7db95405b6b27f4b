// Decides from a device's earlier copies whether staging is faster than the driver. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Break-even: staging 32 MiB amortizes initialization.
#define COPY_INIT_BREAK_EVEN_BYTES ((int64_t)32 << 20)

// Break-even: the smallest copy that gains from workers that must first be woken.
#define COPY_WAKEUP_BREAK_EVEN_BYTES ((size_t)1792 << 10)

struct cost_model {
    _Atomic int64_t unamortized_bytes; // bytes to leave to the driver before initializing
    _Atomic int64_t credit_ns;         // net time saved; staging pauses while negative
    _Atomic int64_t burst_deadline_ns; // a copy before this time continues the burst
    _Atomic size_t burst_bytes;
};

// Whether the copy is small and the process made none in the last 2 ms, so staging would be slower.
bool cost_is_isolated_small_copy(size_t bytes);

void cost_model_init(struct cost_model *cost_model);

// A low estimate of the driver's time for a pageable copy.
int64_t cost_estimate_driver_ns(size_t bytes);

// The size of a linear copy that takes the driver as long as `bytes` in `rows` rows.
size_t cost_get_effective_bytes(size_t bytes, size_t rows);

// Whether packing these host rows on the calling thread is faster than the driver, in a copy that
// is too small to wake the workers.
bool cost_gains_without_workers(size_t width, size_t pitch, size_t rows);

// Counts `bytes` towards initialization. Returns whether the break-even is reached.
bool cost_model_amortize_init(struct cost_model *cost_model, size_t bytes);
void cost_model_record_init(struct cost_model *cost_model, bool succeeded);

// Whether the copy is large enough to amortize waking the workers.
bool cost_covers_wakeup(size_t bytes, int workers);

// Whether the previous copy ended recently enough for workers to be still spinning.
bool cost_model_is_in_burst(const struct cost_model *cost_model);

// Whether to stage a copy that could be staged. If not, it is counted as left to the driver.
bool cost_model_accepts(struct cost_model *cost_model, size_t bytes, int workers);

// Whether a small copy continues a burst that is worth waking the workers for.
bool cost_model_shares_small_copy(const struct cost_model *cost_model);

// How long workers spin after this copy before they sleep.
int64_t cost_get_spin_ns(size_t bytes, bool in_burst);

// `worker_bytes` is the part of `bytes` that workers moved, and `stalled_ns` the wait for
// stragglers.
void cost_model_record_copy(struct cost_model *cost_model, size_t bytes, size_t worker_bytes,
                            int64_t stalled_ns, bool in_burst);
