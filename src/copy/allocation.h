// The allocator's requests, their results and its bounds.
#pragma once

#include "base/hash.h"
#include "base/macros.h"
#include "driver/cuda_api.h"

// A block expires this long after its free. A device allocation is cached only if an equal one was
// freed at most this long before it was made.
#define ALLOCATOR_TIMEOUT_NS SECOND

// The bound of the cache for each GPU, and for pinned memory: at most this many bytes, and at most
// the free memory divided by ALLOCATOR_FREE_MEMORY_DIVISOR.
#define ALLOCATOR_MAX_CACHED_BYTES (4 * GIB)
enum { ALLOCATOR_FREE_MEMORY_DIVISOR = 8, ALLOCATOR_MAX_CACHED_BLOCKS = 1024 };

// The driver serves a request of up to this size from a 2 MiB chunk that it may already have.
#define ALLOCATOR_MAX_SMALL_BYTES MIB

enum allocation_kind { ALLOCATION_DEVICE, ALLOCATION_PINNED, ALLOCATION_ARRAY };

// A block is reused only for an equal request, so that the driver's bounds checks still apply.
struct allocation_request {
    uint64_t kind, bytes, flags;
    uint64_t shape[4]; // any other parameters of the driver's call
    CUcontext context; // the current one
};

static inline bool allocation_is_small(const struct allocation_request *request)
{
    return request->bytes <= ALLOCATOR_MAX_SMALL_BYTES;
}

static inline uint64_t allocation_hash(const struct allocation_request *request)
{
    return hash_bytes(0, request, sizeof *request);
}

struct allocation {
    struct allocation_request request;
    uintptr_t address; // or the handle of an array
    size_t pitch;
    bool is_registered; // from pinned_pages_allocate
    bool is_reused;
    int64_t saving_ns; // of the reuse
};

typedef CUresult allocator_free_function(enum allocation_kind kind, uintptr_t address);
