// A caching allocator for device and pinned memory. Link with -lcuwhy.
//
// Each call is safe from any thread. An allocation belongs to the thread's current CUDA context, or
// to the primary context of device 0 if the thread has none. Its content is undefined.
#ifndef CUWHY_ALLOCATOR_H
#define CUWHY_ALLOCATOR_H

#include <cuwhy/status.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// As cudaMalloc and cudaMallocHost. `bytes` must be positive.
CUWHY_API cuwhy_status cuwhy_allocate_device(size_t bytes, void **pointer);
CUWHY_API cuwhy_status cuwhy_allocate_pinned(size_t bytes, void **pointer);

// Frees either kind, and does nothing for NULL. Like cudaFree, it first waits for all work in the
// allocation's context. The memory must not be passed to cudaFree or cudaFreeHost instead.
CUWHY_API cuwhy_status cuwhy_free(void *pointer);

// Returns all cached memory to the driver.
CUWHY_API cuwhy_status cuwhy_empty_cache(void);

#ifdef __cplusplus
}
#endif

#endif
