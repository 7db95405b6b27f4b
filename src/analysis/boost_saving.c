#include "analysis/boost_saving.h"

#include "base/macros.h"
#include "copy/pages.h"

#include <math.h>
#include <unistd.h>

// The driver stages a copy with memcpy on the calling thread, which also takes the page faults.
static double estimate_driver_ns(const struct boost_counters *counters,
                                 const struct host_costs *costs)
{
    if (counters->boosted_copies && !costs->memcpy_mib_ns)
        return NAN;
    return (double)counters->effective_bytes / MIB * costs->memcpy_mib_ns +
           (double)counters->small_page_bytes / getpagesize() * costs->fault_ns +
           (double)counters->huge_page_bytes / COPY_HUGE_PAGE * costs->huge_fault_ns;
}

double boost_saving_estimate_ns(const struct boost_counters *counters,
                                const struct host_costs *costs)
{
    return estimate_driver_ns(counters, costs) - (double)counters->copy_ns +
           (double)counters->allocation_saving_ns;
}
