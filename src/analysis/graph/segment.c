#include "analysis/graph/segment.h"

#include "analysis/graph/weight_counter.h"
#include "analysis/libraries.h"
#include "analysis/thresholds.h"

#include <stdlib.h>
#include <string.h>

void segment_free(struct graph_segment *segment)
{
    steps_free(&segment->structure);
    part_table_free(&segment->parts);
    free(segment->shares.items);
    free(segment->path.items);
    free(segment->path_vertices.items);
    free(segment->gpus.items);
    free(segment->edits);
}

// What a CUDA graph leaves out: the calls themselves, and the short gaps between them.
void segment_cut_launches(const struct graph_segment *segment)
{
    const struct graph *graph = segment->graph;
    const struct gap_share *share = segment->shares.items, *end = share + segment->shares.count;
    ARRAY_FOREACH (call, &graph->vertices) {
        while (share < end && share->vertex < call - graph->vertices.items)
            share++;
        if (call->kind != VERTEX_CALL || !segment_is_steady(segment, call) ||
            activity_from_call_kind(graph_get_action(graph, call)->kind) != ACTIVITY_LAUNCHES)
            continue;
        struct vertex_edit *edit = segment_get_edit(segment, call);
        edit->own_cut_ns = graph_get_launch_ns(graph, call);
        edit->is_captured = true;
        if (share == end || share->vertex != call - graph->vertices.items)
            edit->gap_cut_ns = (float)(call->start - graph_get_gap_start(graph, call));
    }
}

void segment_cut_activity(const struct graph_segment *segment, enum activity activity, int part)
{
    ARRAY_FOREACH (share, &segment->shares)
        if (segment->parts.list.items[share->part].activity == activity &&
            (part < 0 || share->part == part))
            *(share->is_in_call ? &segment->edits[share->vertex].own_cut_ns
                                : &segment->edits[share->vertex].gap_cut_ns) += share->steady_ns;
}

double segment_predict_saving(const struct graph_segment *segment)
{
    int64_t end = replay_graph(segment->graph, segment->edits, segment->overhead_ns,
                               segment->structure.steady.end);
    memset(segment->edits, 0, segment->graph->vertices.count * sizeof *segment->edits);
    return (double)CLAMP(segment->baseline_end - end, 0, (int64_t)segment_get_steady_ns(segment));
}

bool segment_is_significant_once(const struct graph_segment *segment, double saving_ns)
{
    return saving_ns >= MIN_SAVING_SHARE * segment_get_steady_ns(segment) &&
           saving_ns >= (segment->structure.steps.count ? MIN_SAVING_NS : MIN_ONE_TIME_SAVING_NS);
}

bool segment_is_significant(const struct graph_segment *segment, double saving_ns)
{
    return segment->structure.steps.count && segment_is_significant_once(segment, saving_ns);
}

int segment_find_largest_part(const struct graph_segment *segment, enum activity activity)
{
    const struct path_part *largest = NULL;
    ARRAY_FOREACH (part, &segment->parts.list)
        if (part->activity == activity && part->steady_ns > (largest ? largest->steady_ns : 0))
            largest = part;
    return largest ? (int)(largest - segment->parts.list.items) : -1;
}

struct finding *segment_add_finding(const struct graph_segment *segment, finding_list *findings,
                                    enum cause cause, const struct site *site, double cost_ns,
                                    double saving_ns)
{
    struct finding *finding = findings_add(findings, cause);
    finding->cost_ns = cost_ns;
    finding->saving_ns = saving_ns;
    finding->site = site_format(site);
    metrics_add_site(&finding->metrics, "location", site);
    metrics_add_flag(&finding->metrics, "python", site->python);
    metrics_add_keyword(&finding->metrics, "framework",
                        library_detect_framework(segment->graph->catalog));
    metrics_add_share(&finding->metrics, "share", cost_ns / segment_get_steady_ns(segment));
    return finding;
}

// The time of `activity` in the gap that has most of it.
static double find_longest_pause_ns(const struct graph_segment *segment, enum activity activity)
{
    double longest_ns = 0, ns = 0;
    int vertex = 0;
    ARRAY_FOREACH (share, &segment->shares) {
        if (segment->parts.list.items[share->part].activity != activity)
            continue;
        ns = share->steady_ns + (share->vertex == vertex ? ns : 0);
        vertex = share->vertex;
        longest_ns = MAX(longest_ns, ns);
    }
    return longest_ns;
}

struct finding *segment_report_activity(const struct graph_segment *segment, finding_list *findings,
                                        enum cause cause, enum activity activity, int *part)
{
    double cost_ns = part_table_sum(&segment->parts, activity);
    if (!segment_is_significant_once(segment, cost_ns))
        return NULL;
    segment_cut_activity(segment, activity, -1);
    double saving_ns = segment_predict_saving(segment);
    if (!segment_is_significant_once(segment, saving_ns))
        return NULL;
    *part = segment_find_largest_part(segment, activity);
    struct finding *finding = segment_add_finding(
        segment, findings, cause, &segment->parts.list.items[*part].site, cost_ns, saving_ns);
    if (segment->parts.list.items[*part].steady_ns < DOMINANT_SITE_SHARE * cost_ns)
        metrics_add_flag(&finding->metrics, "several_sites", true);
    ARRAY_FOREACH (other, &segment->parts.list)
        finding->count += other->activity == activity ? other->count : 0;
    // A collection recurs as long as the program allocates.
    finding->one_time = activity != ACTIVITY_GARBAGE_COLLECTION &&
                        segment->structure.step_count >= MIN_OUTER_LOOP_STEPS &&
                        find_longest_pause_ns(segment, activity) > MAX_SINGLE_PAUSE_SHARE * cost_ns;
    finding->one_time |= !segment->structure.steps.count;
    metrics_add_flag(&finding->metrics, "repeated", !finding->one_time);
    return finding;
}

void segment_add_call(const struct graph_segment *segment, metric_list *metrics, const char *name,
                      int action_id)
{
    const struct catalog *catalog = segment->graph->catalog;
    metrics_add(metrics, name, METRIC_CALL)->call =
        call_reference_create(catalog, &catalog->actions.items[action_id]);
}

void segment_add_callee(const struct graph_segment *segment, int part, metric_list *metrics)
{
    struct weight_counter callees = {0};
    bool is_steady = segment->parts.list.items[part].steady_ns > 0;
    ARRAY_FOREACH (share, &segment->shares)
        if (share->part == part && share->sample)
            weight_counter_add(&callees,
                               (uintptr_t)host_samples_get_callee(segment->samples, share->sample),
                               is_steady ? share->steady_ns : share->ns);
    double callee_share = (double)callees.max_weight / (double)callees.total_weight;
    if (callees.max_key && callee_share >= MIN_CALLEE_SHARE) {
        // Template arguments would fill the sentence. Python's "<genexpr>" is whole.
        char *name = xstrdup((const char *)callees.max_key);
        name[name[0] == '<' ? strlen(name) : strcspn(name, "<")] = 0;
        metrics_add_text(metrics, "callee", name);
        free(name);
        metrics_add_share(metrics, "callee_share", callee_share);
    }
    weight_counter_free(&callees);
}
