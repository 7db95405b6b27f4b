// A synchronizing call keeps the host from preparing the next work while the GPU runs.
#include "analysis/explain/pass.h"
#include "analysis/graph/lead_thread.h"
#include "analysis/graph/weight_counter.h"
#include "analysis/thresholds.h"

// After a bulk download, the host most likely needs the data for its next work.
static bool is_bulk_download(const struct graph *graph, const struct vertex *vertex)
{
    return vertex->kind == VERTEX_WORK && vertex->size > SMALL_COPY_BYTES &&
           graph->catalog->shapes.items[vertex->shape].direction == COPY_D2H;
}

static bool is_removable_wait(const struct graph_segment *segment, const struct vertex *call)
{
    const struct action *action = graph_get_action(segment->graph, call);
    return call->kind == VERTEX_CALL && !call->is_tuning && segment_is_steady(segment, call) &&
           (call->waits_in_gap ||
            (call->gpu && (call_synchronizes(action->kind) || action->kind == CALL_COPY)));
}

static struct time_interval get_wait(const struct graph *graph, const struct vertex *call)
{
    const struct vertex *vertices = graph->vertices.items;
    if (call->waits_in_gap)
        return (struct time_interval){vertices[call->host].end, vertices[call->gap_work].end};
    return (struct time_interval){call->start, call->start + (int64_t)call->wait_ns};
}

// The key is a site in its upper half, and the action that waited in its lower half. JAX waits
// outside any call, or on a thread of its own: there the site is a sample's, and the action is 0.
static void add_wait(const struct graph_segment *segment, const struct vertex *call,
                     struct weight_counter *waits)
{
    int site = graph_get_action(segment->graph, call)->site, action = call->action;
    struct time_interval wait = get_wait(segment->graph, call);
    const struct host_sample *sample = host_samples_get(
        segment->samples, host_choose_thread(segment, call), (wait.start + wait.end) / 2);
    if (call->waits_in_gap || (!site && sample && sample->site)) {
        site = sample ? sample->site : 0;
        action = 0;
    }
    weight_counter_add(waits, (uint64_t)site << 32 | (uint32_t)action,
                       (double)(wait.end - wait.start));
}

// Edits out the waits that host work follows within a step, and returns their number. The others,
// such as those of training where only validation computes on the host, are not the cause.
static int64_t skip_waits(const struct graph_segment *segment, struct weight_counter *waits)
{
    const struct graph *graph = segment->graph;
    double step_ns = intervals_get_median_ns(&segment->structure.steps);
    int64_t count = 0, next_wait = INT64_MAX / 2, next_host_work = INT64_MAX / 2;
    for (size_t i = graph->vertices.count; i-- > 0;) {
        const struct vertex *call = &graph->vertices.items[i];
        if (!is_removable_wait(segment, call))
            continue;
        struct time_interval wait = get_wait(graph, call);
        double wait_ns = (double)interval_get_duration(wait);
        if (wait_ns > 0) {
            if ((double)(next_wait - wait.end) >= MIN_OVERLAPPED_WAIT_SHARE * wait_ns)
                next_host_work = wait.end;
            next_wait = wait.start;
            if ((double)(next_host_work - wait.end) > step_ns)
                continue;
            add_wait(segment, call, waits);
            count++;
        }
        segment_get_edit(segment, call)->skips_wait = true;
    }
    return count;
}

// The most that one fix of the host's work would save: that of one line, or of the launches. Where
// this exceeds what overlapping saves, that work is the cause.
static double predict_host_saving(const struct graph_segment *segment)
{
    segment_cut_launches(segment);
    double launches_ns = segment_predict_saving(segment);
    segment_cut_activity(segment, ACTIVITY_HOST, segment_find_largest_part(segment, ACTIVITY_HOST));
    segment_cut_activity(segment, ACTIVITY_UNSAMPLED_HOST, -1);
    double line_ns = segment_predict_saving(segment);
    return MAX(launches_ns, line_ns);
}

// The lead thread's waits for another thread's host work, which overlaps the kernels already.
static double sum_producer_waits(const struct graph_segment *segment)
{
    double ns = 0;
    ARRAY_FOREACH (share, &segment->shares)
        if (share->awaits_producer &&
            segment->parts.list.items[share->part].activity == ACTIVITY_HOST &&
            segment->graph->vertices.items[share->vertex].thread == segment->lead_thread)
            ns += share->steady_ns;
    return ns;
}

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    const struct graph *graph = segment->graph;
    const struct part_table *parts = &segment->parts;
    double host_ns = part_table_sum(parts, ACTIVITY_HOST) +
                     part_table_sum(parts, ACTIVITY_LAUNCHES) - sum_producer_waits(segment),
           kernel_ns = part_table_sum(parts, ACTIVITY_KERNELS);
    // Waits for a loader or for a request would stay, so they must not be what overlaps. Time
    // without samples may be such a wait.
    if (!segment_is_significant(segment, MIN(host_ns, kernel_ns)) ||
        host_ns < segment_get_steady_ns(segment) - kernel_ns - host_ns)
        return;
    ARRAY_FOREACH (vertex, &graph->vertices)
        if (is_bulk_download(graph, vertex) && segment_is_steady(segment, vertex))
            return;
    struct weight_counter waits = {0};
    int64_t wait_count = skip_waits(segment, &waits);
    weight_counter_free(&waits);
    double saving_ns = segment_predict_saving(segment);
    if (wait_count < MIN_HOST_GAP_COUNT || !segment_is_significant(segment, saving_ns))
        return;
    if (saving_ns < MIN_OVERLAP_SAVING_SHARE * predict_host_saving(segment))
        return;
    int action = (int)(uint32_t)waits.max_key;
    struct finding *finding =
        segment_add_finding(segment, findings, CAUSE_SERIALIZING_SYNC,
                            &graph->catalog->sites.items[waits.max_key >> 32], host_ns, saving_ns);
    finding->count = wait_count;
    if (action)
        segment_add_call(segment, &finding->metrics, "call", action);
    metrics_add_time(&finding->metrics, "wait", (double)waits.total_weight);
    int part = segment_find_largest_part(segment, ACTIVITY_HOST);
    if (part >= 0 && parts->list.items[part].steady_ns >= MIN_CALLEE_SHARE * host_ns)
        metrics_add_site(&finding->metrics, "host_location", &parts->list.items[part].site);
    finding->fix = "defer-synchronization";
}

const struct pass serializing_sync_pass = {.analyze_segment = analyze_segment};
