// Where the wall time of one process went: the sum of its analyzed segments.
#pragma once

#include "analysis/graph/step_time_changes.h"

enum { MAX_SLOW_STEPS = 3, MAX_STORED_STEPS = 1 << 18 };

// A step that took much longer than the median, and the part that took most of the excess.
struct slow_step {
    struct time_interval interval;
    int64_t number;        // counted from the first steady step, which is 1
    struct path_part part; // `steady_ns` is its excess over a usual step
};

// The host time of one line's copies and allocations, and how much of it delays the program.
struct call_site_share {
    int site;
    double startup_ns, steady_ns;
    double cut_ns, saving_ns; // removed in a replay, and what that saved
    double traced_ns;         // `steady_ns` without the weights of windows
};

// The median step of one segment, and its weighted number of steps.
struct segment_median {
    double step_ns, step_count;
};

struct breakdown {
    int process;       // 0 if there is no breakdown
    int process_count; // that have one; this is the one that limits the job
    double startup_ns;
    struct time_interval steady; // also spans the time between trace windows
    double steady_ns;            // without that time
    // The time between windows that the steady state stands for. Where it is not 0, the parts, GPU
    // times and savings are weighted by it, and scaled to add up to `steady_ns` again.
    double untraced_ns;
    int segment_count;
    int window_count;        // 0 for a process that is traced whole
    double replay_ns;        // of the steady state, with no change
    double bare_steady_ns;   // the same, without the cost of recording
    double arrival_bound_ns; // of a server: see request_arrivals.h
    int64_t step_count;      // of the longest phase
    double step_median_ns;
    bool is_annotated;
    int marker;          // of the last segment that has steps
    interval_list steps; // the first MAX_STORED_STEPS
    ARRAY(struct segment_median) segment_medians;
    ARRAY(struct phase) phases;
    ARRAY(struct slow_step) slow_steps; // slowest first
    step_history history;
    step_time_change_list changes; // set by breakdown_finish
    struct part_table parts;
    gpu_usage_list gpus;
    ARRAY(struct call_site_share) call_sites;
};

struct breakdown breakdown_create(const struct graph_segment *segment);

// Adds a copy of `source`, which is of the segments that follow.
void breakdown_merge(struct breakdown *breakdown, const struct breakdown *source);

// Multiplies the weighted figures by `factor`.
void breakdown_scale(struct breakdown *breakdown, double factor);

// The number of mean steps in `steady_ns`. It is `step_count` unless windows are weighted.
double breakdown_get_weighted_step_count(const struct breakdown *breakdown);
double breakdown_get_step_median_ns(const struct breakdown *breakdown);

// Sorts the parts by steady time, and finds the median and the changes. No more may be added.
void breakdown_finish(struct breakdown *breakdown);
void breakdown_free(struct breakdown *breakdown);

static inline double breakdown_get_steady_ns(const struct breakdown *breakdown)
{
    return breakdown->steady_ns;
}
