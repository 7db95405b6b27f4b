// Empties the allocation cache for a call that needs its memory.
//
// That waits for the GPU, whose work may in turn be waiting for the calling thread. So another
// thread releases the blocks, and the caller waits for it with a timeout.
#pragma once

#include "inject/boost_counters.h"

#include <stdbool.h>

void boost_release_init(struct boost_counters *counters);

// Does nothing while a release is overdue.
void boost_release_cache(void);

// Whether a release has timed out, and has not finished yet.
bool boost_release_is_overdue(void);
