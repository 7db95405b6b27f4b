// How much time a run under `cuwhy boost` saved.
#pragma once

#include "driver/host_costs.h"
#include "inject/boost_counters.h"

// The sum over all threads and processes, or NAN if `costs` lacks a figure that it needs. It is
// negative if boost cost time.
double boost_saving_estimate_ns(const struct boost_counters *counters,
                                const struct host_costs *costs);
