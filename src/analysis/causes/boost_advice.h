// What `cuwhy boost` would save of the time that pageable copies lose.
#pragma once

#include "analysis/explain/site_accumulator.h"

struct boost_estimate {
    double saving_ns, bytes;
};

// Adds what boost would save of one part of the call: PART_STAGING or PART_FAULTS.
void boost_estimate_add(struct boost_estimate *estimate, const struct analyzed_call *call,
                        enum part part);

// Adds the metric `boost_saving`, if the saving is significant and boost was off.
void boost_describe_saving(double saving_ns, const struct catalog *catalog,
                           const struct site_stats *stats, metric_list *metrics);

// The same for copies, less the cost of initializing the engine.
void boost_estimate_describe(const struct boost_estimate *estimate, const struct catalog *catalog,
                             const struct site_stats *stats, metric_list *metrics);
