// The staged copy engine's interface to the API, boost and bench. Requires cuda_api_load.
#pragma once

#include "copy/request.h"

#include <stdbool.h>

// Copies with a smaller effective size (cost_get_effective_bytes) go to the driver.
#define COPY_MIN_BYTES ((size_t)256 << 10)

// An asynchronous upload of up to this size is eager: the driver may read its source during the
// call, and return while the stream is busy. It reads a larger one in stream order.
#define COPY_MAX_EAGER_BYTES ((size_t)2 << 20)

// The call that a copy replaces.
enum copy_call {
    COPY_BLOCKING,
    // The driver's asynchronous call. The engine reads the source only after the stream's earlier
    // work, and waits for that with a timeout, since the driver might not wait at all.
    COPY_ASYNC,
    // cuwhy_copy_async, which reads an eager upload at once, and waits for all other copies.
    COPY_ASYNC_API,
};

// Performs the copy with the guarantees of `call`. On false the caller must call the driver, which
// also reports any error. Preserves errno. On true it fills `cost`, which may be NULL.
bool copy_engine_try(const CUDA_MEMCPY2D *copy, CUstream stream, enum copy_call call,
                     struct copy_cost *cost);

// Each type is HOST, DEVICE or UNIFIED.
bool copy_engine_try_linear(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type,
                            CUdeviceptr from, size_t bytes, CUstream stream, enum copy_call call,
                            struct copy_cost *cost);

// A parallel memcpy from pageable to pinned memory, for a program that stages its own uploads. On
// false the caller must call memcpy, which also faults on an invalid page. Preserves errno.
bool copy_engine_try_memcpy(void *to, const void *from, size_t bytes, struct copy_cost *cost);
