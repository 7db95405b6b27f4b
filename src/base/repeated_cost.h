#pragma once

#include "base/clock.h"
#include "base/macros.h"

// The CPU time of an operation that is repeated after a multiple of that time. Zero it to start.
struct repeated_cost {
    int64_t start_ns, previous_ns;
};

static inline void repeated_cost_begin(struct repeated_cost *cost)
{
    cost->start_ns = clock_thread_cpu_ns();
}

// Returns the lower of the last two times. A thread's CPU clock can include interrupts and a
// hypervisor's pauses, and a multiple of one such outlier would suspend the operation for seconds.
static inline int64_t repeated_cost_end(struct repeated_cost *cost)
{
    int64_t previous_ns = cost->previous_ns;
    cost->previous_ns = clock_thread_cpu_ns() - cost->start_ns;
    return MIN(previous_ns, cost->previous_ns);
}
