// Routes the program's allocations and frees through the allocator, and hides the cache from its
// other calls.
#pragma once

#include "inject/boost_counters.h"
#include "inject/invocation.h"

// Call this when the program initializes CUDA. A child that is forked later cannot use CUDA.
void boost_allocations_init(struct boost_counters *counters);

// Whether `call` allocates more device memory than would be free with an empty cache.
bool boost_allocations_is_oversized(const struct invocation *call);

// Executes a call that submits no GPU work, and returns its CUresult.
int boost_allocations_execute(const struct invocation *call, struct boost_counters *counters);
