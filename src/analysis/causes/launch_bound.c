// The GPU finishes small kernels faster than the host launches them.
#include "analysis/explain/pass.h"

#include <stdlib.h>

// The GPU's idle time between kernels. Of a long pause, which has another cause, only the start
// counts.
static double sum_short_pauses(const struct graph_segment *segment)
{
    int64_t busy_until = segment->structure.steady.start, idle_ns = 0;
    ARRAY_FOREACH (index, &segment->graph->work) {
        const struct vertex *work = &segment->graph->vertices.items[*index];
        if (segment_is_steady(segment, work))
            idle_ns += CLAMP(work->start - busy_until, 0, MIN_PYTHON_HOST_GAP_NS);
        busy_until = MAX(busy_until, work->end);
    }
    return (double)idle_ns;
}

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    const struct graph *graph = segment->graph;
    double cost_ns = part_table_sum(&segment->parts, ACTIVITY_LAUNCHES);
    if (!segment_is_significant(segment, cost_ns) ||
        findings_find(findings, CAUSE_SERIALIZING_SYNC))
        return;
    int64_t launch_count = 0, graph_count = 0;
    interval_list kernels = {0};
    ARRAY_FOREACH (vertex, &graph->vertices) {
        enum call_kind kind = graph_get_action(graph, vertex)->kind;
        if (!segment_is_steady(segment, vertex) || !call_launches_kernels(kind))
            continue;
        if (vertex->kind == VERTEX_WORK)
            *ARRAY_PUSH(&kernels) = (struct time_interval){vertex->start, vertex->end};
        launch_count += vertex->kind == VERTEX_CALL;
        graph_count += vertex->kind == VERTEX_CALL && kind == CALL_GRAPH;
    }
    // A few long kernels would raise the mean above the time of a launch.
    double median_kernel_ns = intervals_get_median_ns(&kernels);
    free(kernels.items);
    if (launch_count < MIN_LAUNCH_BOUND_COUNT || !kernels.count)
        return;
    segment_cut_launches(segment);
    double idle_ns = sum_short_pauses(segment), saving_ns = segment_predict_saving(segment);
    saving_ns = MIN(saving_ns, idle_ns);
    if (saving_ns < MIN_LAUNCH_BOUND_SHARE * segment_get_steady_ns(segment))
        return;
    int part = segment_find_largest_part(segment, ACTIVITY_LAUNCHES);
    struct finding *finding =
        segment_add_finding(segment, findings, CAUSE_LAUNCH_BOUND,
                            &segment->parts.list.items[part].site, cost_ns, saving_ns);
    finding->count = launch_count;
    metrics_add_time(&finding->metrics, "mean_launch", cost_ns / (double)launch_count);
    metrics_add_time(&finding->metrics, "median_kernel", median_kernel_ns);
    finding->fix = graph_count > launch_count / 2 ? "capture-larger-graph" : "capture-graph";
}

const struct pass launch_bound_pass = {.analyze_segment = analyze_segment};
