// What the allocator remembers of earlier requests, to decide which blocks are worth caching.
#pragma once

#include "copy/allocation.h"

// Of the last block of a request that the driver freed. A field is 0 if it is unknown.
struct allocation_history {
    int64_t freed_at_ns, allocation_ns, free_ns;
};

struct allocation_history allocation_history_get(const struct allocation_request *request);

// Keeps the previous `free_ns` if the new one is 0.
void allocation_history_put(const struct allocation_request *request,
                            struct allocation_history history);
void allocation_history_clear(void);

// A lock-free estimate of whether an equal request was made before the latest free of any block.
// Also records `request`.
bool allocation_history_check_repeat(const struct allocation_request *request);
void allocation_history_count_free(void);
