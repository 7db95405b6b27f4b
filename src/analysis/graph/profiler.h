// Cuts each process's graph into segments, by size and between trace windows, analyzes them, and
// keeps the result of the process that limits the job: the one that waits least in collectives, or
// else has the most steady time.
#pragma once

#include "analysis/graph/figures.h"
#include "analysis/graph/steady_summary.h"

// Finds a cause that concerns the whole program.
typedef void segment_analyzer(const struct graph_segment *segment, finding_list *findings);

struct profile {
    struct breakdown breakdown;
    struct figures figures; // empty unless `needs_figures`
    finding_list findings;
};

// The trace window of the calls that are being added. Zero for a process that is traced whole.
struct current_window {
    struct time_interval interval;
    int64_t next_start;   // of the following window; 0 before the first
    int64_t previous_end; // of the preceding window
    bool is_later;        // than the process's first
    bool is_cut;          // the process went on after it
};

struct profiler {
    struct graph graph;
    struct host_samples samples;
    ARRAY(segment_analyzer *) analyzers;
    bool needs_figures, discards_segments;
    void (*show_segment)(void *context, const struct graph_segment *segment); // or NULL
    void *listener_context;

    int process;
    struct time_interval interval; // that --from and --to select
    struct current_window window;
    interval_list annotated_steps;
    int64_t split_time;                  // where a full graph ended the previous segment, or 0
    int step_thread;                     // of those ranges
    int64_t launch_count, untimed_count; // in the current segment
    // A kill or the end of a trace leaves the last launches without GPU times.
    int64_t trailing_count, untimed_since;
    struct profile current, selected;
    int process_count;               // that have a breakdown
    struct kernel_analysis *kernels; // for each segment
};

void profiler_init(struct profiler *profiler, const struct catalog *catalog);
void profiler_free(struct profiler *profiler);

void profiler_add_range(struct profiler *profiler, const struct span *range);
// The call is in the graph already. This may end the segment.
void profiler_add_call(struct profiler *profiler, const struct analyzed_call *call);
// Also updates `summary`, which is of the process's rank.
void profiler_end_process(struct profiler *profiler, struct steady_summary *summary);

// The result so far, with a finished breakdown. The caller owns it.
struct profile profiler_take_snapshot(struct profiler *profiler);
