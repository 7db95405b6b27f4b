// What the modules that find steps share.
#pragma once

#include "analysis/graph/host_samples.h"
#include "analysis/graph/interval.h"
#include "analysis/thresholds.h"

// What is known of a segment before its steps are.
struct step_query {
    interval_list annotated;    // the ranges that mark steps, if any
    struct time_interval range; // only calls within it count
    bool has_startup;           // false for a later segment
    int known_marker;           // of the previous segment, or 0
    // A trace window opens and closes within a step, and lacks the work that was queued before it.
    bool opens_window, closes_window;
    bool ends_process;  // no segment follows
    bool is_continued;  // the graph is full, and the next segment follows with no gap
    int64_t split_time; // where the previous segment was continued, or 0
    const struct host_samples *samples;
    int lead_thread;
};

static inline bool is_slow_step(double ns, double median_ns)
{
    return ns > MAX(SLOW_STEP_FACTOR * median_ns, median_ns + MIN_SLOW_STEP_EXCESS_NS);
}
