// One segment of a process's graph, analyzed: its steps, its critical path and the host's activity.
// Causes that concern the whole program read this, and price their fix by replaying it.
#pragma once

#include "analysis/finding.h"
#include "analysis/graph/gpu_usage.h"
#include "analysis/graph/host_samples.h"
#include "analysis/graph/replay.h"

struct kernel_analysis;

// Part of the host's time before a call.
struct gap_share {
    int vertex, part;
    float ns, steady_ns;              // the latter is its part within the steady state
    bool is_in_call;                  // not before the call, but at its end
    bool awaits_producer;             // the thread waited for another one, whose line the part has
    bool is_missed;                   // no sample shows its line, but a similar gap's may
    const struct host_sample *sample; // that shows it, or NULL
};

struct path_interval {
    struct time_interval interval;
    int part;
};

// The interval of the critical path that leads up to a vertex's end.
struct path_vertex {
    struct time_interval interval;
    int vertex;
};

struct graph_segment {
    struct graph *graph;
    struct host_samples *samples;
    int process;
    struct time_interval interval; // from the end of the previous segment, or from 0
    float overhead_ns;             // that recording added to each launch or copy

    bool keeps_path_vertices;
    ARRAY(struct path_vertex) path_vertices; // latest first
    int lead_thread;                         // that runs the program's loop; 0 without samples

    struct step_structure structure;
    struct part_table parts;
    ARRAY(struct gap_share) shares;   // in order of vertex
    ARRAY(struct path_interval) path; // of the steady state, latest first
    gpu_usage_list gpus;
    struct vertex_edit *edits;       // for each vertex; all zero between two replays
    int64_t baseline_end;            // by a replay that only removes `overhead_ns`
    double untraced_ns;              // before its trace window, for which it also stands
    struct kernel_analysis *kernels; // counter samples and other state of analysis/kernels
};

void segment_free(struct graph_segment *segment);

static inline double segment_get_steady_ns(const struct graph_segment *segment)
{
    return (double)interval_get_duration(segment->structure.steady);
}

static inline bool segment_is_steady(const struct graph_segment *segment,
                                     const struct vertex *vertex)
{
    return vertex->end > segment->structure.steady.start &&
           vertex->start < segment->structure.steady.end;
}

static inline const struct run *segment_get_run(const struct graph_segment *segment)
{
    const struct catalog *catalog = segment->graph->catalog;
    return &catalog->runs.items[catalog->processes.items[segment->process].run];
}

// Whether the thread belongs to the segment's process or to one of its children.
static inline bool segment_includes_thread(const struct graph_segment *segment, int thread)
{
    const struct catalog *catalog = segment->graph->catalog;
    const struct process *process = &catalog->processes.items[segment->process],
                         *owner = &catalog->processes.items[catalog->threads.items[thread].process];
    return owner == process || (owner->run == process->run && owner->parent_pid == process->pid);
}

// The edit of a vertex, for the next call of segment_predict_saving.
static inline struct vertex_edit *segment_get_edit(const struct graph_segment *segment,
                                                   const struct vertex *vertex)
{
    return &segment->edits[vertex - segment->graph->vertices.items];
}

// Edits the steady state's gaps to lack `activity`: that of one part, or of all if `part` is -1.
void segment_cut_activity(const struct graph_segment *segment, enum activity activity, int part);

// Edits the steady state's launches into nodes of a CUDA graph, which take no time on the host.
void segment_cut_launches(const struct graph_segment *segment);

// Returns what the edits would save, and clears them.
double segment_predict_saving(const struct graph_segment *segment);

// Whether a saving is worth a finding.
bool segment_is_significant(const struct graph_segment *segment, double saving_ns);

// The same for a cause that may be one-time, and so is also reported where there is no loop.
bool segment_is_significant_once(const struct graph_segment *segment, double saving_ns);

// The part of `activity` with the most time in the steady state, or -1.
int segment_find_largest_part(const struct graph_segment *segment, enum activity activity);

// Adds a finding at `site`, with the metrics `location`, `python`, `framework` and `share`.
struct finding *segment_add_finding(const struct graph_segment *segment, finding_list *findings,
                                    enum cause cause, const struct site *site, double cost_ns,
                                    double saving_ns);

// Adds a finding for all of `activity` at its largest part, if removing it saves enough. Returns
// that part's index in `*part`. The finding is one-time if one pause has nearly all of its cost,
// or if there is no loop.
struct finding *segment_report_activity(const struct graph_segment *segment, finding_list *findings,
                                        enum cause cause, enum activity activity, int *part);

void segment_add_call(const struct graph_segment *segment, metric_list *metrics, const char *name,
                      int action_id);

// Adds the metrics `callee` and `callee_share`: the function that a part's site mostly called.
void segment_add_callee(const struct graph_segment *segment, int part, metric_list *metrics);
