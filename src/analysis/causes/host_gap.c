// The GPU waits while the host computes: again and again, or once in a program without a loop. With
// stack samples the site is the line that computes, and without them the call that ends the gap.
#include "analysis/explain/pass.h"

struct gap_stats {
    const struct vertex *longest; // the call after the longest gap
    double longest_ns, total_ns, fault_count;
};

static struct gap_stats measure_gaps(const struct graph_segment *segment, int part)
{
    struct gap_stats stats = {.longest = segment->graph->vertices.items};
    int vertex = 0;
    double gap_ns = 0;
    ARRAY_FOREACH (share, &segment->shares) {
        const struct host_sample *sample = share->sample;
        if (share->part != part || share->steady_ns == 0)
            continue;
        stats.total_ns += share->steady_ns;
        if (sample)
            stats.fault_count +=
                sample->fault_count *
                MIN(1, share->steady_ns / (double)MAX(sample->end - sample->start, 1));
        gap_ns = share->steady_ns + (share->vertex == vertex ? gap_ns : 0);
        vertex = share->vertex;
        if (gap_ns > stats.longest_ns) {
            stats.longest_ns = gap_ns;
            stats.longest = &segment->graph->vertices.items[share->vertex];
        }
    }
    return stats;
}

static void add_finding(const struct graph_segment *segment, const struct path_part *part,
                        finding_list *findings)
{
    const struct graph *graph = segment->graph;
    int index = (int)(part - segment->parts.list.items);
    struct gap_stats stats = measure_gaps(segment, index);
    bool has_loop = segment->structure.steps.count;
    if (has_loop && stats.longest_ns > MAX_LONGEST_GAP_SHARE * stats.total_ns)
        return;
    segment_cut_activity(segment, part->activity, index);
    struct finding *finding = segment_add_finding(segment, findings, CAUSE_HOST_GAP, &part->site,
                                                  part->steady_ns, segment_predict_saving(segment));
    metric_list *metrics = &finding->metrics;
    const struct vertex *previous = &graph->vertices.items[stats.longest->host];
    double mean_ns = part->steady_ns / (double)part->count;
    finding->count = part->count;
    finding->one_time = !has_loop;
    if (has_loop)
        metrics_add_time(metrics, "mean_gap", mean_ns);
    metrics_add_flag(metrics, "sampled", part->activity == ACTIVITY_HOST);
    segment_add_call(segment, metrics, "previous_call", previous->action);
    segment_add_call(segment, metrics, "call", stats.longest->action);
    segment_add_callee(segment, index, metrics);
    bool has_faults = stats.fault_count >= MIN_FAULTS_PER_GAP * (double)part->count;
    if (has_faults)
        metrics_add_count(metrics, "fault_count", stats.fault_count);

    const struct site *site = &graph->catalog->sites.items[graph_get_action(graph, previous)->site];
    if (!has_loop)
        finding->fix = "shorten-host-work";
    else if (site->python && site->file == part->site.file && site->line == part->site.line &&
             mean_ns < MAX_FRAMEWORK_GAP_NS)
        finding->fix = "larger-batch";
    else if (has_faults)
        finding->fix = "reuse-host-buffer";
    else if (part->steady_ns <=
             MAX_OVERLAPPABLE_GAP_RATIO * part_table_sum(&segment->parts, ACTIVITY_KERNELS))
        finding->fix = "overlap-host-work";
    else
        finding->fix = "reduce-host-work";
}

// A single gap without samples may be any kind of wait or set-up.
static bool is_reportable(const struct graph_segment *segment, const struct path_part *part)
{
    if (!segment->structure.steps.count)
        return part->activity == ACTIVITY_HOST && path_part_get_location(&part->site);
    return (part->activity == ACTIVITY_HOST || part->activity == ACTIVITY_UNSAMPLED_HOST) &&
           part->count >= MIN_HOST_GAP_COUNT;
}

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    double total_ns = 0, largest_ns = 0;
    ARRAY_FOREACH (part, &segment->parts.list)
        if (is_reportable(segment, part)) {
            total_ns += part->steady_ns;
            largest_ns = MAX(largest_ns, part->steady_ns);
        }
    if (!segment_is_significant_once(segment, total_ns) ||
        findings_find(findings, CAUSE_SERIALIZING_SYNC))
        return;
    segment_cut_activity(segment, ACTIVITY_HOST, -1);
    segment_cut_activity(segment, ACTIVITY_UNSAMPLED_HOST, -1);
    if (!segment_is_significant_once(segment, segment_predict_saving(segment)))
        return;
    int count = 0;
    ARRAY_FOREACH (part, &segment->parts.list)
        if (is_reportable(segment, part) &&
            (part->steady_ns == largest_ns ||
             segment_is_significant_once(segment, 2 * part->steady_ns)) &&
            count++ < MAX_FINDINGS_PER_CAUSE)
            add_finding(segment, part, findings);
}

const struct pass host_gap_pass = {.analyze_segment = analyze_segment};
