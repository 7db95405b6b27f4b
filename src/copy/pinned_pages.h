// Large pinned allocations, from huge pages that are faulted in parallel and then registered.
#pragma once

#include "driver/cuda_api.h"

// Rounding up to whole huge pages adds at most an eighth to an allocation of this size.
#define PINNED_PAGES_MIN_BYTES ((size_t)16 << 20)

// The equivalent of cuMemHostAlloc in the current context, or NULL if the driver should make the
// allocation. It then also reports any error.
void *pinned_pages_allocate(size_t bytes, unsigned flags);

// Releases an allocation that is no longer registered.
void pinned_pages_unmap(void *address, size_t bytes);
