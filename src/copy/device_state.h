// The engine's state for each device: the pinned staging ring, its events and the worker pool.
#pragma once

#include "copy/cost_model.h"
#include "copy/host_memcpy.h"
#include "copy/worker_pool.h"
#include "driver/cuda_api.h"

#include <pthread.h>

#define COPY_RING_BYTES ((size_t)64 << 20)

enum { COPY_MAX_INFLIGHT_CHUNKS = 4, COPY_MAX_INFLIGHT_REGIONS = 16 };

// A range of the ring that the GPU may still read after an upload has returned.
struct inflight_region {
    size_t from, to; // empty once `released` has completed
    CUevent released;
};

// Owned by one context at a time, and destroyed with it.
struct context_resources {
    bool pinned;
    unsigned long long context;
    CUevent chunk_events[COPY_MAX_INFLIGHT_CHUNKS];
    struct inflight_region inflight[COPY_MAX_INFLIGHT_REGIONS];
    CUfunction batch_kernel;
    bool batch_kernel_unsupported;
    bool poisoned; // after a failure that may have left the GPU using the ring
};

struct device_state {
    pthread_mutex_t lock;
    _Atomic size_t holder_bytes; // the bytes of the copy that holds the lock
    struct cost_model cost_model;

    // Fixed by device_state_get.
    bool coherent;
    int workers;
    cpu_set_t cpus;

    // Protected by `lock`.
    struct worker_pool *pool;
    char *ring;
    size_t cursor;
    bool can_populate;
    memcpy_function demoting_memcpy;
    struct context_resources resources;
    struct upload_history {
        char *end;            // of the previous large upload's source
        char *read_ahead_end; // NULL unless that source was a mapped file
    } upload_history;
};

// Pins no memory and starts no thread. Returns NULL in a forked child, and on failure.
struct device_state *device_state_get(int ordinal);

// Locks `state` for a copy of `bytes`, and initializes it for the current context if needed.
// Returns false if the lock is held for longer than the driver would take, or if initialization
// fails.
bool device_state_acquire(struct device_state *state, size_t bytes);
void device_state_release(struct device_state *state);

// This device's share of the workers while other devices are copying too.
int device_state_count_workers(const struct device_state *state);

// Returns `bytes` within the ring's first `span` bytes that the GPU is not using, or NULL.
char *ring_reserve(struct device_state *state, size_t bytes, size_t span);

// Protects a reserved range from reuse until the work now in `stream` completes. False on failure.
bool ring_mark_inflight(struct device_state *state, const char *start, size_t bytes,
                        CUstream stream);
bool ring_can_mark_inflight(struct device_state *state);

// After a failure: waits until `stream` no longer uses the ring.
void ring_recover(struct device_state *state, CUstream stream);
