// Routes the program's pageable copies through the copy engine, and counts them.
#pragma once

#include "copy/request.h"
#include "inject/boost_counters.h"
#include "inject/invocation.h"

// `call` must be a CALL_COPY. Returns true if the engine has performed it. Otherwise the caller
// calls the driver.
bool boost_copies_try(const struct invocation *call, struct boost_counters *counters);

// Counts a copy that the engine has performed.
void boost_copies_count(struct boost_counters *counters, size_t bytes,
                        const struct copy_cost *cost);
